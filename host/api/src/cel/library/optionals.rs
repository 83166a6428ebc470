use crate::cel::Val::{self, Bool, Optional};
use crate::cel::{Budget, Outcome, fail};

/// The year 1, in Unix time.
const ZERO_TIME: i64 = -62_135_596_800;

// `or` and `orValue` have no code here, since they may leave their second argument unevaluated.
definitions! { budget;
    "optional.none" "() optional<A>" Unit { [] => Optional(None), }
    "optional.of" "(A) optional<A>" Unit { [value] => Val::optional(Some(value.clone())), }
    "optional.ofNonZeroValue" "(A) optional<A>" Unit {
        [value] => Val::optional((!is_zero(value)).then(|| value.clone())),
    }
    "hasValue" "optional<A>.() bool" Unit { [Optional(inner)] => Bool(inner.is_some()), }
    "value" "optional<A>.() A" Unit {
        [Optional(Some(inner))] => (**inner).clone(),
        [Optional(None)] => fail("optional.none() dereference")?,
    }
    "or" "optional<A>.(optional<A>) optional<A>" Unit {}
    "orValue" "optional<A>.(A) A" Unit {}
    "first" "list<A>.() optional<A>" Unit { [list] if list.is_list() => Val::optional(list.items().next()), }
    "last" "list<A>.() optional<A>" Unit { [list] if list.is_list() => Val::optional(list.items().next_back()), }
    "optional.unwrap" "(list<optional<A>>) list<A>" Unit { [list] if list.is_list() => present(list, budget)?, }
    "unwrapOpt" "list<optional<A>>.() list<A>" Unit { [list] if list.is_list() => present(list, budget)?, }
}

/// An empty list or map that a schema describes is not zero.
fn is_zero(value: &Val<'_>) -> bool {
    match value {
        Val::Null | Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) | Val::Double(0.0) => true,
        Val::Timestamp(time) => (time.utc.timestamp(), time.utc.timestamp_subsec_nanos()) == (ZERO_TIME, 0),
        Val::JsonList(_, shape) | Val::JsonMap(_, shape) if !shape.kind().is_empty() => false,
        other => other.len() == Some(0),
    }
}

fn present<'a>(list: &Val<'a>, budget: &mut Budget) -> Outcome<'a> {
    budget.work(list.items().len())?;
    let content = |item| match item {
        Optional(inner) => inner.as_deref().cloned().map(Ok),
        other => Some(fail(format!("a value of type {} is not optional", other.type_name()))),
    };
    Val::list(list.items().filter_map(content).collect::<Result<_, _>>()?, budget)
}
