//! The corners of the scheduler's filters.

use plimsoll_engine::fits;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

/// Nodes `a-0` and `a-1` in zone a, `b-0` in zone b, and `c-0` in none.
fn nodes() -> Lab {
    let lab = Lab::new().group("a", 2, 0..=9, S).labelled(ZONE, "a");
    lab.group("b", 1, 0..=9, S)
        .labelled(ZONE, "b")
        .group("c", 1, 0..=9, S)
}

fn takers_of(lab: &Lab, pod: &Pod) -> String {
    let cluster = lab.cluster();
    let nodes = cluster
        .nodes()
        .keys()
        .filter(|node| fits(&cluster, pod, node).is_ok());
    nodes.cloned().collect::<Vec<_>>().join(" ")
}

/// The nodes that take a new pod of a shape.
fn takers(lab: &Lab, shape: &Shape) -> String {
    let mut lab = lab.clone();
    let pod = lab.run("", shape).clone();
    takers_of(&lab, &pod)
}

const ALL: &str = "a-0 a-1 b-0 c-0";

#[test]
fn only_what_is_requested_must_be_free() {
    let mut lab = nodes();
    lab.run("a-0", &pod(5000));
    lab.node("a-1").allocatable.insert("pods".into(), 0);
    lab.node("b-0").allocatable.insert(GPU.into(), 2);
    lab.run("b-0", &pod(0).asks(GPU, 1));
    assert_eq!(takers(&lab, &pod(0)), "a-0 b-0 c-0");
    assert_eq!(takers(&lab, &pod(4000)), "b-0 c-0");
    assert_eq!(takers(&lab, &pod(1).asks(GPU, 1)), "b-0");
    assert_eq!(takers(&lab, &pod(1).asks(GPU, 2)), "");
}

#[test]
fn a_bound_pod_does_not_compete_with_itself() {
    let mut lab = nodes();
    let bound = lab.run("a-0", &pod(4000).avoids("web", ZONE)).clone();
    assert_eq!(takers_of(&lab, &bound), ALL);
}

#[test]
fn a_node_with_a_pod_of_unknown_shape_takes_nothing() {
    let mut lab = nodes();
    lab.add_pod("a-0", 7);
    assert_eq!(takers(&lab, &pod(1)), "a-1 b-0 c-0");
}

#[test]
fn tolerations_match_by_key_value_and_effect() {
    let mut lab = nodes();
    lab.node("a-0").taints.push(Taint {
        value: "x".into(),
        ..taint("k")
    });
    lab.node("a-1").taints.push(Taint {
        effect: TaintEffect::NoExecute.into(),
        ..taint("k")
    });
    lab.node("b-0").taints.push(Taint {
        effect: TaintEffect::PreferNoSchedule.into(),
        ..taint("k")
    });
    lab.node("c-0").cordoned = true;
    let tolerant =
        |edit: fn(&mut Toleration)| pod(1).tolerates("k").with(|x| edit(&mut x.tolerations[0]));
    assert_eq!(takers(&lab, &pod(1)), "b-0");
    assert_eq!(takers(&lab, &tolerant(|_| {})), "a-0 a-1 b-0");
    assert_eq!(
        takers(&lab, &tolerant(|x| x.value = Some("x".into()))),
        "a-0 b-0"
    );
    assert_eq!(
        takers(&lab, &tolerant(|x| x.set_effect(TaintEffect::NoExecute))),
        "a-1 b-0"
    );
    assert_eq!(takers(&lab, &tolerant(|x| x.key.clear())), ALL);
}

#[test]
fn ports_conflict_where_their_addresses_overlap() {
    let mut lab = nodes();
    lab.run("a-0", &pod(1).port(80, ""));
    lab.run("a-1", &pod(1).port(80, "10.0.0.1"));
    assert_eq!(takers(&lab, &pod(1).port(80, "")), "b-0 c-0");
    assert_eq!(takers(&lab, &pod(1).port(80, "10.0.0.2")), "a-1 b-0 c-0");
    assert_eq!(
        takers(
            &lab,
            &pod(1)
                .port(80, "")
                .with(|x| x.host_ports[0].protocol = "UDP".into())
        ),
        ALL
    );
}

