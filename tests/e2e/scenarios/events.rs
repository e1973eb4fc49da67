//! Events and problems that tell of a fault.

use std::time::Duration;

use plimsoll_sim::{Faults, Flavor, Kind, manifest, manifest::NAMESPACE};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::group;
use crate::world::World;

const A_WHILE: Duration = Duration::from_secs(120);

/// An autoscaler on the groups `a` and `b`, of one node each.
async fn started(flags: &[&str]) -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    for name in ["a", "b"] {
        world.add_group(group(name, 1, 1, 3)).await;
    }
    world.start(flags);
    world
}

/// After a while, all Events so far on an object, as `<type> <reason>: <message>`, sorted.
async fn events_on(world: &World, name: &str) -> Vec<String> {
    sleep(A_WHILE).await;
    let events = world.stage.api.get("/api/v1/events").await.unwrap();
    let words = |event: &Value| {
        let [kind, reason, message] =
            ["type", "reason", "message"].map(|x| event[x].as_str().unwrap());
        format!("{kind} {reason}: {message}")
    };
    let all = events["items"].as_array().unwrap().iter();
    let mut told = Vec::from_iter(
        all.filter(|x| x["involvedObject"]["name"] == name)
            .map(words),
    );
    told.sort();
    told
}

/// Makes the autoscaler decide anew, without changing what it decides.
async fn nudge(world: &World, turn: u32) {
    let node = world.stage.look(|view| view.nodes().next().unwrap().path());
    let label = json!({"metadata": {"labels": {"turn": turn.to_string()}}});
    world.patch(&node, label).await;
    sleep(A_WHILE).await;
}

#[tokio::test(start_paused = true)]
async fn the_priority_config_map_is_told_once_of_each_fault() {
    let world = started(&["--expander=priority"]).await;
    let name = "cluster-autoscaler-priority-expander";
    let mut before = Vec::new();
    for (turn, table, expected) in [
        (0, "10: ['.*']", &[][..]),
        (
            1,
            "10: ['/a$']",
            &["NotMatchedGroup: No pattern matches group MachineSet/openshift-machine-api/b,"],
        ),
        (
            2,
            "10: [other]",
            &[
                "NoGroupMatched: ",
                "NotMatchedGroup: No pattern matches group MachineSet/openshift-machine-api/a,",
            ],
        ),
        (3, "10: ['(']", &["Invalid: data.priorities: "]),
    ] {
        let mut map = manifest::object(&Kind::CONFIG_MAP, NAMESPACE, name);
        map["data"] = json!({"priorities": table});
        world.stage.api.apply(&map).await.unwrap();
        sleep(A_WHILE).await;
        nudge(&world, turn).await;
        let all = events_on(&world, name).await;
        assert_eq!(all.len(), before.len() + expected.len(), "{all:#?}");
        for (event, start) in all.iter().filter(|x| !before.contains(*x)).zip(expected) {
            assert!(
                event.starts_with(&format!("Warning PriorityConfigMap{start}")),
                "{event}"
            );
        }
        before = all;
    }
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_warns_once_while_it_fails_and_tells_when_it_is_done() {
    let world = started(&[]).await;
    let link = world.memory().link();
    link.set_faults(Faults {
        path: "/nodes/",
        barred_writes: Some((403, "/leases")),
        ..Faults::default()
    });
    let node = world
        .stage
        .look(|view| view.nodes().next().unwrap().clone());
    let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
    let patch = json!({"spec": {"taints": [taint]}});
    world.stage.api.patch(&node.path(), &patch).await.unwrap();
    let failing = events_on(&world, node.name()).await;
    let start = "Warning ClusterAutoscalerCleanup: failed to remove a leftover taint: ";
    assert!(
        failing.len() == 1 && failing[0].starts_with(start),
        "{failing:#?}"
    );

    link.set_faults(Faults::default());
    assert_eq!(
        events_on(&world, node.name()).await,
        [
            "Normal ClusterAutoscalerCleanup: removed a leftover taint",
            &failing[0]
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_recording_that_cannot_be_written_is_a_problem_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    // The recorder takes this for its newest file, and cannot make another after it.
    let obstacle = folder.path().join(format!("decisions-{}.rec", u64::MAX));
    std::fs::write(&obstacle, "in the way").unwrap();
    let flag = format!("--record-dir={}", folder.path().display());
    let world = started(&[&flag]).await;
    let problems = async |turn| {
        nudge(&world, turn).await;
        world.memory().status().await.problems
    };
    let found = problems(0).await;
    assert!(
        found.len() == 1
            && found[0]
                .message
                .starts_with("decisions are not being recorded in "),
        "{found:?}"
    );
    std::fs::remove_file(&obstacle).unwrap();
    problems(1).await;
    assert_eq!(problems(2).await, []);
}
