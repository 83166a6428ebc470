use wasm_apiserver_api::patch;

use crate::{COLLECTIONS, with_spec, yaml};

#[test]
fn a_merge_patch_merges_maps_and_replaces_everything_else() {
    for (before, change, after) in [
        ("{a: 1}", "{b: 2}", "{a: 1, b: 2}"),
        ("{a: 1, b: 2}", "{a: null}", "{b: 2}"),
        ("{a: {b: 1, c: 2}}", "{a: {b: null, d: 3}}", "{a: {c: 2, d: 3}}"),
        ("{a: [1, 2]}", "{a: [3]}", "{a: [3]}"),
        ("{a: 1}", "{a: {b: null, c: 2}}", "{a: {c: 2}}"),
        ("{a: {b: 1}}", "{a: 2}", "{a: 2}"),
        ("{a: 1}", "{missing: null}", "{a: 1}"),
        ("{a: 1}", "{}", "{a: 1}"),
    ] {
        let mut object = yaml(before);
        patch::merge(&mut object, &yaml(change));
        assert_eq!(object, yaml(after), "{before} with {change}");
    }
}

#[test]
fn a_json_patch_runs_its_operations_in_order_or_fails() {
    for (operations, after) in [
        ("[{op: add, path: /c, value: 3}]", Some("{a: 1, l: [p, q], c: 3}")),
        ("[{op: add, path: /l/0, value: o}]", Some("{a: 1, l: [o, p, q]}")),
        ("[{op: add, path: /l/-, value: r}]", Some("{a: 1, l: [p, q, r]}")),
        ("[{op: add, path: /x~1y~0, value: 1}]", Some("{a: 1, l: [p, q], x/y~: 1}")),
        ("[{op: remove, path: /l/-1}]", Some("{a: 1, l: [p]}")),
        ("[{op: replace, path: /l/1, value: r}]", Some("{a: 1, l: [p, r]}")),
        ("[{op: move, from: /a, path: /b}]", Some("{b: 1, l: [p, q]}")),
        ("[{op: copy, from: /l/0, path: /a}]", Some("{a: p, l: [p, q]}")),
        ("[{op: test, path: /a, value: 1}, {op: remove, path: /a}]", Some("{l: [p, q]}")),
        ("[{op: test, path: /a, value: 2}]", None),
        ("[{op: remove, path: /missing}]", None),
        ("[{op: add, path: /l/3, value: r}]", None),
        ("[{op: add, path: /missing/b, value: 1}]", None),
        ("[{op: add, path: a, value: 1}]", None),
        ("[{op: swap, path: /a}]", None),
    ] {
        let mut object = yaml("{a: 1, l: [p, q]}");
        let outcome = patch::json::apply(&mut object, &yaml(operations));
        assert_eq!(outcome.map(|()| object).map_err(|status| status.code), after.map(yaml).ok_or(422), "{operations}");
    }
}

#[test]
fn a_strategic_merge_patch_merges_lists_by_their_keys() {
    let schema = with_spec(COLLECTIONS);
    let two = "{ports: [{name: p, port: 1}, {name: q}]}";
    for (before, change, after) in [
        (two, "{ports: [{name: p, host: h}]}", Some("{ports: [{name: p, port: 1, host: h}, {name: q}]}")),
        (two, "{ports: [{name: p, port: null}]}", Some("{ports: [{name: p}, {name: q}]}")),
        (two, "{ports: [{name: p, $patch: delete}]}", Some("{ports: [{name: q}]}")),
        (two, "{ports: [{$patch: replace}, {name: r}]}", Some("{ports: [{name: r}]}")),
        (two, "{$setElementOrder/ports: [{name: q}, {name: p}]}", Some("{ports: [{name: q}, {name: p, port: 1}]}")),
        (two, "{ports: [{port: 2}]}", None),
        ("{set: [p, q]}", "{$deleteFromPrimitiveList/set: [p]}", Some("{set: [q]}")),
        ("{atomicList: [p]}", "{atomicList: [q]}", Some("{atomicList: [q]}")),
        ("{map: {p: v}}", "{map: {$patch: replace, q: w}}", Some("{map: {q: w}}")),
        ("{a: 1, b: 2}", "{$retainKeys: [b], b: 3}", Some("{b: 3}")),
        ("{a: 1}", "{$patch: other}", None),
    ] {
        let in_spec = |spec: &str| yaml(&format!("spec: {spec}"));
        let mut object = in_spec(before);
        let outcome = patch::strategic::apply(&mut object, &in_spec(change), schema.root());
        assert_eq!(outcome.ok().map(|()| object), after.map(in_spec), "{before} with {change}");
    }
}
