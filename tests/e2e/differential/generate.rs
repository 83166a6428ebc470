//! Seeded sequences of writes to one object, by several managers, in both versions.

const FIELDS: [&[&str]; 8] = [
    &["size: 1", "size: 2", "size: 99"],
    &["color: red", "color: blue"],
    &["tags: [a]", "tags: [b, c]", "tags: [c, a]"],
    &["list: [1]", "list: [2, 3]"],
    &[
        "ports: [{name: a, port: 1}]",
        "ports: [{name: b}, {name: a, port: 2}]",
        "ports: [{name: c, port: 3}, {name: b, port: 4}]",
    ],
    &["map: {a: x}", "map: {a: z, b: z}"],
    &["atomic: {a: x}", "atomic: {b: x}"],
    &["free: {a: {b: 1}}", "free: {a: {c: 2}, d: [1]}"],
];

pub fn scenario(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let steps: Vec<String> = (0..10).map(|_| step(&mut random)).collect();
    format!("seed {seed}: {}", steps.join(" ; "))
}

fn step(random: &mut fastrand::Rng) -> String {
    let mut fields = vec!["replicas: 1"];
    fields.extend(FIELDS.iter().filter_map(|choices| choices.get(random.usize(..choices.len() * 3)).copied()));
    let spec = format!("{{spec: {{{}}}}}", fields.join(", "));
    let manager = random.choice(["a", "b", "c"]).unwrap();
    let widget = if manager == "c" { "w2" } else { "w" };
    match random.u8(..12) {
        0..3 => format!("APPLY {widget}/a?fieldManager={manager} {spec}"),
        3..7 => format!("APPLY {widget}/a?fieldManager={manager}&force=true {spec}"),
        7 | 8 => format!("MERGE {widget}/a?fieldManager={manager} {spec}"),
        9 => format!("MERGE w/a/status?fieldManager={manager} {{status: {{replicas: {}}}}}", random.u8(..3)),
        10 => format!("POST {widget}?fieldManager={manager} {spec}"),
        _ => "DELETE w/a".into(),
    }
}
