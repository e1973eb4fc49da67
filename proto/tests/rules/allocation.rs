use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Allocator, Shortfall, stands_in};
use plimsoll_proto::v1::*;

use crate::amounts;

/// A device for each entry, in the given rack, or in none for 0.
fn node(racks: &[i64]) -> Node {
    let device = |rack: &i64| {
        let value = Some(device_attribute::Value::Number(*rack));
        let attribute = (*rack > 0).then(|| ("rack".into(), DeviceAttribute { value }));
        Device {
            attributes: attribute.into_iter().collect(),
            ..Device::default()
        }
    };
    Node {
        devices: racks.iter().map(device).collect(),
        ..Node::default()
    }
}

/// Each request has a name and a count. Those that start with `admin` only watch their devices.
fn claim(requests: &[(&str, i32)]) -> DeviceClaim {
    let request = |&(name, count): &(&str, i32)| DeviceRequest {
        choices: vec![DeviceChoice {
            name: name.into(),
            count,
            admin_access: name.starts_with("admin"),
            ..DeviceChoice::default()
        }],
    };
    DeviceClaim {
        requests: requests.iter().map(request).collect(),
        ..DeviceClaim::default()
    }
}

fn in_one_rack(mut claim: DeviceClaim, requests: &[&str]) -> DeviceClaim {
    claim.constraints.push(DeviceConstraint {
        distinct: false,
        attribute: "rack".into(),
        requests: requests.iter().map(ToString::to_string).collect(),
    });
    claim
}

fn pod(claims: &[DeviceClaim]) -> Shape {
    Shape {
        claims: claims.to_vec(),
        ..Shape::default()
    }
}

fn fits(claims: &[DeviceClaim], racks: &[i64]) -> bool {
    let (cluster, shape, node) = (Cluster::default(), pod(claims), node(racks));
    Allocator::new(&cluster)
        .find(&shape, (0, &node), &mut 0)
        .is_ok()
}

#[test]
fn a_constraint_binds_the_requests_that_it_names() {
    let two = || claim(&[("x/big", 1), ("y", 1)]);
    for (named, racks, expected) in [
        (&[][..], &[1, 2][..], false),
        (&[], &[1, 2, 2], true),
        (&[], &[0, 0], false),
        (&["x"], &[1, 2], true),
        (&["x"], &[1, 0], true),
        (&["y"], &[1, 2], true),
        (&["y"], &[0, 0], false),
        (&["x", "y"], &[1, 2], false),
        (&["x/big", "y"], &[1, 2], false),
        (&["x/small", "y"], &[1, 2], true),
    ] {
        assert_eq!(
            fits(&[in_one_rack(two(), named)], racks),
            expected,
            "{named:?} {racks:?}"
        );
    }
    let one = in_one_rack(claim(&[("x", 1)]), &[]);
    assert!(
        fits(&[one.clone(), one], &[1, 2]),
        "each claim has its own rack"
    );
}

#[test]
fn only_an_administrator_shares_a_device_and_not_within_a_claim() {
    let (plain, admin) = (claim(&[("x", 1)]), claim(&[("admin", 1)]));
    assert!(!fits(&[plain.clone(), plain.clone()], &[1]));
    assert!(fits(&[plain, admin], &[1]));
    assert!(!fits(&[claim(&[("x", 1), ("admin", 1)])], &[1]));
}

#[test]
fn a_claim_holds_at_most_32_devices_and_may_ask_for_all() {
    assert!(fits(&[claim(&[("x", 16), ("y", 16)])], &[1; 33]));
    assert!(!fits(&[claim(&[("x", 16), ("y", 17)])], &[1; 33]));
    assert!(fits(&[claim(&[("x", 16)]), claim(&[("y", 17)])], &[1; 33]));
    assert!(!fits(&[claim(&[("all", 0), ("y", 1)])], &[1; 2]));
}

#[test]
fn a_hopeless_search_skips_like_devices_and_otherwise_ends_at_its_limit() {
    let steps = |racks: &[i64]| {
        let claims = [claim(&[("x", 10)]), in_one_rack(claim(&[("y", 11)]), &[])];

        let (cluster, shape, node, mut steps) = (Cluster::default(), pod(&claims), node(racks), 0);
        assert!(
            Allocator::new(&cluster)
                .find(&shape, (0, &node), &mut steps)
                .is_err()
        );
        steps
    };
    assert!((40..50_000).contains(&steps(&[&[1; 10][..], &[2; 10], &[3]].concat())));
    assert!((200_000..201_000).contains(&steps(&Vec::from_iter(1..=21))));
}

#[test]
fn requests_for_more_devices_than_there_are_take_no_search() {
    let claims = [claim(&[("x", 10)]), in_one_rack(claim(&[("y", 11)]), &[])];
    let (cluster, shape, mut steps) = (Cluster::default(), pod(&claims), 0);
    let node = node(&Vec::from_iter(1..=20));
    let found = Allocator::new(&cluster).find(&shape, (0, &node), &mut steps);
    assert!(
        matches!(found, Err(Shortfall::Together)) && steps < 100,
        "{steps}"
    );
}

#[test]
fn a_shortfall_tells_what_is_there() {
    let (cluster, node) = (Cluster::default(), node(&[1, 1]));
    let shared = pod(&[DeviceClaim {
        shared_as: "ns/c".into(),
        ..claim(&[("x", 1)])
    }]);
    let (two, mut allocator, mut steps) = (pod(&[claim(&[("x", 2)])]), Allocator::new(&cluster), 0);
    allocator.take(allocator.find(&shared, (0, &node), &mut 0).unwrap());
    let too_few = allocator.find(&two, (0, &node), &mut steps).err();
    assert!(matches!(
        too_few,
        Some(Shortfall::TooFew {
            matching: 2,
            free: 1,
            ..
        })
    ));
    assert_eq!(steps, 2);
    let elsewhere = allocator.find(&shared, (1, &node), &mut 0).err();
    assert!(matches!(elsewhere, Some(Shortfall::Elsewhere(_))));
}

#[test]
fn a_claim_stands_in_for_a_resource_that_no_plugin_offers() {
    let shape = pod(&[DeviceClaim {
        resource: "x/gpu".into(),
        ..DeviceClaim::default()
    }]);
    for (offered, resource, expected) in
        [(0, "x/gpu", true), (1, "x/gpu", false), (0, "cpu", false)]
    {
        let node = Node {
            allocatable: amounts(&[("x/gpu", offered)]),
            ..Node::default()
        };
        assert_eq!(stands_in(&shape, &node, resource), expected);
    }
}
