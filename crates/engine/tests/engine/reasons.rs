//! Each reason that the contract names is given when it should be.

use plimsoll_engine::scale_up_within;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

fn pend(lab: &mut Lab, shape: Shape) -> Decision {
    lab.pend(1, &shape);
    lab.up()
}

fn up(lab: &mut Lab, edit: impl FnOnce(&mut Lab)) -> Decision {
    edit(lab);
    pend(lab, pod(3000))
}

/// Empties `a-1`, and edits the cluster.
fn down(lab: &mut Lab, edit: impl FnOnce(&mut Lab)) -> Decision {
    lab.snapshot.pods.pop();
    edit(lab);
    lab.down_later()
}

/// Leaves one pod on `a-1`, and room for a small one on `a-0`.
fn hosting(lab: &mut Lab, shape: Shape) -> Decision {
    down(lab, |lab| {
        lab.node("a-0").allocatable.insert("cpu".into(), 5000);
        lab.run("a-1", &shape);
    })
}

/// Brings a reason about, on two full nodes of one group.
fn provoke(code: ReasonCode, lab: &mut Lab) -> Decision {
    use ReasonCode::*;
    let bounds = |min, max| Some(Bounds { min, max });
    let small = pod(500);
    match code {
        Unspecified => unreachable!("it is left to other engines"),
        Halted => up(lab, |lab| {
            lab.policy().halted = "maxNodesTotal is negative".into()
        }),
        ClusterUnhealthy => up(lab, |lab| {
            lab.each_node("a", |node| node.ready = false);
            lab.up_policy().from_empty_cluster = false;
        }),
        StoppedEarly => {
            lab.pend(1, &small);
            scale_up_within(&lab.cluster(), &lab.situation, 0)
        }
        OverShare => {
            lab.pend(1, &crate::tenants::costly(0));
            scale_up_within(&lab.cluster(), &lab.situation, 400_000)
        }
        NothingCheaper => {
            lab.down_policy().consolidate = true;
            lab.down_later()
        }
        ScalingUp => up(lab, |_| {}),
        ConsumesRequest => pend(lab, small.with(|x| x.request = "ns/gang".into())),
        NoDevices => pend(lab, small.with(|x| x.claims.push(claim(1)))),
        RequestFailed => {
            lab.snapshot.requests.push(CapacityRequest {
                id: "ns/gang".into(),
                pod_sets: vec![PodSet {
                    pod: Some(pod(3000)),
                    count: 1,
                }],
                expires_unix_ms: i64::MAX,
                fails_at_once: true,
                ..CapacityRequest::default()
            });
            lab.up()
        }
        NodeOnItsWay => up(lab, |lab| lab.spec("a").replicas = 3),
        FitsExistingNode => up(lab, |lab| lab.snapshot.pods.clear()),
        AwaitingScheduler | Gated => {
            lab.run("", &small).set_state(if code == Gated {
                PodState::Gated
            } else {
                PodState::Queued
            });
            lab.up()
        }
        Expendable => pend(lab, small.with(|x| x.priority = -11)),
        PodTooYoung => up(lab, |lab| lab.up_policy().new_pod_delay_ms = MINUTE),
        Unmodelled => pend(
            lab,
            small.with(|x| x.unmodelled = "resource claim gpu".into()),
        ),
        Unplaceable => pend(
            lab,
            small.with(|x| x.unplaceable = "claim data does not exist".into()),
        ),
        NoGroupFits | InsufficientResource => pend(lab, pod(5000)),
        NodeMismatch => pend(
            lab,
            small.with(|x| x.node_affinity = Some(nodes_with(ZONE, "y"))),
        ),
        UntoleratedTaint => up(lab, |lab| {
            lab.declared("a").taints.push(taint("gpu"));
            lab.each_node("a", |node| node.taints.push(taint("gpu")))
        }),
        PortConflict => {
            lab.daemon_set(pod(1).port(80, ""));
            pend(lab, small.port(80, ""))
        }
        PodAffinity => pend(lab, small.avoids("filler", ZONE)),
        TopologySpread => pend(lab, small.spreads("rack")),
        VolumeConflict => pend(
            lab,
            small.with(|x| x.volume_affinity.push(nodes_with(ZONE, "y"))),
        ),
        GroupAtMax => up(lab, |lab| lab.spec("a").bounds = bounds(1, 2)),
        GroupAtMin => down(lab, |lab| lab.spec("a").bounds = bounds(2, 5)),
        GroupFrozen => up(lab, |lab| lab.spec("a").frozen = "it is paused".into()),
        GroupBackedOff => up(lab, |lab| {
            let resize = lab.resize("a", 3);
            lab.end(resize, Ending::Failed);
        }),
        GroupUnhealthy => up(lab, |lab| {
            *lab = lab.clone().group("b", 2, 2..=2, S).full();
            lab.node("a-0").ready = false;
            lab.policy().health.as_mut().unwrap().ok_unready_count = 0;
        }),
        NoTemplate => up(lab, |lab| lab.snapshot.nodes.clear()),
        GroupCannotShrink => down(lab, |lab| {
            lab.spec("a").cannot_shrink = "it is rolling out".into()
        }),
        NodeLimit => up(lab, |lab| lab.limits().max_nodes = Some(2)),
        ResourceLimit => up(lab, |lab| {
            lab.limits().cpu_millis = Some(Range {
                min: 0,
                max: Some(9000),
            })
        }),
        ResourceMinimum => down(lab, |lab| {
            lab.limits().cpu_millis = Some(Range {
                min: 5000,
                max: None,
            })
        }),
        GroupBelowMin => up(lab, |lab| lab.spec("a").bounds = bounds(4, 5)),
        Leaving | Utilized => down(lab, |_| {}),
        NotAutoscaled => down(lab, |lab| lab.spec("a").bounds = None),
        ScaleDownDisabled => down(lab, |lab| lab.down_policy().enabled = false),
        NodeProtected => down(lab, |lab| lab.node("a-1").scale_down_disabled = true),
        NodeUpdating => down(lab, |lab| lab.node("a-1").updating = true),
        NodeStarting => down(lab, |lab| {
            lab.snapshot.nodes.pop();
            lab.join("a-1").ready = false;
        }),
        NodeProblem => down(lab, |lab| {
            let (id, message) = ("Pod/default/odd".into(), "spec is not a map".into());
            lab.snapshot.problems.push(Problem {
                id,
                message,
                node: "a-1".into(),
                namespace: String::new(),
            });
        }),
        NoRoomElsewhere => hosting(lab, pod(1500)),
        RoomReserved => down(lab, |lab| drop(lab.pend(1, &small))),
        WaitingUnneeded => down(lab, |lab| lab.down_policy().unneeded_time_ms = HOUR),
        CoolingDown => down(lab, |lab| {
            lab.down_policy().delay_after_add_ms = HOUR;
            let resize = lab.resize("a", 3);
            lab.end(resize, Ending::Done);
        }),
        Parallelism => down(lab, |lab| lab.down_policy().max_parallel_removals = 0),
        RivalMachine => down(lab, |lab| lab.machine("a-0").broken = true),
        PodNotReplicated => hosting(lab, small.owned_by(Owner::Unspecified)),
        PodControllerMissing => hosting(lab, small.owned_by(Owner::Missing)),
        PodTooFewReplicas => hosting(lab, small.facts(|x| x.too_few_replicas = Some(1))),
        PodSystem => hosting(lab, small.with(|x| x.namespace = "kube-system".into())),
        PodNotSafeToEvict => hosting(lab, small.facts(|x| x.set_safe_to_evict(SafeToEvict::No))),
        PodLocalStorage => hosting(lab, small.facts(|x| x.local_volume = "cache".into())),
        PodBudget => {
            lab.snapshot.budgets.push(budget("web", 0));
            hosting(lab, small)
        }
        Quota => up(lab, |lab| {
            let limits = [("nodes".into(), 2)].into();
            lab.snapshot.quotas.push(plimsoll_proto::v1::Quota {
                limits,
                ..Default::default()
            })
        }),
        OutsideWindow | Pace => {
            lab.snapshot.scaling_policies.push(ScalingPolicy {
                groups: vec!["a".into()],
                invalid: if code == Pace { "" } else { "a slip" }.into(),
                max_per_hour: Some(0),
                ..Default::default()
            });
            hosting(lab, small)
        }
        PodSurge => {
            let (id, not_now) = ("default/web".to_owned(), "its Deployment is paused".into());
            lab.snapshot.single_replicas.push(SingleReplica {
                id: id.clone(),
                not_now,
                ..Default::default()
            });
            hosting(lab, small.facts(|x| x.deployment = id))
        }
        SpotShare => up(lab, |lab| {
            lab.spec("a").spot = true;
            lab.snapshot.scaling_policies.push(ScalingPolicy {
                groups: vec!["a".into()],
                max_spot_percent: Some(50),
                ..Default::default()
            });
        }),
        ZoneDown => down(lab, |lab| {
            *lab = lab.clone().group("b", 1, 0..=2, S).labelled(ZONE, "y");
            lab.each_node("a", |node| (node.ready, node.broke_down) = (false, true));
        }),
        Reclaimed => down(lab, |lab| lab.node("a-1").terminating = true),
        LocalVolume => down(lab, |lab| lab.machine("a-1").local_volume = "disk".into()),
        WorkloadNotReady => {
            lab.workload("Deployment/default/web", 2);
            hosting(lab, small.of("Deployment/default/web"))
        }
        PodMustComplete => hosting(
            lab,
            small.facts(|x| x.set_safe_to_evict(SafeToEvict::OnCompletion)),
        ),
    }
}

