//! No plan overfills the journal.

use plimsoll_actuator::guard::MAX_OPERATIONS;
use plimsoll_proto::v1::Refusal::{Busy, Invalid};
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, Scene, replacement};

fn with_room_for(operations: usize) -> Scene {
    let mut scene = Scene::new(&[("a", 4, 0, 9), ("b", 0, 0, 9), ("c", 0, 0, 9)]);
    scene.operations = vec![Operation::default(); MAX_OPERATIONS - operations];
    scene
}

#[test]
fn a_resize_or_a_removal_takes_one_place() {
    let scene = with_room_for(1);
    assert_eq!(scene.resize(&[("b", 0, 1), ("c", 0, 1)]), [ACCEPTED, Busy]);
    assert_eq!(scene.remove(&["a0", "a1"]), [ACCEPTED, Busy]);
}

#[test]
fn a_replacement_takes_one_for_each_part_and_needs_room_for_their_operations() {
    let steps = [
        replacement(&["a0", "a1"], &[("b", 0, 1)]),
        replacement(&["a2", "a3"], &[("c", 0, 1)]),
    ];
    for (room, verdicts) in [
        (5, [Busy, Busy]),
        (6, [ACCEPTED, Busy]),
        (9, [ACCEPTED, Busy]),
        (10, [ACCEPTED, ACCEPTED]),
    ] {
        assert_eq!(with_room_for(room).replace(&steps), verdicts, "{room}");
    }
}

#[test]
fn steps_past_the_limit_are_not_looked_at() {
    let verdicts = Scene::new(&[]).remove(&["nope"; MAX_OPERATIONS + 1]);
    assert_eq!(verdicts[MAX_OPERATIONS - 1..], [Invalid, Busy]);
}
