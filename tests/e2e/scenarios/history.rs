//! The history is whole, capped, and never in the way.

use k8s_openapi::ByteString;
use plimsoll_proto::v1::{Ending, HistoryEntry, HistoryPage, Operation};
use plimsoll_sim::manifest::{self, NAMESPACE};
use plimsoll_sim::{Flavor, Kind};
use prost::Message;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

fn page(serial: u64, version: u64, words: usize) -> Value {
    let mut map = manifest::object(
        &Kind::CONFIG_MAP,
        NAMESPACE,
        &format!("plimsoll-history-{}", serial % 32),
    );
    let operation = Operation {
        id: format!("old-{serial}"),
        started_unix_ms: serial as i64,
        why: "w".repeat(words),
        ..Operation::default()
    };
    let entries = vec![HistoryEntry {
        operation: Some(operation),
        ended_unix_ms: Some(100),
        ..HistoryEntry::default()
    }];
    map["data"] = json!({"version": version.to_string(), "serial": serial.to_string()});
    map["binaryData"] = json!({"entries": ByteString(HistoryPage { entries }.encode_to_vec())});
    map
}

async fn grow_once(pages: impl IntoIterator<Item = Value>) -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world
        .add_group(group("a", 1, 1, 3).annotation("plimsoll.io/hourly-price", "2"))
        .await;
    for page in pages {
        world.create(page).await;
    }
    world.run(big_pods("load", 2), 1).await;
    world.start(BRISK);
    world.expect_running("load", 2, MINUTE).await;
    sleep(5 * SECOND).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_purchase_is_kept_with_its_pod_and_its_price_across_a_crash() {
    let mut world = grow_once([]).await;
    world.start(BRISK);
    let [entry] = &world.memory().history().await.entries[..] else {
        panic!("there is not one entry");
    };
    assert_eq!(
        (entry.ending(), entry.operation().to),
        (Ending::Done, Some(2))
    );
    assert!(entry.pods.len() == 1 && entry.pods[0].starts_with("default/load-"));
    assert_eq!(entry.hourly_change.unwrap().hourly_micros, 2_000_000);
    assert_eq!(entry.fleet.unwrap().bill.unwrap().given_micros, 4_000_000);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_full_ring_loses_its_oldest_page_and_a_damaged_one_is_a_note() {
    let mut pages = Vec::from_iter(
        (40..72).map(|serial| page(serial, 1, if serial == 71 { 256 << 10 } else { 1 })),
    );
    pages[5]["binaryData"]["entries"] = "Cv8=".into();
    let world = grow_once(pages).await;
    let history = world.memory().history().await;
    let ids = Vec::from_iter(history.entries.iter().map(|x| x.operation().id.as_str()));
    assert_eq!((ids.len(), ids[0], ids[29]), (31, "old-41", "old-71"));
    assert!(
        history.notes[0].contains("plimsoll-history-13 is damaged"),
        "{:?}",
        history.notes
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_newer_format_is_left_alone_and_scaling_goes_on() {
    let world = grow_once([page(0, 2, 1)]).await;
    let problems = world.memory().status().await.problems;
    assert!(problems[0].id == "actuator/history" && problems[0].message.contains("newer format"));
    let writes = world.memory().writes();
    assert_eq!(
        writes
            .iter()
            .filter(|x| x.object.name().starts_with("plimsoll-history"))
            .count(),
        1
    );

    let path = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-history-0");
    world
        .stage
        .api
        .send(http::Method::DELETE, &path, None)
        .await
        .unwrap();
    sleep(15 * SECOND).await;
    assert_eq!(world.memory().status().await.problems, []);
    assert!(world.stage.api.get(&path).await.is_ok());
    assert_eq!(world.memory().history().await.entries.len(), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_kept_with_its_pod_whenever_its_leader_is_killed() {
    for tenths in (0..40).step_by(2) {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let nodes = world.add_group(group("a", 2, 1, 3)).await;
        world.run_on(&nodes[0], big_pods("load", 1)).await;
        world.run_on(&nodes[1], small_pod("small")).await;
        world.start(BRISK);
        world
            .until("a removal starts", MINUTE, |view| {
                !view.leftovers().is_empty()
            })
            .await;
        sleep(SECOND * (3 + tenths) / 10).await;
        world.start(BRISK);
        world.expect_sizes(&[("a", 1)], 3 * MINUTE).await;
        sleep(MINUTE).await;
        let entries = world.memory().history().await.entries;
        assert!(
            entries.iter().all(|x| x.ending() != Ending::Unspecified),
            "{entries:#?}"
        );
        assert_eq!(
            entries
                .iter()
                .filter(|x| x.ending() == Ending::Done)
                .count(),
            1,
            "{entries:#?}"
        );
        assert!(
            entries
                .iter()
                .flat_map(|x| &x.pods)
                .any(|pod| pod.contains("small")),
            "{entries:#?}"
        );
    }
}