#[test]
fn a_volume_that_is_attached_takes_no_second_slot() {
    let mut lab = nodes();
    lab.each_node("a", |node| node.volume_limits.extend([("ebs".into(), 1)]));
    for (node, volume) in [("a-0", "shared"), ("a-1", "other"), ("", "shared")] {
        let attachment = Attachment {
            driver: "ebs".into(),
            volume: volume.into(),
            ..Attachment::default()
        };
        lab.run(node, &pod(1)).attachments.push(attachment);
    }
    assert_eq!(takers_of(&lab, &lab.snapshot.pods[2]), "a-0 b-0 c-0");
}

#[test]
fn anti_affinity_works_in_both_directions() {
    let mut lab = nodes();
    lab.run("a-0", &pod(1).app("db").avoids("web", ZONE));
    lab.run("c-0", &pod(1).app("db").avoids("web", ZONE));
    assert_eq!(takers(&lab, &pod(1)), "b-0 c-0");
    assert_eq!(takers(&lab, &pod(1).app("x").avoids("db", HOST)), "a-1 b-0");
    assert_eq!(
        takers(&lab, &pod(1).with(|x| x.namespace = "other".into())),
        ALL
    );
}

#[test]
fn namespaces_are_selected_by_their_labels() {
    let mut lab = nodes();
    let labels = [("app".into(), "shop".into())].into();
    lab.snapshot.namespaces.push(Namespace {
        name: "shop".into(),
        labels,
    });
    lab.run("a-0", &pod(1).with(|x| x.namespace = "shop".into()));
    let across = |selector| {
        pod(1)
            .avoids("web", HOST)
            .with(|x| x.anti_affinity[0].namespace_selector = selector)
    };
    assert_eq!(takers(&lab, &across(None)), ALL);
    assert_eq!(takers(&lab, &across(app("other"))), ALL);
    assert_eq!(takers(&lab, &across(app("shop"))), "a-1 b-0 c-0");
}

#[test]
fn only_the_first_pod_of_a_set_may_have_affinity_to_nothing() {
    let mut lab = nodes();
    assert_eq!(takers(&lab, &pod(1).follows("web", ZONE)), "a-0 a-1 b-0");
    assert_eq!(takers(&lab, &pod(1).follows("db", ZONE)), "");
    lab.run("a-0", &pod(1));
    lab.run("a-0", &pod(1).app("db"));
    assert_eq!(takers(&lab, &pod(1).follows("web", ZONE)), "a-0 a-1");
    let both = pod(1).follows("web", ZONE).follows("db", ZONE);
    assert_eq!(takers(&lab, &both), "", "one pod must match every term");
}

#[test]
fn spread_follows_each_of_its_fields() {
    let mut lab = nodes();
    lab.run("a-0", &pod(1));
    lab.run("b-0", &pod(1)).gone_by_unix_ms = Some(i64::MAX);
    lab.node("b-0").taints.push(taint("k"));
    let spread =
        |edit: fn(&mut SpreadConstraint)| pod(1).spreads(ZONE).with(|x| edit(&mut x.spread[0]));
    assert_eq!(
        takers(&lab, &spread(|_| {})),
        "",
        "zone b counts, and its pod does not"
    );
    assert_eq!(takers(&lab, &spread(|x| x.max_skew = 2)), "a-0 a-1");
    assert_eq!(
        takers(&lab, &spread(|x| x.honor_node_taints = true)),
        "a-0 a-1"
    );
    assert_eq!(
        takers(
            &lab,
            &spread(|x| (x.honor_node_taints, x.min_domains) = (true, 2))
        ),
        ""
    );
    assert_eq!(takers(&lab, &spread(|_| {}).selects(ZONE, "a")), "a-0 a-1");
    assert_eq!(
        takers(
            &lab,
            &spread(|x| x.ignore_node_affinity = true).selects(ZONE, "a")
        ),
        ""
    );
    assert_eq!(takers(&lab, &spread(|_| {}).app("uncounted")), "a-0 a-1");
    assert_eq!(
        takers(
            &lab,
            &spread(|x| x.selector = Some(LabelSelector::default()))
        ),
        "a-0 a-1"
    );
}

#[test]
fn a_nominated_pod_yields_only_to_a_higher_priority() {
    let mut lab = nodes();
    lab.run("a-0", &pod(4000)).set_state(PodState::Nominated);
    assert_eq!(takers(&lab, &pod(1)), "a-1 b-0 c-0");
    assert_eq!(takers(&lab, &pod(1).with(|x| x.priority = 1)), ALL);
}
