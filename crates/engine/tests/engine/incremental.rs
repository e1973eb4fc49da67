//! A model that is kept current by deltas keeps what it has worked out. That must never show.

use fastrand::Rng;
use plimsoll_engine::{Model, scale_down, scale_up};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::properties::for_seeds;
use crate::random;
use crate::shapes::*;

/// A copy of one of the items, after an edit.
fn edited<T: Clone>(rng: &mut Rng, items: &[T], edit: impl FnOnce(&mut T, &mut Rng)) -> Vec<T> {
    let mut item = rng.choice(items).cloned();
    if let Some(item) = &mut item {
        edit(item, rng);
    }
    Vec::from_iter(item)
}

fn change(rng: &mut Rng, now: i64, all: &Snapshot) -> Delta {
    let (mut changed, mut removed) = (Snapshot::default(), Removed::default());
    let node = rng
        .choice(&all.nodes)
        .map_or(String::new(), |x| x.name.clone());
    let shape = rng.choice(&all.shapes).map_or(0, |x| x.id);
    match rng.u8(..16) {
        0 | 1 => changed.pods = edited(rng, &all.pods, |pod, _| pod.move_to(&node)),
        2 => changed.pods = edited(rng, &all.pods, |pod, _| pod.move_to("")),
        3 => changed.pods = edited(rng, &all.pods, |pod, _| pod.shape = shape),
        4 => {
            changed.pods = edited(rng, &all.pods, |pod, _| {
                pod.gone_by_unix_ms = Some(now + MINUTE)
            })
        }
        5 | 6 => _ = changed.add_pod(&format!("default/new-{}", rng.u32(..)), shape, &node, now),
        7 => removed
            .pods
            .extend(rng.choice(&all.pods).map(|x| x.id.clone())),
        8 => {
            changed.shapes = edited(rng, &all.shapes, |shape, rng| {
                shape.requests.insert("cpu".into(), rng.i64(0..4000));
                shape.priority = rng.i32(-20..0);
            })
        }
        9 => removed.shapes.push(shape),
        10 => {
            changed.nodes = edited(rng, &all.nodes, |node, rng| {
                node.allocatable.insert("cpu".into(), rng.i64(1000..16_000));
                node.capacity.clone_from(&node.allocatable);
            })
        }
        11 => removed.nodes.push(node),
        12 => changed.machines = edited(rng, &all.machines, |machine, _| machine.node = node),
        13 => changed.machines = edited(rng, &all.machines, |machine, _| machine.deleting ^= true),
        14 => removed
            .machines
            .extend(rng.choice(&all.machines).map(|x| x.id.clone())),
        _ => {
            let policy = changed.policy.insert(all.policy.clone().unwrap());
            policy.expendable_priority_cutoff = rng.i32(-15..5);
        }
    }
    Delta {
        changed: Some(changed),
        removed: Some(removed),
    }
}

#[test]
fn a_decision_after_any_deltas_equals_the_one_from_scratch() {
    let mut steps = 0;
    for_seeds(150, |rng| {
        let mut lab = if rng.bool() {
            random::troubled(rng)
        } else {
            random::healthy(rng, true)
        };
        lab.down_policy().consolidate = rng.u8(..4) == 0;
        lab.run("a-0", &pod(100));
        let (mut held, mut situation) = (Model::from(lab.cluster()), lab.situation.clone());
        for _ in 0..15 {
            let fresh = Cluster::from(held.cluster().snapshot());
            for is_up in [true, false] {
                let (decision, from_scratch) = match is_up {
                    true => (held.scale_up(&situation), scale_up(&fresh, &situation)),
                    false => (held.scale_down(&situation), scale_down(&fresh, &situation)),
                };
                assert_eq!(decision, from_scratch);
                steps += decision
                    .plan
                    .map_or(0, |x| x.resizes.len() + x.removals.len());
                situation.memory = decision.memory;
            }
            held.apply(change(rng, situation.now_unix_ms, &fresh.snapshot()));
            situation.now_unix_ms += rng.i64(0..3 * MINUTE);
        }
    });
    assert!(steps > 1000, "{steps} steps show too little");
}
