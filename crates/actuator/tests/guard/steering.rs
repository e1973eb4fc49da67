//! An engine may have only such nodes emptied as could then be removed.

use plimsoll_actuator::guard::steerable;

use crate::scene::*;

#[test]
fn minimums_protections_and_removals_in_flight_limit_what_is_steered() {
    let mut scene = Scene::new(&[("a", 5, 2, 9), ("fixed", 1, 1, 1)]);
    scene.snapshot.nodes[0].scale_down_disabled = true;
    scene.operations.push(removing("a1"));
    let asked = ["absent", "fixed0", "a0", "a1", "a2", "a2", "a3", "a4"].map(String::from);
    let steered = |scene: &Scene| {
        Vec::from_iter(steerable(
            &scene.snapshot.clone().into(),
            &scene.operations,
            &asked,
            NOW,
        ))
    };
    assert_eq!(steered(&scene), ["a2", "a3"]);
    scene.policy().scale_down.as_mut().unwrap().enabled = false;
    assert!(steered(&scene).is_empty());
}
