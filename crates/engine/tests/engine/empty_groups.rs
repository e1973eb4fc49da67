//! A group without a node, known from its provider's settings and from other groups.

use plimsoll_proto::keys::{INSTANCE_TYPE_LABEL as TYPE, REGION_LABEL, WORKER_LABEL};
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const DISK: &str = "ephemeral-storage";

fn imply(lab: &mut Lab, group: &str, labels: &[(&str, &str)]) {
    let implied = lab.spec(group).implied.get_or_insert_default();
    let labels = labels
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()));
    implied.labels.extend(labels);
}

/// `live` is full and at its maximum in zone 1, and `empty` has the same machines in zone 2.
fn siblings() -> Lab {
    let mut lab = Lab::new().group("live", 1, 1..=1, S);
    lab.each_node("live", |node| {
        let labels = [
            (TYPE, "D4"),
            (REGION_LABEL, "west"),
            (ZONE, "west-1"),
            ("disk.example/zone", "west-1"),
            (WORKER_LABEL, ""),
            ("team", "blue"),
        ];
        node.labels
            .extend(labels.map(|(key, value)| (key.into(), value.into())));
        node.capacity.insert(DISK.into(), 100 * GI);
        node.allocatable
            .extend([("cpu".into(), 3500), (DISK.into(), 80 * GI)]);
    });
    let mut lab = lab.full().group("empty", 0, 0..=9, S);
    imply(&mut lab, "live", &[(TYPE, "D4"), (ZONE, "1")]);
    imply(&mut lab, "empty", &[(TYPE, "D4"), (ZONE, "2")]);
    lab
}

/// `Err` has the remedy.
fn wakes(mut lab: Lab, shape: Shape) -> Result<(), String> {
    let waiting = lab.pend(1, &shape);
    let decision = lab.up();
    if decision.resizes() == ["empty=1"] {
        return Ok(());
    }
    let mut details = decision.reason(&waiting).details.iter();
    Err(details
        .find(|x| x.subjects == ["empty"])
        .unwrap()
        .remedy
        .clone())
}

#[test]
fn it_has_its_place_and_its_platforms_labels() {
    for (key, value) in [
        (ZONE, "west-2"),
        ("failure-domain.beta.kubernetes.io/zone", "west-2"),
        ("disk.example/zone", "west-2"),
        (REGION_LABEL, "west"),
        ("beta.kubernetes.io/instance-type", "D4"),
        (WORKER_LABEL, ""),
    ] {
        assert_eq!(
            wakes(siblings(), pod(100).selects(key, value)),
            Ok(()),
            "{key}"
        );
    }
    let elsewhere = wakes(siblings(), pod(100).selects(ZONE, "west-1")).unwrap_err();
    assert!(!elsewhere.contains("annotation"), "{elsewhere}");
}

#[test]
fn a_label_that_may_be_a_siblings_own_must_be_declared() {
    let remedy = wakes(siblings(), pod(100).selects("team", "blue")).unwrap_err();
    assert!(
        remedy.contains("autoscaler.kubernetes.io/labels"),
        "{remedy}"
    );
}

#[test]
fn it_has_the_size_of_a_sibling_of_its_instance_type() {
    let mut lab = siblings();
    lab.declared("empty").capacity.clear();
    assert_eq!(wakes(lab.clone(), pod(3500)), Ok(()));
    assert!(
        wakes(siblings(), pod(3600)).is_err(),
        "the reserve is known"
    );
    imply(&mut lab, "empty", &[(TYPE, "D8")]);
    assert!(
        wakes(lab, pod(100))
            .unwrap_err()
            .contains("kubernetes.io/cpu")
    );
}

#[test]
fn its_disk_is_the_stated_one_or_else_a_siblings() {
    let scratch = |gib: i64| pod(100).asks(DISK, gib * GI);
    assert_eq!(wakes(siblings(), scratch(80)), Ok(()));
    assert!(
        wakes(siblings(), scratch(81))
            .unwrap_err()
            .contains("/ephemeral-disk")
    );
    let mut lab = siblings();
    lab.spec("empty").implied.as_mut().unwrap().disk_bytes = 500 * GI;
    assert_eq!(wakes(lab.clone(), scratch(400)), Ok(()));
    assert!(wakes(lab, scratch(490)).is_err());
}

#[test]
fn an_implied_taint_keeps_other_pods_from_buying_it() {
    let mut lab = siblings();
    lab.spec("empty").implied.as_mut().unwrap().taints = vec![taint("os")];
    assert!(wakes(lab.clone(), pod(100)).is_err());
    assert_eq!(wakes(lab, pod(100).tolerates("os")), Ok(()));
}

#[test]
fn a_first_node_is_not_waited_for_over_a_label_that_was_only_presumed() {
    let mut lab = siblings();
    let waiting = lab.pend(1, &pod(100));
    let decision = lab.up();
    lab.land(&decision);
    lab.join_all();
    assert_eq!(lab.up().code(&waiting), ReasonCode::FitsExistingNode);
}

#[test]
fn it_is_balanced_with_its_twin_unless_it_declares_otherwise() {
    for (is_apart, groups) in [(false, 2), (true, 1)] {
        let mut lab = siblings();
        lab.spec("live").bounds = Some(Bounds { min: 1, max: 9 });
        lab.declared("live").capacity = resources(S);
        lab.up_policy().balance_similar_groups = true;
        lab.up_policy().balancing_ignored_labels = vec!["disk.example/zone".into()];
        if is_apart {
            lab.declared("empty")
                .labels
                .insert("team".into(), "red".into());
        }
        lab.pend(5, &pod(3000));
        let resizes = lab.up().resizes();
        assert_eq!(resizes.len(), groups, "{resizes:?}");
        assert!(is_apart || resizes == ["empty=3", "live=3"], "{resizes:?}");
    }
}
