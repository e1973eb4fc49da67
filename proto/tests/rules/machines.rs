use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::rules::{
    MachineState, SetFacts, machine_state, machine_veto, rival_veto, shrinking_set,
};
use plimsoll_proto::v1::*;

use crate::{NOW, one_node};

#[test]
fn a_young_node_is_starting_until_it_has_its_accelerator_and_no_startup_taint() {
    let state = |taint: &str, gpus: i64| {
        let mut snapshot = one_node();
        snapshot
            .policy_mut()
            .health
            .as_mut()
            .unwrap()
            .startup_taints = vec!["warming".into()];
        let node = &mut snapshot.nodes[0];
        node.created_unix_ms = NOW;
        node.labels.insert(ACCELERATOR_LABEL.into(), "t4".into());
        node.allocatable.insert("nvidia.com/gpu".into(), gpus);
        node.taints.push(Taint {
            key: taint.into(),
            ..Taint::default()
        });
        machine_state(&snapshot.clone().into(), &snapshot.machines[0], NOW)
    };
    assert_eq!(state("other", 1), MachineState::Ready);
    assert_eq!(state("other", 0), MachineState::Starting);
    assert_eq!(state("warming", 1), MachineState::Starting);
}

#[test]
fn an_update_protects_a_node() {
    let node = Node {
        updating: true,
        ..Node::default()
    };
    let machine = &one_node().machines[0];
    let veto = machine_veto(&one_node().into(), machine, Some(&node), NOW).unwrap_err();
    assert_eq!(veto.code(), ReasonCode::NodeUpdating);
}

#[test]
fn a_rival_is_one_that_could_go_instead_with_pods_at_stake() {
    let api = MachineApi {
        broken_rivals_mark: true,
        booting_rivals_mark: true,
        ..MachineApi::default()
    };
    let machine = |id: &str, state: &str| Machine {
        id: id.into(),
        node: if state == "booting" { "" } else { id }.into(),
        failed: state == "failed",
        broken: matches!(state, "failed" | "broken" | "deleting"),
        deleting: state == "deleting",
        mark: if state == "marked" {
            DeleteMark::Person
        } else {
            DeleteMark::Unspecified
        }
        .into(),
        ..Machine::default()
    };
    for (victim, other, is_rival) in [
        ("ready", "ready", false),
        ("ready", "booting", true),
        ("ready", "failed", true),
        ("ready", "deleting", false),
        ("failed", "booting", false),
        ("failed", "broken", true),
        ("marked", "failed", false),
        ("marked", "broken", true),
    ] {
        let veto = rival_veto(&api, &machine("v", victim), [&machine("o", other)]);
        assert_eq!(veto.is_err(), is_rival, "{victim} beside {other}");
    }
}

#[test]
fn a_decrement_reaches_the_oldest_set_that_has_replicas_and_is_not_current() {
    let shrinking = |replicas: [i32; 3]| {
        let set = |index: usize| SetFacts {
            name: "",
            created_unix_ms: index as i64,
            revision: Some(index as i64),
            replicas: replicas[index],
        };
        shrinking_set(&[0, 1, 2].map(set))
    };
    assert_eq!(
        [[1, 1, 1], [0, 1, 1], [0, 0, 1]].map(shrinking),
        [Some(0), Some(1), None]
    );
}
