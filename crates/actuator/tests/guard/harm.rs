//! No engine's plan may take a workload down, fail a Job, or lose data.

use plimsoll_proto::v1::Refusal::Protected;
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, NOW, Scene, removing, replacement};

const JOB: &str = "Job/default/batch";
const WEB: &str = "Deployment/default/web";
const WEEK_MS: i64 = 7 * 86_400_000;

type Change = fn(&mut Scene);

fn facts(scene: &mut Scene) -> &mut DrainFacts {
    scene.snapshot.shapes[0].drain.as_mut().unwrap()
}

/// One workload, with a pod on each of these nodes.
fn running(id: &str, nodes: &[&str]) -> Scene {
    let mut scene = Scene::new(&[("a", 3, 0, 5)]);
    scene
        .policy()
        .scale_down
        .as_mut()
        .unwrap()
        .max_parallel_drains = 3;
    for node in nodes {
        scene.pod(node).drain.as_mut().unwrap().workload = id.into();
    }
    scene.snapshot.workloads.push(Workload {
        id: id.into(),
        replicas: if id == JOB { 0 } else { nodes.len() as i32 },
        ..Workload::default()
    });
    scene
}

fn job(nodes: &[&str], backoff_limit: i32, failures: i32) -> Scene {
    let mut scene = running(JOB, nodes);
    scene.snapshot.workloads[0].retries = Some(Retries {
        backoff_limit,
        failures,
        backoff_limit_per_index: None,
    });
    scene
}

#[test]
fn a_node_with_a_local_volume_goes_only_if_its_machine_has_failed_or_is_marked() {
    let changes: [(Change, _); 5] = [
        (|_| {}, Protected),
        (|x| x.snapshot.nodes[0].ready = false, Protected),
        (|x| drop(x.snapshot.nodes.remove(0)), Protected),
        (|x| x.machine("a0").failed = true, ACCEPTED),
        (|x| x.machine("a0").set_mark(DeleteMark::Person), ACCEPTED),
    ];
    for (index, (change, verdict)) in changes.into_iter().enumerate() {
        let mut scene = Scene::new(&[("a", 2, 0, 5)]);
        scene.policy().drain.as_mut().unwrap().skip_local_storage = false;
        scene.machine("a0").local_volume = "disk".into();
        change(&mut scene);
        assert_eq!(scene.remove(&["a0"]), [verdict], "change {index}");
    }
}

#[test]
fn a_terminating_pod_keeps_a_dead_node_only_if_it_is_protected() {
    let budget = |scene: &mut Scene, current_healthy, always_allow_unhealthy| {
        let budget = scene.budget(0);
        (budget.desired_healthy, budget.current_healthy) = (1, current_healthy);
        budget.always_allow_unhealthy = always_allow_unhealthy;
    };
    type Change<'a> = &'a dyn Fn(&mut Scene);
    let changes: [(Change, _); 8] = [
        (&|_| {}, ACCEPTED),
        (&|x| facts(x).set_safe_to_evict(SafeToEvict::No), Protected),
        (&|x| facts(x).do_not_disrupt = true, Protected),
        (&|x| facts(x).local_volume = "cache".into(), Protected),
        (&|x| facts(x).set_owner(Owner::Missing), ACCEPTED),
        (&|x| budget(x, 0, false), Protected),
        (&|x| budget(x, 0, true), ACCEPTED),
        (&|x| budget(x, 1, false), ACCEPTED),
    ];
    for (index, (change, verdict)) in changes.into_iter().enumerate() {
        for gone_by in [NOW - 1, NOW + WEEK_MS] {
            let mut scene = running(WEB, &["a0"]);
            scene.snapshot.nodes[0].ready = false;
            scene.snapshot.pods[0].gone_by_unix_ms = Some(gone_by);
            change(&mut scene);
            assert_eq!(scene.remove(&["a0"]), [verdict], "change {index}");
        }
    }
}

#[test]
fn karpenters_annotation_outweighs_every_waiver() {
    let waivers: [Change; 3] = [
        |x| facts(x).set_safe_to_evict(SafeToEvict::Yes),
        |x| facts(x).set_owner(Owner::DaemonSet),
        |x| x.snapshot.shapes[0].priority = -11,
    ];
    for waiver in waivers {
        let mut scene = running(WEB, &["a0"]);
        waiver(&mut scene);
        assert_eq!(scene.remove(&["a0"]), [ACCEPTED]);
        facts(&mut scene).do_not_disrupt = true;
        assert_eq!(scene.remove(&["a0"]), [Protected]);
    }
}

