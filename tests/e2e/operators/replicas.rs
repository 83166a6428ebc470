//! Two replicas on etcd, of which one runs the controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::*;
use crate::harness::mock_host::{MockHost, ok};
use crate::harness::peers::Etcd;
use crate::harness::rounds;

/// What the reconciles have done to the outside world.
#[derive(Default)]
struct World {
    in_progress: BTreeSet<String>,
    overlaps: Vec<String>,
    /// Whether each object's outside resource exists.
    exists: BTreeMap<String, bool>,
}

fn outside(world: &Arc<Mutex<World>>) -> MockHost {
    let world = world.clone();
    MockHost::start(move |path, stream| {
        let Some((direction, name)) = path.trim_start_matches('/').split_once('/') else { return };
        {
            let mut world = world.lock().unwrap();
            let overlap = (!world.in_progress.insert(name.into())).then(|| name.to_owned());
            world.overlaps.extend(overlap);
            world.exists.insert(name.into(), direction == "up");
        }
        // The work takes a while, so that a kill finds reconciles in progress, and an overlap would be seen.
        std::thread::sleep(std::time::Duration::from_millis(30));
        world.lock().unwrap().in_progress.remove(name);
        ok(stream, "");
    })
}

#[test]
fn with_the_active_replica_killed_again_and_again_all_converges_and_nothing_overlaps() {
    let world = Arc::default();
    let (host, etcd) = (outside(&world), Etcd::start());
    let mut replicas = [(); 2].map(|()| Server::start(&format!("--etcd-servers {}", etcd.url)));
    let [up, down] = ["up", "down"].map(|path| format!("requests: [[PUT, '{}']]", host.url(&format!("/{path}/$NAME"))));
    let script = format!(
        "{{reconcile: {{{up}, outcome: {{children: [{CHILD}], status: {{a: $SPEC}}}}}}, finalize: {{{down}}}}}"
    );
    install(&replicas[0], &manifest("{finalizes: true}"), &script, &format!("--grant --allow-host {}", host.address))
        .unwrap();
    let mut wanted = BTreeMap::new();
    let mut random = fastrand::Rng::with_seed(7);
    thing(&replicas[0], "first");
    wanted.insert("first".to_owned(), "x".to_owned());
    for round in 0..4 * rounds().min(5) {
        eventually("a replica to be active", || replicas.iter().any(|own| reconciles(own) > 0.0));
        let active = usize::from(reconciles(&replicas[0]) == 0.0);
        assert_eq!(reconciles(&replicas[1 - active]), 0.0);
        for step in 0..60 {
            if step == 30 {
                replicas[active].process = None;
            }
            let api = &replicas[1 - active];
            let (name, value) =
                (wanted.keys().nth(random.usize(..wanted.len())).unwrap().clone(), format!("v{round}-{step}"));
            match random.u8(..4) {
                0 if wanted.len() > 1 => {
                    api.delete(&format!("{THINGS}/{name}")).is(200);
                    wanted.remove(&name);
                }
                1 => {
                    api.merge(&format!("{THINGS}/{name}"), &format!("{{spec: {{a: {value}}}}}")).is(200);
                    wanted.insert(name, value);
                }
                _ => drop(wanted.insert(thing(api, &value).name().into(), "x".into())),
            }
        }
        replicas[active].launch().unwrap();
    }

    let values = |path: &str, field: &str| -> BTreeMap<String, String> {
        let list = replicas[0].get(path).is(200);
        list["items"].items().iter().map(|own| (own.name().into(), own[field]["a"].text().into())).collect()
    };
    eventually("every object to converge", || values(THINGS, "status") == wanted && values(MAPS, "data") == wanted);
    let world = world.lock().unwrap();
    let existing: Vec<&String> = world.exists.iter().filter(|(_, exists)| **exists).map(|(name, _)| name).collect();
    assert_eq!(existing, wanted.keys().collect::<Vec<_>>(), "a finalizer was skipped");
    assert!(world.exists.len() > existing.len());
    assert_eq!(world.overlaps, [""; 0]);
}
