//! Placement agrees with the real kube-scheduler, on seeded random clusters.
//!
//! `PLIMSOLL_TEST_CLUSTERS=FIRST..END` chooses the seeds. Each gives about 240 verdicts.

mod clusters;
mod devices;
mod oracle;
mod pods;
mod scores;
mod shares;
mod volumes;

use std::{collections::BTreeMap, ops::Range};

use plimsoll_collector::{Settings, snapshot_of};
use plimsoll_proto::{Cluster, v1::PodState};
use plimsoll_sim::{Kind, Object};
use serde_json::Value;

use oracle::Oracle;

/// The scheduler's words for each refusal. A run that never meets one proves too little.
const REFUSALS: [&str; 18] = [
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient ephemeral-storage",
    "Insufficient example.com/device",
    "Too many pods",
    "were unschedulable",
    "untolerated taint",
    "node affinity/selector",
    "free ports",
    "pod affinity rules",
    "match pod anti-affinity rules",
    "existing pods anti-affinity rules",
    "topology spread constraints",
    "PersistentVolume's node affinity",
    "no available volume zone",
    "available persistent volumes to bind",
    "unbound immediate PersistentVolumeClaims",
    "exceed max volume count",
];

#[derive(Default)]
struct Tally {
    fits: usize,
    misfits: usize,
    /// How many pods met each refusal.
    refusals: BTreeMap<&'static str, usize>,
    disagreements: Vec<String>,
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn a_pod_fits_where_the_scheduler_says_it_does() {
    require_agreement(Oracle::start().await, clusters::draw, &REFUSALS).await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn claims_are_served_where_the_scheduler_says_they_are() {
    // These are on by default from Kubernetes 1.36.
    let oracle = Oracle::start_with("DRAExtendedResource=true,DRAPartitionableDevices=true").await;
    require_agreement(oracle, devices::draw, &devices::REFUSALS).await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn claims_share_devices_where_the_scheduler_says_they_do() {
    let oracle = Oracle::start_with("DRAConsumableCapacity=true").await;
    require_agreement(oracle, shares::draw, &shares::REFUSALS).await;
}

async fn require_agreement(
    mut oracle: Oracle,
    draw: fn(u64) -> Vec<Value>,
    refusals: &[&'static str],
) {
    let mut tally = Tally::default();
    tally
        .refusals
        .extend(refusals.iter().map(|refusal| (*refusal, 0)));
    for seed in seeds() {
        let objects = oracle.judge(&draw(seed)).await;
        compare(seed, &objects, &oracle, &mut tally);
    }
    let verdicts = tally.fits + tally.misfits;
    println!(
        "{verdicts} verdicts, of which {} fit; {:#?}",
        tally.fits, tally.refusals
    );
    let (count, first) = (
        tally.disagreements.len(),
        tally.disagreements.iter().take(12),
    );
    first.for_each(|disagreement| println!("{disagreement}\n"));
    assert_eq!(count, 0, "disagreements in {verdicts} verdicts");
    assert!(
        tally.fits.min(tally.misfits) * 4 >= verdicts,
        "one answer is too rare"
    );
    for (refusal, pods) in tally.refusals {
        assert!(pods > 0, "no pod met {refusal:?}");
    }
}

fn seeds() -> Range<u64> {
    let text = std::env::var("PLIMSOLL_TEST_CLUSTERS").unwrap_or("0..9".into());
    let ends = text
        .split_once("..")
        .and_then(|(first, end)| first.parse().ok().zip(end.parse().ok()));
    let (first, end) = ends.expect("PLIMSOLL_TEST_CLUSTERS is like 0..100");
    first..end
}

fn compare(seed: u64, objects: &[Object], oracle: &Oracle, tally: &mut Tally) {
    let snapshot = snapshot_of(objects.iter().map(Object::to_value), &Settings::default());
    assert_eq!(snapshot.problems, [], "seed {seed}");
    let cluster = Cluster::from(snapshot);
    let of_kind = |kind: Kind| objects.iter().filter(move |object| object.kind() == kind);
    for object in of_kind(Kind::POD).filter(|pod| pod.node_name().is_none()) {
        let id = format!("{}/{}", object.namespace(), object.name());
        let pod = cluster
            .pod(&id)
            .expect("every waiting pod is in the snapshot");
        let state = match object.name().split('-').next() {
            Some("gated") => PodState::Gated,
            Some("nominated") => PodState::Nominated,
            _ => PodState::Unschedulable,
        };
        assert_eq!(pod.state(), state, "seed {seed}: {id}");
        if state != PodState::Unschedulable {
            continue;
        }
        let said = object.condition("PodScheduled").unwrap()["message"]
            .as_str()
            .unwrap();
        for (refusal, pods) in &mut tally.refusals {
            *pods += usize::from(said.contains(refusal));
        }
        for node in of_kind(Kind::NODE).map(Object::name) {
            let (theirs, ours) = (
                oracle.fits(object, node),
                plimsoll_engine::fits(&cluster, &pod.into(), node),
            );
            *if theirs {
                &mut tally.fits
            } else {
                &mut tally.misfits
            } += 1;
            if theirs != ours.is_ok() {
                let spec = &object["spec"];
                let own = of_kind(Kind::DEVICE_CLAIM)
                    .filter(|x| x.name().starts_with(&format!("{}-", object.name())));
                let claims = Value::from_iter(own.map(|claim| claim["spec"].clone()));
                let slices = of_kind(Kind::SLICE).filter(|x| x["spec"]["nodeName"] == node);
                let slices = Value::from_iter(slices.map(|slice| slice["spec"].clone()));
                let disagreement = format!(
                    "seed {seed}: {id} on {node}: we say {ours:?}; the scheduler says {said:?}\n{spec}\n{claims}\n{slices}"
                );
                tally.disagreements.push(disagreement);
            }
        }
    }
}
