//! The options of each verb, read from the query or from a `DeleteOptions` body.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::selector::{FieldSelector, LabelSelector};
use crate::status::Subject;
use crate::{FieldErrors, Json, Result, Status, Verb};

/// A decoded query string.
#[derive(Debug, Clone, Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// Any value but `0` and `false` is true, even an empty one.
    pub fn optional_flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.optional_flag(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Result<Option<i64>> {
        let refuse = |text: &str| Status::bad_request(format!("{name} must be an integer, not {text:?}"));
        self.get(name).map(|text| text.parse().map_err(|_| refuse(text))).transpose()
    }
}

fn options_subject(kind: &str) -> Subject<'_> {
    Subject { group: "meta.k8s.io", kind, name: "" }
}

fn dry_run<'a>(values: impl Iterator<Item = &'a str>, errors: &mut FieldErrors) -> bool {
    let values: Vec<&str> = values.collect();
    if values.iter().any(|value| *value != "All") {
        errors.unsupported("dryRun", values.clone(), &["All"]);
    }
    !values.is_empty()
}

/// A resource version as a number. An empty one is zero.
pub fn parse_revision(text: &str) -> Option<i64> {
    if text.is_empty() {
        Some(0)
    } else {
        text.parse::<u64>().ok().map(|revision| i64::try_from(revision).unwrap_or(i64::MAX))
    }
}

/// The revision that a read names, if it names one.
pub fn read_revision(query: &Query) -> Result<Option<i64>> {
    let text = query.text("resourceVersion");
    let refusal = || Status::bad_request(format!("invalid resource version: {text:?} is not a number"));
    (!text.is_empty()).then(|| parse_revision(text).ok_or_else(refusal)).transpose()
}

/// What happens to unknown and repeated fields.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

#[derive(Debug, Clone, Default)]
pub struct WriteOptions {
    pub dry_run: bool,
    pub manager: String,
    pub validation: FieldValidation,
    pub force: bool,
}

impl WriteOptions {
    pub fn parse(verb: &Verb, query: &Query, user_agent: &str, is_apply: bool) -> Result<Self> {
        let kind = match verb {
            Verb::Create => "CreateOptions",
            Verb::Update => "UpdateOptions",
            _ => "PatchOptions",
        };
        let mut errors = FieldErrors::default();
        let manager = query.text("fieldManager");
        if is_apply && manager.is_empty() {
            errors.required("fieldManager", "is required for apply patch");
        }
        if *verb == Verb::Patch && !is_apply && query.get("force").is_some() {
            errors.forbidden("force", "may not be specified for non-apply patch");
        }
        if manager.len() > 128 {
            errors.too_long("fieldManager", 128);
        }
        for (position, c) in manager.char_indices().filter(|(_, c)| c.is_control()) {
            errors.invalid(
                "fieldManager",
                manager,
                format!("invalid character U+{:04X} (at position {position})", u32::from(c)),
            );
        }
        let dry_run = dry_run(query.all("dryRun"), &mut errors);
        let validation = query.text("fieldValidation");
        errors.one_of("fieldValidation", validation, &["", "Ignore", "Strict", "Warn"]);
        errors.finish(options_subject(kind))?;
        let product = user_agent.split('/').next().unwrap_or_default();
        let manager = [manager, crate::shorten(product, 128)].into_iter().find(|name| !name.is_empty());
        let validation = match validation {
            "Ignore" => FieldValidation::Ignore,
            "Strict" => FieldValidation::Strict,
            _ => FieldValidation::Warn,
        };
        Ok(Self { dry_run, manager: manager.unwrap_or("unknown").into(), validation, force: query.flag("force") })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Debug, Clone, Default)]
