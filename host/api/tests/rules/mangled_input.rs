#[path = "../parsers/mod.rs"]
mod parsers;

const SEEDS: [&str; 9] = [
    "a in (b,c),!d,e!=f,g>1",
    r"metadata.name!=a\,b,c==é",
    "/apis/g/v1/watch/namespaces/a/things/b/status",
    r#".a[?(@.b=="é")].b..c[-1:]['d\.e']"#,
    r"^[\w-.[:alpha:]]{2,}\Qa\E\p{L}\é",
    r#"self.a.all(i, v, '%s%d'.format([v, i]).substring(1, 2).charAt(0) != b'\xff') && 1.5e3 > 0x1u ? quantity('1e9') : "é".lastIndexOf('', 1)"#,
    r#"[{"op":"move","from":"/a/-1","path":"/a/0"},{"op":"copy","from":"","path":"/a/-"}]"#,
    r#"{"metadata":{"$setElementOrder/finalizers":["b"],"finalizers":["b"],"ownerReferences":[{"uid":"a","$patch":"delete"}]}}"#,
    r#"{"f:a":{".":{},"k:{\"b\":1}":{"v:2":{}}}}"#,
];

#[test]
fn no_parser_panics_on_mangled_input() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in SEEDS.iter().cycle().take(4000) {
        let mut bytes = seed.as_bytes().to_vec();
        for _ in 0..random.usize(..4) {
            let from = random.usize(..bytes.len());
            let to = random.usize(..4);
            let other = SEEDS[random.usize(..SEEDS.len())].as_bytes();
            bytes.splice(
                from..(from + to).min(bytes.len()),
                other[random.usize(..other.len())..].iter().take(random.usize(1..4)).copied(),
            );
        }
        parsers::exercise(&bytes);
    }
}
