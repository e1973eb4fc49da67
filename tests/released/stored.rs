//! Today's build opens, whole, what the release's binary stored.

use std::collections::BTreeSet;

use plimsoll_proto::v1::actuator_service_server::ActuatorService;
use plimsoll_proto::v1::{ApplyRequest, ExplainRequest, Plan, ReasonCode, Removal};
use plimsoll_sim::manifest::{NAMESPACE, Workload};
use plimsoll_sim::{Api, Flavor};
use prost::Message;
use serde_json::Value;
use tonic::Request;

use crate::scene::{Scene, journal_in, recording, records};

#[tokio::test(start_paused = true)]
async fn the_journal_opens_whole() {
    let stored = Scene::cluster().iter().find_map(journal_in).unwrap();
    let scene = Scene::start(Scene::cluster());
    scene.settle().await;

    // A new leader's first write is what it read, under its own term.
    let written = scene.journals.lock().unwrap()[0].clone();
    assert_eq!(written["epoch"], stored["epoch"].as_u64().unwrap() + 1);
    for key in ["version", "paused", "applied"] {
        assert_eq!(written[key], stored[key], "{key}");
    }
    let operations = |journal: &Value| journal["operations"].as_array().unwrap().clone();
    assert_eq!([&stored, &written].map(|x| operations(x).len()), [2, 2]);
    for mut operation in operations(&stored) {
        if operation["phase"] != "PHASE_DRAINING" {
            operation["phase"] = "PHASE_UNSETTLED".into();
        }
        let mut kept = operations(&written).into_iter();
        let kept = kept.find(|kept| kept["id"] == operation["id"]).unwrap();
        for (key, value) in operation.as_object().unwrap() {
            assert_eq!(&kept[key], value, "{key}");
        }
    }
    assert!(scene.actuator.status().paused);

    // The stored hash of a plan still matches that plan.
    let removal = Removal {
        machine: format!("{NAMESPACE}/sampled-003"),
        ..Removal::default()
    };
    let request = ApplyRequest {
        idempotency_key: "sampled".into(),
        plan: Some(Plan {
            removals: vec![removal],
            ..Plan::default()
        }),
    };
    let answer = scene.actuator.apply(Request::new(request)).await;
    assert!(answer.unwrap().into_inner().repeated);
}

#[tokio::test(start_paused = true)]
async fn the_memory_keeps_its_timers_and_its_backoff() {
    let records = records();
    let mut released = Vec::new();
    for call in ["ScaleUp", "ScaleDown"] {
        let last = records.iter().rfind(|record| record.call == call).unwrap();
        let reasons = last.decision.reasons.iter();
        released.extend(reasons.filter(|reason| reason.until_unix_ms.is_some()));
    }
    let codes: BTreeSet<_> = released.iter().map(|reason| reason.code()).collect();
    assert!(
        codes.contains(&ReasonCode::GroupBackedOff) && codes.contains(&ReasonCode::WaitingUnneeded)
    );

    for has_memory in [true, false] {
        let scene = start(has_memory).await;
        for reason in &released {
            let request = ExplainRequest {
                kind: reason.kind,
                subject: reason.subjects[0].clone(),
                ..Default::default()
            };
            let today = scene.actuator.explain(Request::new(request)).await;
            let today = today.unwrap().into_inner().reasons;
            let is_kept = today.iter().any(|today| {
                (today.code, today.until_unix_ms) == (reason.code, reason.until_unix_ms)
            });
            assert_eq!(is_kept, has_memory, "{reason:#?} {today:#?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_memory_keeps_the_sample_of_an_emptied_group() {
    for has_memory in [true, false] {
        let scene = start(has_memory).await;
        let api = Api(scene.server.client("person"));
        let demand = Workload::new("more", 1).cpu("1").pool("sampled");
        api.create(&demand.manifest()).await.unwrap();
        scene.settle().await;
        let path = Flavor::MachineApi.machine_set().path(NAMESPACE, "sampled");
        let group = api.get(&path).await.unwrap();
        assert_eq!(group.replicas(), usize::from(has_memory));
    }
}

/// A run without the memory shows that the memory is what counts.
async fn start(has_memory: bool) -> Scene {
    let mut objects = Scene::cluster();
    objects.retain(|object| has_memory || object["metadata"]["name"] != "plimsoll-memory");
    let scene = Scene::start(objects);
    scene.resume().await;
    scene
}

#[test]
fn the_recording_opens_whole() {
    const FRAME_AND_CALL_BYTES: usize = 13;
    // A record or a field that is passed over would leave bytes unaccounted for.
    let lengths = records().into_iter().map(|record| {
        FRAME_AND_CALL_BYTES
            + record.situation.encode_length_delimited_to_vec().len()
            + record.decision.encode_length_delimited_to_vec().len()
    });
    let header = "plimsoll recording 1\n";
    assert_eq!(header.len() + lengths.sum::<usize>(), recording().len());
}
