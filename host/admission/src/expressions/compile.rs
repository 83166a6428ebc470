//! Checks expressions against the variables that admission gives them.

use std::cell::Cell;

use api::cel::{Declarations, Program, Strictness, Type};
use api::pattern::Allowance;

/// What an expression is for, which decides the type that it must have.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Condition,
    Message,
    Annotation,
    Variable,
}

pub struct Expression(pub(super) Result<Program, String>);

#[derive(Default)]
pub struct Compiler {
    has_params: bool,
    /// None where there can be none, as in a match condition.
    variables: Option<Type<'static>>,
    declared: Vec<(String, Type<'static>)>,
    patterns: Cell<Allowance>,
}

impl Compiler {
    pub fn new(has_params: bool) -> Self {
        Self { has_params, ..Self::default() }
    }

    pub fn with_variables(self) -> Self {
        Self { variables: Some(variables(&[])), ..self }
    }

    /// For an expression that is already stored. One that fails the checks is run all the same, since an earlier
    /// release or a newer parent cluster has accepted it.
    pub fn load(&self, source: &str, purpose: Purpose) -> Expression {
        self.compile(source, purpose, Strictness::Stored).0
    }

    /// Why the expression would be refused, if there is a reason.
    pub fn check(&self, source: &str, purpose: Purpose, strictness: Strictness) -> Result<(), String> {
        self.compile(source, purpose, strictness).1.map(drop)
    }

    /// Makes `variables.NAME` known to the expressions that follow.
    pub fn declare(&mut self, name: &str, source: &str) -> Expression {
        let (expression, found) = self.compile(source, Purpose::Variable, Strictness::Stored);
        self.declared.push((name.into(), found.unwrap_or(Type::Dyn)));
        self.variables = Some(variables(&self.declared));
        expression
    }

    fn compile(
        &self,
        source: &str,
        purpose: Purpose,
        strictness: Strictness,
    ) -> (Expression, Result<Type<'static>, String>) {
        let mut patterns = self.patterns.get();
        let mut program = Program::parse_within(source, &mut patterns).map_err(|refusal| refusal.to_string());
        self.patterns.set(patterns);
        let declarations = Declarations { variables: self.scope(purpose), strictness, sizes: None };
        let found = program.as_mut().map_err(|problem| problem.clone()).and_then(|program| {
            let found = program.check(&declarations).map_err(|refusal| refusal.to_string())?.result;
            match purpose {
                Purpose::Condition if found != Type::BOOL => Err(format!("must evaluate to bool but got {found}")),
                Purpose::Message if found != Type::STRING => Err(format!("must evaluate to string but got {found}")),
                Purpose::Annotation if found != Type::STRING && found != Type::NULL => {
                    Err(format!("must evaluate to one of [string null_type] but got {found}"))
                }
                _ => Ok(found),
            }
        });
        (Expression(program), found)
    }

    fn scope(&self, purpose: Purpose) -> Vec<(&'static str, Type<'static>)> {
        let mut scope = vec![
            ("object", Type::Dyn),
            ("oldObject", Type::Dyn),
            ("request", request()),
            ("namespaceObject", namespace()),
        ];
        scope.extend(self.has_params.then_some(("params", Type::Dyn)));
        scope.extend((purpose != Purpose::Message).then_some(("authorizer", Type::AUTHORIZER)));
        scope.extend(self.variables.clone().map(|all| ("variables", all)));
        scope
    }
}

fn variables(declared: &[(String, Type<'static>)]) -> Type<'static> {
    Type::object("kubernetes.variables", declared.to_vec())
}

/// `texts` names the fields that are strings.
fn object(name: &str, texts: &str, others: &[(&str, Type<'static>)]) -> Type<'static> {
    let fields = texts.split_whitespace().map(|field| (field, Type::STRING)).chain(others.iter().cloned());
    Type::object(&format!("kubernetes.{name}"), fields.map(|(field, kind)| (field.into(), kind)).collect())
}

fn request() -> Type<'static> {
    let kind = object("GroupVersionKind", "group version kind", &[]);
    let resource = object("GroupVersionResource", "group version resource", &[]);
    let texts = Type::list(Type::STRING);
    let user =
        object("UserInfo", "username uid", &[("groups", texts.clone()), ("extra", Type::map(Type::STRING, texts))]);
    let others = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", user),
        ("dryRun", Type::BOOL),
        ("options", Type::Dyn),
    ];
    object("AdmissionRequest", "subResource requestSubResource name namespace operation", &others)
}

fn namespace() -> Type<'static> {
    let (map, finalizers) = (Type::map(Type::STRING, Type::STRING), ("finalizers", Type::list(Type::STRING)));
    let others = [
        ("labels", map.clone()),
        ("annotations", map),
        ("creationTimestamp", Type::TIMESTAMP),
        ("deletionTimestamp", Type::TIMESTAMP),
        ("deletionGracePeriodSeconds", Type::INT),
        ("generation", Type::INT),
        finalizers.clone(),
    ];
    let metadata = object("NamespaceMetadata", "name generateName namespace UID resourceVersion", &others);
    let condition =
        object("NamespaceCondition", "status type message reason", &[("lastTransitionTime", Type::TIMESTAMP)]);
    let status = object("NamespaceStatus", "phase", &[("conditions", Type::list(condition))]);
    object(
        "Namespace",
        "",
        &[("metadata", metadata), ("spec", object("NamespaceSpec", "", &[finalizers])), ("status", status)],
    )
}
