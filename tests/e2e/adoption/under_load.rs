//! There and back behind a real kube-apiserver and garbage collector, while a client and a controller-runtime operator
//! write all the time.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use api::Json;
use serde_json::json;

use super::MAPS;
use crate::aggregation::deployed;
use crate::harness::cluster::Cluster;
use crate::harness::peers::Etcd;
use crate::harness::{Api, BINARY, Process, Server, eventually, output, root};

const PAGES: &str = "/apis/bench.example.com/v1/namespaces/default/pages";
const ADOPT: &str = "plugin install @pages --adopt --grant --monitor";
const HAND_BACK: &str = "plugin remove pages --to-crds";
/// What each command prints as a step begins.
const ADOPT_STEPS: &[&str] = &["Holding off", "Copying", "Activating", "Switching", "Stopping"];
const HAND_BACK_STEPS: &[&str] =
    &["Writing the CRDs", "Copying the objects", "Holding off", "Copying what", "Repairing", "Switching", "Removing"];

/// For each Page, the texts that it may have: the last that was acknowledged, and any since whose fate is unknown.
/// None stands for a Page that does not exist.
type Ledger = BTreeMap<String, Vec<Option<String>>>;

fn create(api: &Api, name: &str, text: &str) -> crate::harness::Reply {
    api.send("POST", PAGES, &json!({"apiVersion": "bench.example.com/v1", "kind": "Page", "metadata": {"name": name}, "spec": {"text": text}}))
}

