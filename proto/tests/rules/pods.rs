use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Fate, fate, is_expendable, surge_for, unconsumed};
use plimsoll_proto::v1::ReasonCode::{PodMustComplete, PodNotReplicated, PodSurge, PodSystem};
use plimsoll_proto::v1::*;

use crate::{NOW, amounts, one_node};

type Change = fn(&mut Snapshot);

/// Its one pod is the only replica of the Deployment `ns/d`.
fn with_a_pod(owner: Owner, change: Change) -> Cluster {
    let mut snapshot = one_node();
    snapshot.add_pod("ns/p", 0, "a0", NOW);
    let drain = Some(DrainFacts {
        owner: owner.into(),
        deployment: "ns/d".into(),
        ..DrainFacts::default()
    });
    snapshot.shapes.push(Shape {
        namespace: "ns".into(),
        drain,
        ..Shape::default()
    });
    snapshot.single_replicas.push(SingleReplica {
        id: "ns/d".into(),
        ..SingleReplica::default()
    });
    change(&mut snapshot);
    snapshot.into()
}

fn fate_of(owner: Owner, change: Change) -> Result<Fate, ReasonCode> {
    let cluster = with_a_pod(owner, change);
    let pod = cluster.pods_on("a0").next().unwrap();
    fate(&cluster, pod, NOW).map_err(|veto| veto.code())
}

#[test]
fn a_pod_that_needs_no_eviction_keeps_no_node() {
    assert_eq!(fate_of(Owner::Mirror, |_| {}), Ok(Fate::Ignored));
    assert_eq!(fate_of(Owner::DaemonSet, |_| {}), Ok(Fate::DaemonSet));
    let ends: [(Change, _); 3] = [
        (|x| x.pods[0].gone_by_unix_ms = Some(NOW), Ok(Fate::Ignored)),
        (
            |x| x.pods[0].gone_by_unix_ms = Some(NOW + 1),
            Ok(Fate::Leaving),
        ),
        (
            |x| x.pods[0].gone_by_unix_ms = Some(2 * NOW),
            Err(PodMustComplete),
        ),
    ];
    for (end, expected) in ends {
        assert_eq!(fate_of(Owner::Unspecified, end), expected);
    }
}

#[test]
fn a_protection_ends_where_the_pod_or_the_settings_waive_it() {
    let expendable: Change = |x| x.shapes[0].priority = -11;
    let lenient: Change = |x| {
        x.policy_mut()
            .drain
            .as_mut()
            .unwrap()
            .skip_custom_controller_pods = false
    };
    let willing: Change = |x| {
        x.shapes[0]
            .drain
            .as_mut()
            .unwrap()
            .set_safe_to_evict(SafeToEvict::Yes)
    };
    for (owner, waiver) in [
        (Owner::Unspecified, expendable),
        (Owner::Unspecified, willing),
        (Owner::Custom, expendable),
        (Owner::Custom, lenient),
        (Owner::Missing, expendable),
        (Owner::Missing, lenient),
    ] {
        assert_eq!(fate_of(owner, waiver), Ok(Fate::Evicted), "{owner:?}");
    }
    assert_eq!(fate_of(Owner::Unspecified, lenient), Err(PodNotReplicated));
}

#[test]
fn a_system_pod_is_kept_for_an_hour() {
    let cluster = with_a_pod(Owner::Replicated, |x| {
        x.shapes[0].namespace = "kube-system".into()
    });
    let pod = cluster.pods_on("a0").next().unwrap();
    let at = |age: i64| fate(&cluster, pod, NOW + age).map_err(|veto| veto.code());
    assert_eq!(
        [at(3_599_999), at(3_600_000)],
        [Err(PodSystem), Ok(Fate::Evicted)]
    );
}

#[test]
fn a_problem_in_another_namespace_keeps_nothing() {
    let elsewhere: Change = |x| {
        x.problems.push(Problem {
            namespace: "other".into(),
            ..Problem::default()
        })
    };
    assert_eq!(fate_of(Owner::Replicated, elsewhere), Ok(Fate::Evicted));
}

#[test]
fn a_priority_at_the_cutoff_is_not_expendable() {
    let cluster = Cluster::from(one_node());
    let at = |priority| {
        is_expendable(
            &cluster,
            &Shape {
                priority,
                ..Shape::default()
            },
        )
    };
    assert_eq!([at(-11), at(-10)], [true, false]);
}

#[test]
fn only_a_pod_that_serves_is_surged_and_one_at_a_time() {
    let changes: [(Change, bool); 5] = [
        (|_| {}, true),
        (|x| x.nodes[0].ready = false, false),
        (|x| x.pods[0].ready = false, false),
        (|x| x.pods[0].gone_by_unix_ms = Some(NOW), false),
        (|x| x.shapes[0].priority = -11, false),
    ];
    for (change, expected) in changes {
        let cluster = with_a_pod(Owner::Replicated, change);
        let pod = cluster.pods_on("a0").next().unwrap();
        assert_eq!(surge_for(&cluster, pod).is_some(), expected);
    }
    assert_eq!(
        fate_of(Owner::Replicated, |x| x.single_replicas[0].surged = true),
        Err(PodSurge)
    );
}

#[test]
fn a_consumer_takes_from_the_set_that_it_is_like_or_else_from_any() {
    let shape = |cpu: i64| Shape {
        id: cpu as u64,
        requests: amounts(&[("cpu", cpu)]),
        request: "r".into(),
        ..Shape::default()
    };
    for (consumers, left) in [
        (&[2][..], [1, 1]),
        (&[3], [0, 2]),
        (&[1, 1], [0, 1]),
        (&[2, 3, 3, 3], [0, 0]),
    ] {
        let mut snapshot = one_node();
        snapshot.shapes = [1, 2, 3].map(shape).into();
        let set = |count: i32| PodSet {
            pod: Some(shape(count.into())),
            count,
        };
        snapshot.requests.push(CapacityRequest {
            id: "r".into(),
            pod_sets: vec![set(1), set(2)],
            ..CapacityRequest::default()
        });
        for (index, shape) in consumers.iter().enumerate() {
            snapshot.add_pod(&format!("ns/p{index}"), *shape, "a0", 0);
        }
        assert_eq!(unconsumed(&snapshot.into())["r"], left, "{consumers:?}");
    }
}