#[test]
fn every_code_is_given() {
    for code in (1..1000).filter_map(|number| ReasonCode::try_from(number).ok()) {
        let mut lab = Lab::new()
            .group("a", 2, 1..=5, S)
            .labelled(ZONE, "x")
            .full();
        let reasons = provoke(code, &mut lab).reasons;
        let mut all = reasons
            .iter()
            .flat_map(|x| [x].into_iter().chain(&x.details));
        let found = all.find(|reason| reason.code() == code);
        let reason = found.unwrap_or_else(|| panic!("no {code:?} in {reasons:#?}"));
        println!("{code:?}: {}. {}", reason.message, reason.remedy);
    }
}

#[test]
fn a_pod_hears_from_every_group_with_numbers_and_names() {
    let lab = Lab::new()
        .group("a", 1, 1..=5, (4000, 8 * GI))
        .group("b", 3, 1..=3, S);
    let mut lab = lab.full();
    lab.daemon_set(pod(0).asks("memory", 3 * GI));
    let waiting = lab.pend(1, &pod(100).asks("memory", 6 * GI));
    let decision = lab.up();
    let reason = decision.reason(&waiting);
    assert_eq!(
        reason.message,
        "no group can take the pod: b is at its maximum of 3; \
         the pod needs 6Gi of memory, and a new a node has 5Gi after DaemonSets"
    );
    assert_eq!(reason.remedy, "Raise the maximum of b.");
    assert_eq!(reason.details[1].subjects, ["a"]);
    assert_eq!(reason.details[1].numbers["available_bytes"], 5 * GI);
}