#[test]
fn a_job_is_never_evicted_more_often_than_it_survives() {
    assert_eq!(job(&["a0"], 0, 0).remove(&["a0"]), [Protected]);
    assert_eq!(job(&["a0"], 6, 6).remove(&["a0"]), [Protected]);
    assert_eq!(job(&["a0"], 6, 5).remove(&["a0"]), [ACCEPTED]);
    assert_eq!(job(&["a0", "a0"], 1, 0).remove(&["a0"]), [Protected]);

    let mut apart = job(&["a0", "a1"], 1, 0);
    assert_eq!(apart.remove(&["a0", "a1"]), [ACCEPTED, Protected]);
    let both = replacement(&["a0", "a1"], &[]);
    assert_eq!(apart.replace(&[both]), [Protected]);
    apart.operations.push(removing("a0"));
    assert_eq!(apart.remove(&["a1"]), [Protected]);

    let mut willing = job(&["a0"], 0, 0);
    facts(&mut willing).set_safe_to_evict(SafeToEvict::Yes);
    assert_eq!(willing.remove(&["a0"]), [ACCEPTED]);

    for (index_failures, verdict) in [(1, ACCEPTED), (2, Protected)] {
        let mut indexed = job(&["a0"], i32::MAX, 9);
        let retries = indexed.snapshot.workloads[0].retries.as_mut().unwrap();
        retries.backoff_limit_per_index = Some(2);
        facts(&mut indexed).index_failures = index_failures;
        assert_eq!(indexed.remove(&["a0"]), [verdict]);
    }
}

#[test]
fn no_drain_starts_while_a_quarter_of_a_workload_is_out_of_service() {
    for (replicas, unready, verdict) in [
        (2, 0, ACCEPTED),
        (2, 1, Protected),
        (7, 1, Protected),
        (8, 1, ACCEPTED),
        (8, 2, Protected),
    ] {
        let mut scene = running(WEB, &[vec!["a0"], vec!["a1"; replicas - 1]].concat());
        for pod in &mut scene.snapshot.pods[1..=unready] {
            pod.ready = false;
        }
        assert_eq!(scene.remove(&["a0"]), [verdict], "{unready} of {replicas}");
        let step = replacement(&["a0"], &[]);
        assert_eq!(scene.replace(&[step]), [verdict], "{unready} of {replicas}");
        // A controller of an unknown kind is held to the same.
        scene.snapshot.workloads.clear();
        assert_eq!(scene.remove(&["a0"]), [verdict], "{unready} of {replicas}");
    }
}

#[test]
fn a_pod_goes_from_a_short_workload_if_it_serves_nobody_or_a_budget_allows_it() {
    let exemptions: [Change; 4] = [
        |x| x.snapshot.pods[0].ready = false,
        |x| x.snapshot.nodes[0].ready = false,
        |x| x.snapshot.shapes[0].priority = -11,
        |x| _ = x.budget(1),
    ];
    for exempt in exemptions {
        let mut scene = running(WEB, &["a0", "a1"]);
        scene.snapshot.pods[1].ready = false;
        exempt(&mut scene);
        assert_eq!(scene.remove(&["a0"]), [ACCEPTED]);
    }
}

#[test]
fn a_pod_with_a_long_grace_holds_up_no_other_drain() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene.pod("a0");
    scene.pod("a1");
    scene.operations.push(removing("a0"));
    assert_eq!(scene.remove(&["a1"]), [Refusal::Busy]);
    scene.snapshot.pods[0].gone_by_unix_ms = Some(NOW + WEEK_MS);
    assert_eq!(scene.remove(&["a1"]), [ACCEPTED]);
}

#[test]
fn replicas_that_can_only_move_together_stay_unless_a_budget_allows_that() {
    let ties: [fn(&mut Pod, &mut Shape); 3] = [
        |pod, _| {
            pod.attachments
                .push_mut(Attachment::default())
                .one_node_only = true
        },
        |_, shape| shape.claims.push_mut(DeviceClaim::default()).shared_as = "default/gpu".into(),
        |_, shape| {
            let term = shape.affinity.push_mut(PodAffinityTerm::default());
            term.topology_key = "kubernetes.io/hostname".into();
            term.selector = Some(LabelSelector::default());
        },
    ];
    for tie in ties {
        let mut scene = running(WEB, &["a0", "a0"]);
        let Snapshot { pods, shapes, .. } = &mut scene.snapshot;
        pods.iter_mut().zip(shapes).for_each(|(x, y)| tie(x, y));
        assert_eq!(scene.remove(&["a0"]), [Protected]);
        scene.budget(2);
        assert_eq!(scene.remove(&["a0"]), [ACCEPTED]);
    }
}
