use std::collections::BTreeMap;

use wasm_apiserver_sdk::k8s::{Condition, Conditions, Duration, LabelSelector, Quantity, Time};
use wasm_apiserver_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Config {
    group: Option<String>,
}

export!(|config: Config| {
    let group = config.group.unwrap_or("sites.example.com".into());
    plugin!().serve(Api::<Site>::new(&group).spoke::<OldSite>()).enforce(Quota(group)).enforce(Stamp)
});

#[derive(Serialize, Deserialize, JsonSchema)]
struct Site {
    metadata: Metadata,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Spec {
    #[schemars(length(max = 20), regex(pattern = "^[^*]*$"))]
    host: String,
    #[serde(flatten)]
    rest: Common,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Common {
    #[serde(default = "one")]
    #[schemars(extend("exclusiveMinimum" = 0))]
    replicas: i32,
    size: Quantity,
    #[serde(default)]
    paused: bool,
    start: Option<Time>,
    ttl: Option<Duration>,
    selector: Option<LabelSelector>,
}

fn one() -> i32 {
    1
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Status {
    conditions: Conditions,
}

#[hooks]
impl Resource for Site {
    const KIND: &str = "Site";
    const PLURAL: &str = "sites";
    const VERSION: &str = "v1";
    const SCALE: Option<(&str, &str)> = Some((".spec.replicas", ".status.replicas"));
    const SELECTABLE: &[Selectable] = &[Selectable::At(".spec.host")];
    const COLUMNS: &[Column] = &[Column::number("Hours")];

    fn defaults(&mut self) {
        self.spec.host.make_ascii_lowercase();
    }

    fn prepare(&mut self, _old: Option<&Self>, request: &Request) -> Result {
        self.status
            .get_or_insert_default()
            .conditions
            .set(Condition::new("Accepted", true, "Checked", ""), request.now());
        Ok(())
    }

    fn validate(&self, _old: Option<&Self>, request: &Request, errors: &mut Errors) -> Result {
        if request.is_taken("spec.host", &self.spec.host)? {
            errors.duplicate("spec.host", &self.spec.host);
        }
        Ok(())
    }

    fn cell(&self, _: &str) -> Value {
        self.spec.rest.ttl.as_ref().map(|ttl| ttl.seconds() / 3600.0).into()
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct OldSite {
    metadata: Metadata,
    spec: OldSpec,
    status: Option<Status>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct OldSpec {
    domain: String,
    #[serde(flatten)]
    rest: Common,
}

#[hooks]
impl Resource for OldSite {
    const KIND: &str = "Site";
    const PLURAL: &str = "sites";
    const VERSION: &str = "v1beta1";
}

impl From<Site> for OldSite {
    fn from(Site { metadata, spec, status }: Site) -> Self {
        Self { metadata, spec: OldSpec { domain: spec.host, rest: spec.rest }, status }
    }
}

impl TryFrom<OldSite> for Site {
    type Error = Error;

    fn try_from(OldSite { metadata, spec, status }: OldSite) -> Result<Self> {
        if spec.domain == "*" {
            return Err(Error::invalid("spec.domain", &spec.domain, "v1 has no wildcards"));
        }
        Ok(Self { metadata, spec: Spec { host: spec.domain, rest: spec.rest }, status })
    }
}

struct Quota(String);

#[hooks]
impl Policy for Quota {
    type Object = Site;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::on(&self.0, "sites").in_version("v1")]
    }

    fn validate(&self, site: &Site, _old: Option<&Site>, request: &Request) -> Result {
        let size = |site: &Site| site.spec.rest.size * site.spec.rest.replicas;
        let total: Quantity = request.siblings::<Site>()?.iter().chain([site]).map(size).sum();
        if total > Quantity::new("10Gi") { Err(Error::forbidden(format!("{total} is over the quota"))) } else { Ok(()) }
    }
}

#[derive(Serialize, Deserialize)]
struct ConfigMap {
    data: Option<BTreeMap<String, String>>,
}

struct Stamp;

#[hooks]
impl Policy for Stamp {
    type Object = ConfigMap;

    fn rules(&self) -> Vec<Rule> {
        vec![Rule::on("", "configmaps")]
    }

    fn mutate(&self, map: &mut ConfigMap, _old: Option<&ConfigMap>, _: &Request) -> Result {
        map.data.get_or_insert_default().insert("judged".into(), "yes".into());
        Ok(())
    }
}
