use wasm_apiserver_api::cel::{Activation, Budget, Declarations, Failure, Program, Strictness, Type, Val};
use wasm_apiserver_api::schema::Shape;

use crate::yaml;

fn evaluate(source: &str) -> Result<bool, Failure> {
    let object = yaml("{name: web-1, size: 3, tags: [a, b], labels: {app: web}}");
    let mut program = Program::parse(source).unwrap();
    let declarations = Declarations { variables: vec![("self", Type::Dyn)], strictness: Strictness::New, sizes: None };
    program.check(&declarations).unwrap_or_else(|problem| panic!("{source}: {problem}"));
    Activation::new(vec![("self", Val::from_json(&object, Shape::unknown()))])
        .evaluate(&program, &mut Budget::default())
        .map(|value| matches!(value, Val::Bool(true)))
}

#[test]
fn these_expressions_are_true_and_their_negations_false() {
    for source in [
        "1 + 2 * 3 == 7 && 7 / 2 == 3 && -7 % 2 == -1",
        "1 < 1.5 && 2u > 1",
        "self.size > 2 ? true : false",
        "has(self.labels.app) && !has(self.labels.other)",
        "'a' in self.tags && 'app' in self.labels",
        "self.tags + ['c'] == ['a', 'b', 'c']",
        "self.tags.all(tag, size(tag) == 1) && self.tags.exists_one(tag, tag == 'a')",
        "[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6]",
        "self.?other.orValue(1) == 1",
        "size('é') == 1 && size(b'é') == 2",
        "self.name.startsWith('web') && self.name.matches('^[a-z]+-[0-9]$')",
        "self.name.split('-').join('_').upperAscii() == 'WEB_1'",
        "self.name.find('[0-9]+') == '1'",
        "'%s has %d'.format([self.name, self.size]) == 'web-1 has 3'",
        "int('12') == 12 && string(12) == '12' && int(2.9) == 2",
        "[1, 2, 3].sum() == 6 && [1, 2].isSorted() && [3, 1].min() == 1",
        "sets.contains([1, 2], [2]) && !sets.intersects([1], [2])",
        "duration('90m') == duration('1h30m')",
        "timestamp('2024-02-28T00:00:00Z') + duration('48h') == timestamp('2024-03-01T00:00:00Z')",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && !isQuantity('1 Gi')",
        "url('https://example.com:8443/a').getPort() == '8443'",
        "cidr('10.0.0.0/8').containsIP(ip('10.1.2.3'))",
        "semver('1.10.0').isGreaterThan(semver('1.9.0'))",
        "google.protobuf.Int32Value{value: 1} == 1 && google.protobuf.BoolValue{} != null",
    ] {
        assert_eq!(evaluate(source), Ok(true), "{source}");
        assert_eq!(evaluate(&format!("!({source})")), Ok(false), "{source}");
    }
}

#[test]
fn these_expressions_fail_when_they_run() {
    for source in [
        "self.other == 1",
        "self.tags[2] == 'c'",
        "self.size % 0 == 0",
        "0u - 1u == 0u",
        "self.name + self.size == ''",
        "int(self.name) == 1",
        "quantity(self.name).isInteger()",
    ] {
        assert!(matches!(evaluate(source), Err(Failure::Error(_))), "{source}");
    }
}

#[test]
fn these_expressions_do_not_compile() {
    for source in [
        "",
        "1 +",
        "'open",
        "other == 1",
        "1 + 1",
        "missing(1)",
        "[1].all(1, true)",
        "google.protobuf.BoolValue{}.value",
    ] {
        let declarations = Declarations { variables: Vec::new(), strictness: Strictness::New, sizes: None };
        let checked = Program::parse(source).and_then(|mut program| program.check(&declarations));
        assert!(!checked.is_ok_and(|checked| checked.gives(&Type::BOOL, Strictness::New)), "{source}");
    }
}