pub struct DeleteOptions {
    pub dry_run: bool,
    pub propagation: Option<Propagation>,
    pub grace_period_seconds: Option<i64>,
    /// The client said `orphanDependents: false`, which asks for a 202 while the object lingers.
    pub wants_accepted: bool,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

impl DeleteOptions {
    /// Reads `body` if there is one, and otherwise the query.
    pub fn parse(query: &Query, body: Option<&Value>) -> Result<Self> {
        let from_query = serde_json::json!({
            "dryRun": query.all("dryRun").collect::<Vec<_>>(),
            "propagationPolicy": query.get("propagationPolicy"),
            "orphanDependents": query.optional_flag("orphanDependents"),
            "gracePeriodSeconds": query.number("gracePeriodSeconds")?,
        });
        let options = body.unwrap_or(&from_query);
        let policy = options["propagationPolicy"].as_str();
        let orphan = options["orphanDependents"].as_bool();
        let mut errors = FieldErrors::default();
        if policy.is_some() && orphan.is_some() {
            errors.invalid("propagationPolicy", policy, "orphanDependents and deletionPropagation cannot be both set");
        }
        let propagation = match (policy, orphan) {
            (None, None) => None,
            (Some("Orphan"), _) | (None, Some(true)) => Some(Propagation::Orphan),
            (Some("Background"), _) | (None, Some(false)) => Some(Propagation::Background),
            (Some("Foreground"), _) => Some(Propagation::Foreground),
            (Some(other), _) => {
                errors.unsupported("propagationPolicy", other, &["Foreground", "Background", "Orphan", "nil"]);
                None
            }
        };
        let dry_run = dry_run(options["dryRun"].texts(), &mut errors);
        errors.finish(options_subject("DeleteOptions"))?;
        let precondition = |key: &str| options["preconditions"][key].as_str().map(String::from);
        let uid = precondition("uid");
        let resource_version = precondition("resourceVersion");
        // Kubernetes takes a negative period for one second.
        let grace_period_seconds = options["gracePeriodSeconds"].as_i64().map(|own| if own < 0 { 1 } else { own });
        let wants_accepted = orphan == Some(false);
        Ok(Self { dry_run, propagation, grace_period_seconds, wants_accepted, uid, resource_version })
    }
}

#[derive(Debug, Clone, Default)]
pub struct ListOptions {
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub revision: Option<i64>,
    /// The list must be of `revision` itself, not of a later one.
    pub exact: bool,
    pub limit: Option<usize>,
    pub continue_token: String,
    pub send_initial_events: Option<bool>,
    pub bookmarks: bool,
    pub timeout_seconds: Option<u64>,
}

impl ListOptions {
    pub fn parse(query: &Query, is_watch: bool) -> Result<Self> {
        let mut options = Self {
            labels: LabelSelector::parse(query.text("labelSelector"))?,
            fields: FieldSelector::parse(query.text("fieldSelector"))?,
            limit: query.number("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0),
            continue_token: query.text("continue").into(),
            send_initial_events: query.optional_flag("sendInitialEvents"),
            bookmarks: query.flag("allowWatchBookmarks"),
            timeout_seconds: query
                .number("timeoutSeconds")?
                .and_then(|seconds| u64::try_from(seconds).ok())
                .filter(|s| *s > 0),
            ..Self::default()
        };
        let matching = query.text("resourceVersionMatch");
        options.validate(query.text("resourceVersion"), matching, is_watch)?;
        options.revision = read_revision(query)?;
        let is_pinned = options.revision.is_some_and(|revision| revision > 0);
        if is_pinned && !options.continue_token.is_empty() && !is_watch {
            return Err(Status::bad_request("specifying resource version is not allowed when using continue"));
        }
        options.exact = matching == "Exact" || (matching.is_empty() && is_pinned && options.limit.is_some());
        Ok(options)
    }

    fn validate(&self, revision: &str, matching: &str, is_watch: bool) -> Result<()> {
        const FIELD: &str = "resourceVersionMatch";
        let mut errors = FieldErrors::default();
        if is_watch && self.send_initial_events.is_some() && matching != "NotOlderThan" {
            errors.forbidden(FIELD, "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan");
        }
        if !matching.is_empty() {
            if is_watch && self.send_initial_events.is_none() {
                errors.forbidden(
                    FIELD,
                    "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
                );
            }
            if !is_watch && revision.is_empty() {
                errors.forbidden(FIELD, "resourceVersionMatch is forbidden unless resourceVersion is provided");
            }
            if !self.continue_token.is_empty() {
                errors.forbidden(FIELD, "resourceVersionMatch is forbidden when continue is provided");
            }
            errors.one_of(FIELD, matching, if is_watch { &["NotOlderThan"] } else { &["Exact", "NotOlderThan", ""] });
            if !is_watch && matching == "Exact" && revision == "0" {
                errors.forbidden(FIELD, "resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\"");
            }
        }
        if !is_watch && self.send_initial_events.is_some() {
            errors.forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list");
        }
        errors.finish(options_subject("ListOptions"))
    }
}