/// Changes Pages, and now and then makes or deletes one. Returns how many writes were acknowledged, and how many held off.
fn write_until(api: &Api, is_done: &AtomicBool, count: usize, ledger: &mut Ledger) -> [usize; 2] {
    let (mut random, mut tally) = (fastrand::Rng::with_seed(1), [0; 2]);
    for turn in (0_usize..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
        let text = turn.to_string();
        let (name, wanted) = match turn % 10 {
            0 => (format!("new{turn}"), Some(text)),
            1 => (format!("doomed{}", random.usize(..10)), None),
            _ => (format!("p{}", random.usize(..count)), Some(text)),
        };
        let path = format!("{PAGES}/{name}");
        let reply = match &wanted {
            Some(text) if turn % 10 == 0 => create(api, &name, text),
            Some(text) => api.send("MERGE", &path, &json!({"spec": {"text": text}})),
            None => api.delete(&path),
        };
        let possible = ledger.entry(name).or_insert(vec![None]);
        match reply.code {
            200..300 => (*possible, tally[0]) = (vec![wanted], tally[0] + 1),
            429 if reply.headers.contains_key("retry-after") => tally[1] += 1,
            404 if wanted.is_none() => {}
            0 | 500.. => possible.push(wanted),
            _ => panic!("a write got {reply:?}"),
        }
        // This sets the load. Nothing waits on it.
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    tally
}

/// Runs a command to its end. Before that, it is killed at each of the steps, and the server with it.
fn run(cluster: &Cluster, server: &mut Server, words: &str, steps: &[&str]) {
    for step in steps {
        let mut command = Process(cluster.command(BINARY, words).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(command.0.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with(step)), "{words} never came to {step}");
        // So that the step is under way.
        std::thread::sleep(std::time::Duration::from_millis(if *step == "Removing" { 0 } else { 5 }));
        command.kill();
        server.launch().unwrap();
        cluster.awaits_us();
    }
    let began = std::time::Instant::now();
    let outcome = output(&mut cluster.command(BINARY, words));
    println!("{words}: {:.1?}", began.elapsed());
    assert!(
        outcome.is_ok()
            || (!steps.is_empty() && outcome.as_ref().is_err_and(|error| error.contains(r#""pages" not found"#))),
        "{outcome:?}"
    );
}

/// The uids of the ConfigMaps, once each Page has its status, and two that have its text and name it as their owner.
fn settled(cluster: &Cluster) -> BTreeMap<String, String> {
    let mut uids = BTreeMap::new();
    let mut best = usize::MAX;
    while best > 0 {
        eventually("the operator to get on", || {
            let [pages, maps] = [PAGES, MAPS].map(|path| cluster.get(path).body["items"].take());
            let maps: BTreeMap<_, _> = maps.items().iter().map(|map| (map.name(), map)).collect();
            uids = maps.iter().map(|(name, map)| ((*name).into(), map.uid().into())).collect();
            let is_behind = |page: &&serde_json::Value| {
                let follows = |part| {
                    let map = maps.get(&*format!("{}-{part}", page.name()));
                    map.is_some_and(|map| {
                        map["data"]["text"] == page["spec"]["text"]
                            && map.meta("ownerReferences")[0]["uid"] == page.uid()
                    })
                };
                page["status"]["observedGeneration"] != *page.meta("generation")
                    || !["head", "body"].into_iter().all(follows)
            };
            let behind = pages.items().iter().filter(is_behind).count();
            let has_got_on = pages.is_array() && behind < best;
            best = if has_got_on { behind } else { best };
            has_got_on
        });
    }
    uids
}

fn there_and_back(count: usize, is_killed: bool, etcd: Option<Etcd>) {
    let (mut cluster, mut server) = deployed(true);
    if etcd.is_some() {
        server.etcd = etcd;
        cluster.kubectl("create clusterrole leases --verb * --resource leases").unwrap();
        cluster
            .kubectl("create clusterrolebinding leases --clusterrole leases --group system:serviceaccounts")
            .unwrap();
        server.launch().unwrap();
        cluster.awaits_us();
    }
    std::fs::write(cluster.path("crds.yaml"), cluster.plugin("inspect @pages --crds").unwrap()).unwrap();
    cluster.kubectl("apply -f crds.yaml").unwrap();
    eventually("the CRD", || cluster.get(PAGES).code == 200);
    cluster.start_controllers();
    let program = root().join("target/tmp/pages-operator");
    output(
        Command::new("go")
            .current_dir(root().join("tests/clients/go"))
            .args(["build", "-o"])
            .arg(&program)
            .arg("./pages-operator"),
    )
    .unwrap();
    let mut operator =
        Process::spawn(Command::new(program).args([&cluster.url, "admin"]), cluster.path("operator.log").as_ref());
    let names: Vec<String> =
        (0..count).map(|index| format!("p{index}")).chain((0..10).map(|index| format!("doomed{index}"))).collect();
    let api: &Api = &cluster;
    std::thread::scope(|scope| {
        for share in names.chunks(names.len().div_ceil(8)) {
            scope.spawn(move || share.iter().for_each(|name| drop(create(api, name, "first").is(201))));
        }
    });
    let mut ledger: Ledger = names.iter().map(|name| (name.clone(), vec![Some("first".into())])).collect();
    let mut maps = settled(&cluster);

    let is_done = AtomicBool::new(false);
    let [acknowledged, held] = std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_until(api, &is_done, count, &mut ledger));
        let moves = scope.spawn(|| {
            run(&cluster, &mut server, ADOPT, if is_killed { ADOPT_STEPS } else { &[] });
            create(api, "between", "first").is(201);
            eventually("the operator to carry on", || cluster.get(&format!("{MAPS}/between-body")).code == 200);
            let listed = cluster.get(MAPS).is(200);
            for map in listed["items"].items() {
                maps.entry(map.name().into()).or_insert(map.uid().into());
            }
            run(&cluster, &mut server, HAND_BACK, if is_killed { HAND_BACK_STEPS } else { &[] });
        });
        let outcome = moves.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        writer.join().unwrap()
    });
    println!("{acknowledged} writes were acknowledged, and {held} held off");
    assert!(acknowledged > 0 && held > 0);

    drop(server);
    let pages = cluster.get(PAGES).is(200);
    let texts: BTreeMap<_, _> =
        pages["items"].items().iter().map(|page| (page.name(), page["spec"]["text"].text())).collect();
    for (name, possible) in &ledger {
        let text = texts.get(name.as_str()).map(|text| (*text).to_owned());
        assert!(possible.contains(&text), "{name} has {text:?}, and not one of {possible:?}");
    }
    create(api, "after", "first").is(201);
    // The operator would make a collected ConfigMap again, but not with its uid.
    let now = settled(&cluster);
    let lost: Vec<_> =
        maps.iter().filter(|(name, uid)| !name.starts_with("doomed") && now.get(*name) != Some(uid)).collect();
    assert!(lost.is_empty(), "{lost:?}");
    assert!(operator.0.try_wait().unwrap().is_none());
}

#[test]
#[ignore = "it needs Go, so `make test-clients` runs it"]
fn a_few_pages_go_there_and_back_on_etcd() {
    there_and_back(30, false, Some(Etcd::start()));
}

#[test]
#[ignore = "`make long-adoption` runs it"]
fn long_5000_pages_go_there_and_back() {
    there_and_back(5000, false, None);
}

#[test]
#[ignore = "`make long-adoption` runs it"]
fn long_5000_pages_go_there_and_back_through_a_kill_at_each_step() {
    there_and_back(std::env::var("TEST_PAGES").map_or(5000, |count| count.parse().unwrap()), true, None);
}
