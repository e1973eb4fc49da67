use plimsoll_proto::keys::{ACCELERATOR_LABEL, INSTANCE_TYPE_LABEL};
use plimsoll_proto::rules::findings;
use plimsoll_proto::v1::*;

use crate::{NOW, amounts, one_node};

/// Each finding must have its code, and these words after its id.
#[track_caller]
fn expect(snapshot: &Snapshot, expected: &[(&str, &str)]) {
    let found = findings(&snapshot.clone().into(), NOW);
    let found = Vec::from_iter(
        found
            .iter()
            .map(|x| (x.code, format!("{}: {}", x.problem.id, x.problem.message))),
    );
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((code, text), (wanted, words)) in found.iter().zip(expected) {
        assert!(code == wanted && text.contains(words), "{code}: {text}");
    }
}

fn scale_up(snapshot: &mut Snapshot) -> &mut ScaleUpPolicy {
    snapshot.policy_mut().scale_up.as_mut().unwrap()
}

#[test]
fn a_gpu_limit_needs_the_label_that_names_the_type() {
    let mut snapshot = one_node();
    let range = Range {
        min: 0,
        max: Some(1),
    };
    snapshot.limits_mut().gpus.insert("t4".into(), range);
    let void = ("void-limit", "nothing has that label");
    expect(&snapshot, &[void]);
    snapshot.nodes[0]
        .allocatable
        .insert("nvidia.com/gpu".into(), 1);
    expect(
        &snapshot,
        &[void, ("unlimited-gpus", "a: its nodes have GPUs")],
    );
    snapshot.nodes[0]
        .labels
        .insert(ACCELERATOR_LABEL.into(), "T4".into());
    expect(&snapshot, &[("void-limit", "its values are T4")]);
}

#[test]
fn a_balancing_label_must_exist_if_groups_are_balanced() {
    let mut snapshot = one_node();
    scale_up(&mut snapshot).balancing_labels = vec!["pool".into()];
    expect(&snapshot, &[]);
    scale_up(&mut snapshot).balance_similar_groups = true;
    expect(&snapshot, &[("void-label", "\"pool\"")]);
}

#[test]
fn each_price_must_match_a_group_and_all_groups_need_one() {
    let mut snapshot = one_node();
    snapshot.policy_mut().prices = amounts(&[("m5", 1)]);
    expect(&snapshot, &[("void-price", "no group states")]);
    let labels = [(INSTANCE_TYPE_LABEL.into(), "c5".into())].into();
    snapshot.add_group("b", 0, 0..=1).template = Some(NodeTemplate {
        labels,
        ..NodeTemplate::default()
    });
    expect(&snapshot, &[("void-price", "the groups have c5")]);
    snapshot.policy_mut().prices = amounts(&[("c5", 1)]);
    expect(&snapshot, &[("missing-price", "a: it has no price")]);
    snapshot.policy_mut().prices.clear();
    expect(&snapshot, &[]);
}

#[test]
fn the_priority_expander_and_its_table_need_each_other() {
    let mut snapshot = one_node();
    scale_up(&mut snapshot).expanders = vec![Expander::Priority.into()];
    expect(&snapshot, &[("missing-priorities", "cluster: ")]);
    snapshot.problems.push(Problem {
        id: "cluster".into(),
        ..Problem::default()
    });
    expect(&snapshot, &[]);
    let patterns = vec!["^a$".into(), "spot".into()];
    scale_up(&mut snapshot).priorities = vec![PriorityRule {
        priority: 1,
        patterns,
    }];
    expect(&snapshot, &[("void-pattern", "\"spot\"")]);
    scale_up(&mut snapshot)
        .expanders
        .insert(0, Expander::Random.into());
    expect(&snapshot, &[("unused-priorities", "after random")]);
}

#[test]
fn a_dead_node_that_is_kept_is_told_with_its_cost_and_the_way_to_let_it_go() {
    let mut snapshot = one_node();
    snapshot.groups[0].hourly_price_micros = Some(384_000);
    snapshot.nodes[0].ready = false;
    expect(&snapshot, &[]);
    let machine = &mut snapshot.machines[0];
    (machine.local_volume, machine.local_claim) = ("disk".into(), "shop/data".into());
    let words = "Node/a0: it is dead and costs 0.384 an hour, but stays, since it is the only home \
                 of volume disk, of claim shop/data. Delete the claim, annotate it plimsoll.io/expendable";
    expect(&snapshot, &[("kept-dead-node", words)]);
    snapshot.nodes[0].ready_changed_unix_ms = NOW;
    expect(&snapshot, &[]);
    snapshot.nodes.clear();
    expect(&snapshot, &[("kept-dead-node", words)]);
}
