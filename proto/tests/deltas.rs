//! However deltas are merged or chunked, every reader ends with the same snapshot.

use std::collections::BTreeMap;

use plimsoll_proto::rules::Fleet;
use plimsoll_proto::v1::{Delta, Machine, Node, Pod, Removed, Snapshot};
use plimsoll_proto::{Changes, Cluster};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

fn delta() -> impl Strategy<Value = Delta> {
    ("[a-e]", "[xy]", 1..7, any::<bool>()).prop_map(|(id, place, state, remove)| {
        if remove {
            let removed = Removed {
                pods: vec![id.clone()],
                machines: vec![id],
                ..Default::default()
            };
            return Delta {
                changed: None,
                removed: Some(removed),
            };
        }
        let changed = Snapshot {
            pods: vec![Pod {
                id: id.clone(),
                node: place.clone(),
                state,
                ..Default::default()
            }],
            machines: vec![Machine {
                id,
                group: place,
                ..Default::default()
            }],
            ..Default::default()
        };
        Delta {
            changed: Some(changed),
            removed: None,
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_slow_reader_ends_like_a_prompt_one(
        before in prop::collection::vec(delta(), 0..10),
        missed in prop::collection::vec(delta(), 0..20),
        chunk in 1..4usize,
    ) {
        let mut prompt = Cluster::default();
        before.into_iter().for_each(|delta| prompt.apply(delta));
        let (mut slow, mut changes) = (Cluster::from(prompt.snapshot()), Changes::default());
        for delta in missed {
            changes.note(&delta);
            prompt.apply(delta);
        }
        let mut merged = changes.delta(&prompt);
        while let Some(part) = merged.take_chunk(chunk) {
            slow.apply(part);
        }
        prop_assert_eq!(slow.snapshot(), prompt.snapshot());
        prop_assert!(slow.members("x").eq(prompt.members("x")));
        prop_assert!(prompt.members("x").all(|machine| machine.group == "x"));
        prop_assert!(prompt.pods_on("x").all(|pod| pod.node() == "x" && pod.is_bound()));
    }

    /// The first snapshot may name a pod twice.
    #[test]
    fn the_pod_indexes_agree_with_a_plain_map(
        first in prop::collection::vec(delta(), 0..10),
        later in prop::collection::vec(delta(), 0..30),
    ) {
        let pods: Vec<Pod> = first.into_iter().flat_map(|x| x.changed).flat_map(|x| x.pods).collect();
        let keyed = |pods: &[Pod]| pods.iter().map(|x| (x.id.clone(), x.clone())).collect::<Vec<_>>();
        let mut map = BTreeMap::from_iter(keyed(&pods));
        let mut cluster = Cluster::from(Snapshot { pods, ..Default::default() });
        for delta in [Delta::default()].into_iter().chain(later) {
            map.retain(|id, _| !delta.removed.iter().any(|x| x.pods.contains(id)));
            map.extend(delta.changed.iter().flat_map(|x| keyed(&x.pods)));
            cluster.apply(delta);
            prop_assert!(cluster.unbound_pods().map(Pod::from).eq(map.values().filter(|x| !x.is_bound()).cloned()));
            for node in ["x", "y"] {
                prop_assert!(cluster.pods_on(node).map(Pod::from).eq(map.values().filter(|x| x.is_bound() && x.node == node).cloned()));
            }
            for id in ["a", "b", "c", "d", "e"] {
                prop_assert_eq!(cluster.pod(id).map(Pod::from), map.get(id).cloned());
            }
        }
    }
}

#[test]
fn the_pods_of_many_nodes_read_like_those_of_a_plain_map() {
    let (mut cluster, mut map) = (Cluster::default(), BTreeMap::new());
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        for _ in 0..1000 {
            let (id, mut delta) = (random.u32(..3000).to_string(), Delta::default());
            if random.u8(..4) == 0 {
                map.remove(&id);
                delta.removed.get_or_insert_default().pods.push(id);
            } else {
                let node = random.u32(..600).to_string();
                let pod = (delta.changed.get_or_insert_default()).add_pod(
                    &id,
                    random.u64(..5),
                    &node,
                    round,
                );
                pod.gone_by_unix_ms = random.bool().then_some(1);
                map.insert(id, pod.clone());
            }
            cluster.apply(delta);
        }
        let mut expected = Vec::from_iter(map.values().cloned());
        expected.sort_by(|a, b| a.node.cmp(&b.node));
        assert_eq!(cluster.snapshot().pods, expected);
        let sent = Snapshot::decode(&cluster.encoded_snapshot()[..]).unwrap();
        assert_eq!(sent.pods, expected);
        assert!(
            cluster
                .pods_of(&[3].into())
                .map(Pod::from)
                .eq(expected.iter().filter(|x| x.shape == 3).cloned())
        );
        let live = expected
            .iter()
            .filter(|x| x.shape == 2 && x.gone_by_unix_ms.is_none());
        assert_eq!(
            cluster
                .homes_of(2)
                .map(|(_, x)| x.live as usize)
                .sum::<usize>(),
            live.count()
        );
        assert!(
            map.iter()
                .step_by(7)
                .all(|(id, pod)| cluster.pod(id).map(Pod::from).as_ref() == Some(pod))
        );
    }
}

#[test]
fn a_fleet_that_is_read_after_each_delta_is_like_a_new_one() {
    let read = |cluster: &Cluster| {
        let fleet = Fleet::new(cluster);
        let members = ["x", "y"]
            .map(|group| Vec::from_iter(fleet.members(group).iter().map(|x| (x.machine, x.node))));
        format!("{:?} {:?} {members:?}", fleet.nodes, fleet.facts)
    };
    let (mut cluster, mut random) = (Cluster::default(), fastrand::Rng::with_seed(1));
    for time in 0..1000 {
        let (mut delta, name) = (Delta::default(), random.u8(..3).to_string());
        let changed = delta.changed.get_or_insert_default();
        match random.u8(..10) {
            0 => delta.removed.get_or_insert_default().nodes.push(name),
            1 => delta.removed.get_or_insert_default().machines.push(name),
            2..6 => _ = changed.add_node(&name, Node::of_size(random.i64(1..3), 1), time),
            _ => {
                let machine = changed.add_machine(["x", "y"][random.usize(..2)], &name, time);
                machine.node = random.u8(..2).to_string();
            }
        }
        cluster.apply(delta);
        assert_eq!(read(&cluster), read(&cluster.snapshot().into()));
    }
}
