//! `authorizer.group('apps').resource('deployments').check('create').allowed()`.

use std::rc::Rc;

use crate::cel::Val::{self, Authorizer, Bool};
use crate::cel::{Budget, Failure, Outcome, fail};
use crate::names;

pub const AUTHORIZER: &str = "kubernetes.authorization.Authorizer";
pub const PATH_CHECK: &str = "kubernetes.authorization.PathCheck";
pub const GROUP_CHECK: &str = "kubernetes.authorization.GroupCheck";
pub const RESOURCE_CHECK: &str = "kubernetes.authorization.ResourceCheck";
pub const DECISION: &str = "kubernetes.authorization.Decision";

/// A question for the authorizer. It is about a path if there is one, and otherwise about a resource.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AccessCheck {
    /// Its namespace and name. Without one, the question is about the user who made the request.
    pub service_account: Option<(String, String)>,
    pub verb: String,
    pub path: String,
    pub group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub field_selector: String,
    pub label_selector: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Decision {
    pub is_allowed: bool,
    pub reason: String,
    /// Why the authorizer has no answer.
    pub error: Option<String>,
}

definitions! { budget;
    "serviceAccount" "authorizer.(string string) authorizer" Unit {
        [Authorizer(AUTHORIZER, _), Val::String(namespace), Val::String(name)] => {
            let service_account = Some(service_account(namespace, name)?);
            Authorizer(AUTHORIZER, AccessCheck { service_account, ..AccessCheck::default() }.into())
        }
    }
    "path" "authorizer.(string) pathCheck" Unit {
        [Authorizer(AUTHORIZER, _), Val::String(path)] if path.trim().is_empty() => fail("path must not be empty")?,
        [Authorizer(AUTHORIZER, check), Val::String(text)] => {
            with(PATH_CHECK, check, text, budget, |check| &mut check.path)?
        }
    }
    "group" "authorizer.(string) groupCheck" Unit {
        [Authorizer(AUTHORIZER, check), Val::String(text)] => {
            with(GROUP_CHECK, check, text, budget, |check| &mut check.group)?
        }
    }
    "resource" "groupCheck.(string) resourceCheck" Unit {
        [Authorizer(GROUP_CHECK, _), Val::String(name)] if name.trim().is_empty() => {
            fail("resource must not be empty")?
        }
        [Authorizer(GROUP_CHECK, check), Val::String(text)] => {
            refine(check, text, budget, |check| &mut check.resource)?
        }
    }
    "subresource" "resourceCheck.(string) resourceCheck" Unit {
        [Authorizer(RESOURCE_CHECK, check), Val::String(text)] => {
            refine(check, text, budget, |check| &mut check.subresource)?
        }
    }
    "namespace" "resourceCheck.(string) resourceCheck" Unit {
        [Authorizer(RESOURCE_CHECK, check), Val::String(text)] => {
            refine(check, text, budget, |check| &mut check.namespace)?
        }
    }
    "name" "resourceCheck.(string) resourceCheck" Unit {
        [Authorizer(RESOURCE_CHECK, check), Val::String(text)] => refine(check, text, budget, |check| &mut check.name)?,
    }
    "fieldSelector" "resourceCheck.(string) resourceCheck" Selector {
        [Authorizer(RESOURCE_CHECK, check), Val::String(text)] => {
            refine(check, text, budget, |check| &mut check.field_selector)?
        }
    }
    "labelSelector" "resourceCheck.(string) resourceCheck" Selector {
        [Authorizer(RESOURCE_CHECK, check), Val::String(text)] => {
            refine(check, text, budget, |check| &mut check.label_selector)?
        }
    }
    "check" "T=pathCheck|resourceCheck: T.(string) decision" Check {
        [Authorizer(PATH_CHECK | RESOURCE_CHECK, check), Val::String(verb)] => {
            Err(Failure::Undecided(AccessCheck { verb: (**verb).into(), ..(**check).clone() }.into()))?
        }
    }
    "allowed" "decision.() bool" Unit { [Val::Decision(decision)] => Bool(decision.is_allowed), }
    "reason" "decision.() string" Unit { [Val::Decision(decision)] => Val::text(&decision.reason), }
    "errored" "decision.() bool" Unit { [Val::Decision(decision)] => Bool(decision.error.is_some()), }
    "error" "decision.() string" Unit {
        [Val::Decision(decision)] => Val::text(decision.error.as_deref().unwrap_or_default()),
    }
}

type Part = fn(&mut AccessCheck) -> &mut String;

fn with<'a>(becomes: &'static str, check: &AccessCheck, text: &str, budget: &mut Budget, part: Part) -> Outcome<'a> {
    let copied = [&check.path, &check.group, &check.resource, &check.subresource, &check.namespace, &check.name];
    let copied =
        copied.into_iter().chain([&check.field_selector, &check.label_selector]).map(String::len).sum::<usize>();
    budget.allocate(size_of::<AccessCheck>() + copied + text.len())?;
    let mut check = check.clone();
    *part(&mut check) = text.into();
    Ok(Authorizer(becomes, Rc::new(check)))
}

fn refine<'a>(check: &AccessCheck, text: &str, budget: &mut Budget, part: Part) -> Outcome<'a> {
    with(RESOURCE_CHECK, check, text, budget, part)
}

fn service_account(namespace: &str, name: &str) -> Result<(String, String), Failure> {
    match (names::dns_subdomain(name).is_empty(), names::dns_label(namespace).is_empty()) {
        (false, _) => fail("Invalid service account name"),
        (_, false) => fail("Invalid service account namespace"),
        _ => Ok((namespace.into(), name.into())),
    }
}
