//! Serves Prometheus' queries as external metrics, which a HorizontalPodAutoscaler can scale on.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use wasm_apiserver_sdk::http;
use wasm_apiserver_sdk::k8s::{LabelSelector, LabelSelectorOperator, LabelSelectorRequirement, Quantity, Time};
use wasm_apiserver_sdk::prelude::*;

const SELECTOR: &str = "$SELECTOR";
const NAMESPACE: &str = "$NAMESPACE";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// Where Prometheus is, such as http://prometheus.monitoring:9090.
    #[schemars(regex(pattern = r"^\s*(https?://|$)"))]
    url: String,
    /// Each metric's query. $SELECTOR stands for the label selector's matchers, and $NAMESPACE for the quoted namespace.
    metrics: BTreeMap<String, String>,
    /// How long an answer is used again.
    cache_seconds: u32,
}

/// One series of a metric.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExternalMetricValue {
    metadata: Metadata,
    metric_name: String,
    metric_labels: BTreeMap<String, String>,
    timestamp: Time,
    value: Quantity,
}

#[derive(Deserialize)]
struct Reply {
    data: Data,
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Scalar((f64, String)),
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    value: (f64, String),
}

/// A PromQL string, whose escapes are Go's and so include JSON's.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

fn is_identifier(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c))
}

fn matcher(LabelSelectorRequirement { key, operator, values }: &LabelSelectorRequirement) -> Result<String> {
    // With __name__, a caller could choose the metric.
    if !is_identifier(key) || key.starts_with("__") {
        return Err(Error::denied(400, format!("{key:?} cannot be the name of a Prometheus label")));
    }
    let is_negated = matches!(operator, LabelSelectorOperator::NotIn | LabelSelectorOperator::Exists);
    // A dot is the only character of a label's value that means something in a pattern.
    let literal = |value: &String| value.replace('.', r"\.");
    Ok(match values.as_slice() {
        [] | [_] => format!("{key}{}{}", if is_negated { "!=" } else { "=" }, quoted(&values.concat())),
        _ => {
            let choices: Vec<String> = values.iter().map(literal).collect();
            format!("{key}{}{}", if is_negated { "!~" } else { "=~" }, quoted(&choices.join("|")))
        }
    })
}

/// The query to send, and whether the selector is in it.
fn promql(query: &str, namespace: &str, labels: &LabelSelector) -> Result<(String, bool)> {
    let query = if is_identifier(query.trim()) { format!("{}{{{SELECTOR}}}", query.trim()) } else { query.into() };
    let query = query.replace(NAMESPACE, &quoted(namespace));
    if !query.contains(SELECTOR) {
        return Ok((query, false));
    }
    let matchers = labels.match_expressions.iter().map(matcher).collect::<Result<Vec<_>>>()?;
    Ok((query.replace(SELECTOR, &matchers.join(",")), true))
}

#[hooks]
impl Resource for ExternalMetricValue {
    const KIND: &str = "ExternalMetricValue";
    const PLURAL: &str = "externalmetricvalues";
    const VERSION: &str = "v1beta1";
    const COLUMNS: &[Column] = &[Column::string("Value").at(".value"), Column::string("Labels").at(".metricLabels")];
}

#[hooks]
impl Backend for ExternalMetricValue {
    fn list(request: &Request, selection: &Selection) -> Result<Vec<Self>> {
        if request.namespace.is_empty() {
            return Err(Error::denied(400, "a metric is read in one namespace"));
        }
        let config: Config = wasm_apiserver_sdk::config()?;
        let found = config.metrics.iter().find(|(name, _)| name.eq_ignore_ascii_case(&request.plural));
        let (name, query) = found.ok_or_else(|| Error::Broken("the metric is not in the config".into()))?;
        let (query, has_selector) = promql(query, &request.namespace, &selection.labels)?;
        let url = format!("{}/api/v1/query?query={}", config.url.trim().trim_end_matches('/'), http::escape(&query));
        let response = http::Request::new("GET", url).send()?.successful()?;
        let reply = response.json().map_err(|why| Error::Broken(format!("Prometheus gave no vector or scalar: {why}")));
        let Reply { data } = reply?;
        let all = match data {
            Data::Vector(all) => all,
            Data::Scalar(value) => vec![Series { metric: BTreeMap::new(), value }],
        };
        let selected = all.into_iter().filter(|series| has_selector || selection.labels.matches(&series.metric));
        selected.map(|series| Self::of(name, series, request)).collect()
    }
}

impl ExternalMetricValue {
    fn of(name: &str, Series { metric: mut labels, value: (_, text) }: Series, request: &Request) -> Result<Self> {
        // To leave out a NaN would lower the sum, and scale a workload down.
        let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let number = number.ok_or_else(|| Error::Broken(format!("{name} is {text:?}, which is not a number")))?;
        let mut hasher = DefaultHasher::new();
        labels.hash(&mut hasher);
        labels.remove("__name__");
        Ok(Self {
            metadata: Metadata::new(&request.namespace, &format!("{:016x}", hasher.finish())),
            metric_name: name.into(),
            metric_labels: labels,
            timestamp: request.now(),
            // A sum is in the canonical form, such as 1500m.
            value: Quantity::from(0) + format!("{number:.3}").parse()?,
        })
    }
}

export!(|config: Config| {
    let settings = Computed::default().verbs(&["list"]).selects_labels().cache_shared(config.cache_seconds.into());
    // A client puts a metric's name into its path in lower case.
    config.metrics.keys().fold(plugin!(), |plugin, name| {
        let api = Api::<ExternalMetricValue>::new("external.metrics.k8s.io").named(&name.to_lowercase());
        plugin.serve(api.computed(settings.clone()))
    })
});
