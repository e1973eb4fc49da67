//! Moves that never end, give up too soon or raise the bill, and buffers that starve a pod.

use plimsoll_sim::{
    Flavor, Rules, Shape,
    manifest::{Group, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::{NODE, Trial, taint};
use crate::{MINUTE, group_path, run};

/// A calm cluster whose one group, `a`, costs 1 for each of its two nodes.
async fn calm(rules: Rules) -> Trial {
    let group = Group::new("a", 2).bounds(1, 4);
    let group = group.annotation("plimsoll.io/hourly-price", "1");
    let trial = Trial::of(Flavor::MachineApi, group, rules).await;
    trial.checker.note_calm();
    sleep(MINUTE).await;
    trial
}

fn knowing(shape: Shape) -> Rules {
    Rules {
        shapes: [("a".into(), shape)].into(),
        ..Rules::default()
    }
}

/// A journal with a replacement of `a-001` that buys one node of `a`.
fn replacement(id: &str, stage: &str, after: i64) -> Value {
    json!({"replacements": [{"id": id, "stage": format!("REPLACEMENT_STAGE_{stage}"),
        "machines": ["ns/a-001"], "purchases": [["MachineSet/ns/a", 1, after]]}]})
}

fn is_told(trial: &Trial, words: &str) -> bool {
    (trial.checker.violations().iter()).any(|x| x.message.contains(words))
}

#[tokio::test(start_paused = true)]
async fn a_fourth_try_is_caught_unless_something_has_changed() {
    for is_edited in [false, true] {
        let trial = calm(Rules::default()).await;
        for id in ["1", "2", "3"] {
            trial.record(replacement(id, "WAITING", 0)).await;
        }
        assert_eq!(trial.broken(), []);
        if is_edited {
            trial.resize(&trial.stage.api, 3).await;
        }
        trial.record(replacement("4", "WAITING", 0)).await;
        assert_eq!(is_told(&trial, "a-001 is tried over 3 times"), !is_edited);
    }
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_the_same_drain_evicts_is_caught() {
    let trial = calm(Rules::default()).await;
    let spec = json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"kubernetes.io/hostname": "a-001"}});
    run(&trial.stage, Workload::new("web", 1).spec(spec), 1).await;
    trial.accused.patch(NODE, &taint()).await.unwrap();
    for is_second in [false, true] {
        trial.evict_one_of("web").await;
        sleep(MINUTE).await;
        assert_eq!(is_told(&trial, "moved twice"), is_second);
    }
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_node_that_is_still_starting_is_caught() {
    for (starts_in, is_hasty) in [(5 * MINUTE, true), (MINUTE / 4, false)] {
        let shape = Shape {
            startup_taint: Some(("network.example/starting".into(), starts_in)),
            ..Shape::default()
        };
        let trial = calm(knowing(shape.clone())).await;
        (trial.stage).reshape("a", |x| x.startup_taint = shape.startup_taint.clone());
        sleep(MINUTE).await;
        let after = trial.stage.clock.now().as_millisecond() - 1000;
        trial.record(replacement("r", "WAITING", after)).await;
        trial.resize(&trial.accused, 3).await;
        trial.record(replacement("r", "RETURNING", after)).await;
        assert_eq!(is_told(&trial, "while a-003 was starting"), is_hasty);
    }
}

#[tokio::test(start_paused = true)]
async fn a_saving_that_ends_in_a_higher_bill_is_caught() {
    for replicas in [2, 3] {
        let trial = calm(Rules::default()).await;
        let entry = json!({"id": "r", "machines": ["ns/a-001"], "hourlySavingMicros": 1});
        trial.record(json!({"replacements": [entry]})).await;
        let size = json!({"spec": {"replicas": replicas}});
        let path = group_path(&trial.stage);
        trial.accused.patch(&path, &size).await.unwrap();
        trial.record(json!({})).await;
        sleep(2 * MINUTE).await;
        trial.checker.require_rest(MINUTE);
        assert_eq!(is_told(&trial, "hourly bill from 2 to 3"), replicas == 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_waits_for_the_place_of_a_buffers_node_is_caught() {
    // Only the next node is large enough for the pod.
    let trial = calm(Rules {
        resource_limits: json!({"maxNodesTotal": 2}),
        ..knowing(Shape::new(8, 32))
    })
    .await;
    run(&trial.stage, Workload::new("big", 1).cpu("6"), 0).await;
    trial.checker.require_buffers_to_yield(&[], &["a"]);
    assert_eq!(trial.broken(), []);
    trial.checker.require_buffers_to_yield(&["a-001"], &["a"]);
    assert!(is_told(&trial, "a buffer's nodes fill"));
}