#[test]
fn a_quota_names_each_of_its_limits_that_is_full() {
    let mut lab = Lab::new().group("a", 2, 1..=5, (4000, 8 * GI)).full();
    let limits = [("cpu", 8000), ("memory", 64 * GI), ("nodes", 2)];
    lab.snapshot.quotas.push(Quota {
        id: "team".into(),
        limits: limits.map(|(key, most)| (key.into(), most)).into(),
        ..Quota::default()
    });
    let waiting = lab.pend(1, &pod(3000));
    let decision = lab.up();
    let reason = decision.reason(&waiting);
    let named = limits.map(|(key, _)| reason.message.contains(&format!("the {key} limit")));
    assert_eq!(named, [true, false, true], "{}", reason.message);
    assert_eq!(reason.remedy, "Raise the quota.");
}

#[test]
fn a_daemon_sets_pod_buys_nothing_and_holds_no_node() {
    let mut lab = Lab::new().group("a", 1, 0..=5, S);
    let term = NodeSelectorTerm {
        labels: Vec::new(),
        fields: vec![one_of("metadata.name", &["a-0"])],
    };
    let pinned = pod(100).with(|x| x.node_affinity = Some(NodeSelector { terms: vec![term] }));
    let waiting = lab.pend(1, &pinned.owned_by(Owner::DaemonSet));
    assert_eq!(lab.up().code(&waiting), ReasonCode::Unplaceable);
    assert_eq!(lab.down_later().removed(), ["a-0"]);
}

#[test]
fn a_pod_that_is_not_modelled_is_never_moved() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S).full();
    let decision = hosting(
        &mut lab,
        pod(1).with(|x| x.unmodelled = "resource claim gpu".into()),
    );
    assert_eq!(decision.code("a-1"), ReasonCode::Unmodelled);
}
