//! Volumes that are made on a node's own disks.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

/// Unused nodes have 100Gi, and the one that exists has 5Gi left.
fn nearly_full() -> Lab {
    let mut lab = Lab::new().group("a", 1, 1..=9, S);
    lab.each_node("a", |node| node.storage = [("lvm".into(), 100 * GI)].into());
    lab.node("a-0").storage.insert("lvm".into(), 5 * GI);
    lab.run("a-0", &pod(2500));
    lab
}

fn claiming(gib: i64) -> Shape {
    pod(100).with(|x| x.storage = [("lvm".into(), gib * GI)].into())
}

#[test]
fn a_full_disk_buys_one_node_and_waits_for_its_driver() {
    let mut lab = nearly_full();
    let (small, large) = (lab.pend(1, &claiming(5)), lab.pend(1, &claiming(40)));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=2"]);
    assert_eq!(decision.code(&small), ReasonCode::FitsExistingNode);
    lab.land(&decision);
    lab.join("a-1").storage.clear();
    assert_eq!(lab.up().code(&large), ReasonCode::NodeOnItsWay);
    lab.node("a-1").storage.insert("lvm".into(), 100 * GI);
    assert_eq!(lab.up().code(&large), ReasonCode::FitsExistingNode);
}

#[test]
fn a_claim_that_no_new_disk_holds_is_tried_once() {
    let mut lab = nearly_full();
    let waiting = lab.pend(1, &claiming(500));
    assert_eq!(lab.play(6 * 60), 2, "one node is bought, and removed");
    let message = lab.up().reason(&waiting).message.clone();
    assert!(message.contains("storage class lvm"), "{message}");
}

#[test]
fn a_group_that_the_driver_does_not_serve_is_not_bought() {
    let mut lab = nearly_full().group("snug", 1, 1..=9, (1000, 2 * GI));
    lab.pend(1, &claiming(40));
    assert_eq!(lab.up().resizes(), ["a=2"]);
}
