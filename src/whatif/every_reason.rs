//! Every reason code, produced by the engine and read as `explain` prints it.
//! `cargo test every_reason -- --nocapture` shows the sentences.

use std::collections::BTreeSet;

use plimsoll_actuator::explain::{LatestAnswers, explain};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::ReasonCode::*;
use plimsoll_proto::v1::*;

use crate::show::text::Page;
use crate::whatif::check_engine::fake_cluster::{FakeCluster, MINUTE, START, group_id};

type Change = fn(&mut FakeCluster);

fn app(name: &str) -> Option<LabelSelector> {
    let requirements = vec![is_in("app", name)];
    Some(LabelSelector { requirements })
}

fn is_in(key: &str, value: &str) -> Requirement {
    Requirement {
        key: key.into(),
        operator: Operator::In.into(),
        values: vec![value.into()],
    }
}

/// The pod that was added last, its shape, and the first group and node.
impl FakeCluster {
    fn pod(&mut self) -> &mut Pod {
        self.snapshot.pods.last_mut().unwrap()
    }
    fn shape(&mut self) -> &mut Shape {
        self.snapshot.shapes.last_mut().unwrap()
    }
    fn facts(&mut self) -> &mut DrainFacts {
        self.shape().drain.as_mut().unwrap()
    }
    fn workers(&mut self) -> &mut Group {
        &mut self.snapshot.groups[0]
    }
    fn first(&mut self) -> &mut Node {
        &mut self.snapshot.nodes[0]
    }
    fn down(&mut self) -> &mut ScaleDownPolicy {
        self.policy().scale_down.as_mut().unwrap()
    }
    fn office(&mut self) -> &mut ScalingPolicy {
        let (id, groups) = ("machines/office".into(), vec![group_id("worker-a")]);
        self.snapshot.scaling_policies.push_mut(ScalingPolicy {
            id,
            groups,
            ..ScalingPolicy::default()
        })
    }
    fn sicken(&mut self, group: &str) {
        let nodes = self.snapshot.nodes.iter_mut();
        nodes
            .filter(|node| node.name.starts_with(group))
            .for_each(|node| node.ready = false);
    }
}

/// A full node in a group that may grow, and the pending pod `default/web-0`.
fn pending() -> FakeCluster {
    let mut world = FakeCluster::default();
    world.group("worker-a", 1, 1, 3);
    world
        .first()
        .labels
        .insert("topology.kubernetes.io/zone".into(), "east".into());
    world.pods("db", 3000, &["worker-a-0"]);
    world.pods("web", 2000, &[""]);
    world
}

const OF_A_POD: &[(ReasonCode, Change)] = &[
    (Halted, |w| {
        w.policy().halted = "ClusterAutoscaler/default is invalid".into()
    }),
    (ClusterUnhealthy, |w| {
        w.group("worker-b", 5, 0, 5);
        w.sicken("worker-b");
    }),
    (StoppedEarly, |_| {}),
    (ScalingUp, |_| {}),
    (NodeOnItsWay, |w| w.workers().replicas = 2),
    (FitsExistingNode, |w| _ = w.node("spare")),
    (AwaitingScheduler, |w| w.pod().set_state(PodState::Queued)),
    (Gated, |w| w.pod().set_state(PodState::Gated)),
    (Expendable, |w| w.shape().priority = -100),
    (PodTooYoung, |w| w.shape().scale_up_delay_ms = 5 * MINUTE),
    (Unmodelled, |w| {
        w.shape().unmodelled = "a DRA resource claim".into()
    }),
    (Unplaceable, |w| {
        w.shape().unplaceable = "claim default/data does not exist".into()
    }),
    (NoGroupFits, |w| w.workers().bounds = None),
    (InsufficientResource, |w| {
        w.shape().requests.insert("memory".into(), 24 << 30);
    }),
    (NodeMismatch, |w| {
        _ = w.shape().node_selector.insert("disk".into(), "ssd".into())
    }),
    (UntoleratedTaint, |w| {
        let taint = Taint {
            key: "gpu".into(),
            value: "only".into(),
            effect: TaintEffect::NoSchedule.into(),
        };
        w.first().taints.push(taint.clone());
        w.workers().template.as_mut().unwrap().taints.push(taint);
    }),
    (PortConflict, |w| {
        w.shape().host_ports = vec![HostPort {
            port: 80,
            protocol: "TCP".into(),
            ip: String::new(),
        }];
        let pod = Some(Shape {
            host_ports: w.shape().host_ports.clone(),
            ..Shape::default()
        });
        w.snapshot.daemon_sets.push(DaemonSet {
            id: "default/ingress".into(),
            pod,
        });
    }),
    (PodAffinity, |w| {
        w.shape().anti_affinity.push(PodAffinityTerm {
            selector: app("db"),
            namespaces: vec!["default".into()],
            namespace_selector: None,
            topology_key: "topology.kubernetes.io/zone".into(),
        });
    }),
    (TopologySpread, |w| {
        let topology_key = "rack".into();
        w.shape().spread.push(SpreadConstraint {
            max_skew: 1,
            topology_key,
            selector: app("web"),
            ..Default::default()
        });
    }),
    (VolumeConflict, |w| {
        let labels = vec![is_in("topology.kubernetes.io/zone", "west")];
        let terms = vec![NodeSelectorTerm {
            labels,
            fields: Vec::new(),
        }];
        w.shape().volume_affinity.push(NodeSelector { terms });
    }),
    (GroupAtMax, |w| {
        w.workers().bounds = Some(Bounds { min: 1, max: 1 })
    }),
    (GroupFrozen, |w| w.workers().frozen = "it is paused".into()),
    (GroupBackedOff, |w| {
        w.workers().replicas = 2;
        let machine = w.machine("worker-a", "worker-a-1");
        (machine.failed, machine.broken, machine.created_unix_ms) = (true, true, START - MINUTE);
        machine.error = "the quota is exceeded".into();
    }),
    (GroupUnhealthy, |w| {
        w.snapshot.groups[0].bounds = None;
        w.group("worker-b", 4, 0, 9);
        w.sicken("worker-b");
        (0..9).for_each(|index| w.node(&format!("infra-{index}")).cordoned = true);
    }),
    (NoTemplate, |w| {
        w.workers().bounds = None;
        w.group("worker-b", 0, 0, 3).template = None;
    }),
    (NodeLimit, |w| w.limits().max_nodes = Some(1)),
    (SpotShare, |w| {
        w.workers().spot = true;
        w.office().max_spot_percent = Some(50);
    }),
    (ConsumesRequest, |w| {
        w.shape().request = "default/gang".into()
    }),
    (NoDevices, |w| {
        let choices = vec![DeviceChoice {
            count: 2,
            ..Default::default()
        }];
        let requests = vec![DeviceRequest { choices }];
        w.shape().claims.push(DeviceClaim {
            name: "gpu".into(),
            requests,
            ..Default::default()
        });
    }),
    (ReasonCode::Quota, |w| {
        let (id, limits) = ("team".into(), [("cpu".into(), 6000)].into());
        w.snapshot.quotas.push(plimsoll_proto::v1::Quota {
            id,
            limits,
            ..Default::default()
        });
    }),
    (ResourceLimit, |w| {
        w.limits().cpu_millis = Some(Range {
            min: 0,
            max: Some(6000),
        })
    }),
];

/// `worker-a-0` has one small pod, for which a busy `worker-a-1` has room.
fn idle() -> FakeCluster {
    let mut world = FakeCluster::default();
    world.group("worker-a", 2, 1, 3);
    world.pods("db", 3000, &["worker-a-1"]);
    world.pods("web", 500, &["worker-a-0"]);
    world
}

const OF_A_NODE: &[(ReasonCode, Change)] = &[
    (GroupAtMin, |w| {
        w.workers().bounds = Some(Bounds { min: 2, max: 3 })
    }),
    (GroupCannotShrink, |w| {
        w.workers().cannot_shrink = "it is rolling out".into()
    }),
    (ResourceMinimum, |w| {
        w.limits().cpu_millis = Some(Range {
            min: 8000,
            max: None,
        })
    }),
    (Leaving, |w| w.down().unneeded_time_ms = 0),
    (NotAutoscaled, |w| w.workers().bounds = None),
    (ScaleDownDisabled, |w| w.down().enabled = false),
    (NodeProtected, |w| w.first().scale_down_disabled = true),
    (Reclaimed, |w| w.first().terminating = true),
    (NodeUpdating, |w| w.first().updating = true),
    (NodeStarting, |w| {
        let node = w.first();
        (node.ready, node.created_unix_ms) = (false, START - MINUTE);
        node.ready_changed_unix_ms = node.created_unix_ms;
    }),
    (NodeProblem, |w| {
        w.snapshot.problems.push(Problem {
            id: "Pod/default/odd".into(),
            message: "requests.cpu: \"lots\" is not a quantity".into(),
            node: "worker-a-0".into(),
            namespace: String::new(),
        });
    }),
    (Utilized, |w| _ = w.pods("cache", 2500, &["worker-a-0"])),
    (NoRoomElsewhere, |w| {
        _ = w.pods("cache", 1200, &["worker-a-0"])
    }),
    (RoomReserved, |w| _ = w.pods("job", 3000, &[""])),
    (WaitingUnneeded, |_| {}),
    (OutsideWindow, |w| {
        w.office().never.push(TimeWindow {
            to_minute: 1080,
            ..TimeWindow::default()
        })
    }),
    (Pace, |w| w.office().max_per_hour = Some(0)),
    (PodSurge, |w| {
        let (id, not_now) = (
            "default/web".to_owned(),
            "its Deployment is rolling out".into(),
        );
        w.facts().deployment.clone_from(&id);
        w.snapshot.single_replicas.push(SingleReplica {
            id,
            not_now,
            ..SingleReplica::default()
        });
    }),
    (CoolingDown, |w| w.down().unneeded_time_ms = 0),
    (Parallelism, |w| {
        (w.down().unneeded_time_ms, w.down().max_parallel_removals) = (0, 1);
        w.group("worker-b", 1, 0, 1);
        w.work.operations.push(Operation {
            group: group_id("worker-b"),
            machine: "machines/worker-b-0".into(),
            node: "worker-b-0".into(),
            phase: Phase::Draining.into(),
            ..Operation::default()
        });
    }),
    (NothingCheaper, |w| {
        w.policy().scale_down.get_or_insert_default().consolidate = true;
        w.pods("busy", 3000, &["worker-a-0", "worker-a-1"]);
    }),
    (RivalMachine, |w| {
        w.snapshot.machines[1].set_mark(DeleteMark::Person)
    }),
    (PodNotReplicated, |w| {
        w.facts().set_owner(Owner::Unspecified)
    }),
    (PodControllerMissing, |w| {
        w.facts().set_owner(Owner::Missing)
    }),
    (PodTooFewReplicas, |w| {
        w.facts().too_few_replicas = Some(2);
        w.policy().drain.as_mut().unwrap().min_replica_count = 3;
    }),
    (PodSystem, |w| {
        (w.shape().namespace, w.pod().id) = ("kube-system".into(), "kube-system/dns".into())
    }),
    (PodNotSafeToEvict, |w| {
        w.facts().set_safe_to_evict(SafeToEvict::No)
    }),
    (PodLocalStorage, |w| {
        w.facts().local_volume = "scratch".into()
    }),
    (PodBudget, |w| {
        let (id, namespace) = ("default/web".into(), "default".into());
        w.snapshot.budgets.push(Budget {
            id,
            namespace,
            selector: app("web"),
            ..Budget::default()
        });
    }),
    (LocalVolume, |w| {
        let machine = &mut w.snapshot.machines[0];
        (machine.local_volume, machine.local_claim) = ("disk".into(), "default/data".into());
    }),
    (WorkloadNotReady, |w| {
        w.facts().workload = "Deployment/default/web".into();
        let shape = w.pod().shape;
        let pod = w.snapshot.add_pod("default/web-1", shape, "worker-a-1", 0);
        pod.ready = false;
    }),
    (PodMustComplete, |w| {
        w.facts().set_safe_to_evict(SafeToEvict::OnCompletion)
    }),
];

const OF_A_GROUP: &[(ReasonCode, Change)] = &[
    (GroupBelowMin, |w| {
        w.workers().bounds = Some(Bounds { min: 3, max: 5 })
    }),
    (ZoneDown, |w| {
        w.group("worker-b", 1, 0, 3);
        let templates = w.snapshot.groups.iter_mut().map(|x| {
            (
                x.id.ends_with('a'),
                &mut x.template.get_or_insert_default().labels,
            )
        });
        let nodes = w.snapshot.nodes.iter_mut().map(|x| {
            x.broke_down = x.name.starts_with("worker-a");
            x.ready = !x.broke_down;
            (x.broke_down, &mut x.labels)
        });
        for (is_down, labels) in templates.chain(nodes) {
            labels.insert(
                "topology.kubernetes.io/zone".into(),
                if is_down { "east" } else { "west" }.into(),
            );
        }
    }),
];

/// What a person need not act on, and cannot wait out by the clock.
const NEED_NO_REMEDY: [ReasonCode; 5] = [
    ScalingUp,
    NodeOnItsWay,
    AwaitingScheduler,
    Leaving,
    StoppedEarly,
];

fn explained(
    world: &FakeCluster,
    code: ReasonCode,
    subject: (SubjectKind, &str),
) -> ExplainResponse {
    let cluster = Cluster::from(world.snapshot.clone());
    let scaled_up = Outcome {
        operation: Some(Operation {
            group: group_id("worker-a"),
            from: Some(1),
            to: Some(2),
            ..Operation::default()
        }),
        ending: Ending::Done.into(),
        ended_unix_ms: START - MINUTE,
        ..Outcome::default()
    };
    let mut situation = Situation {
        now_unix_ms: START,
        operations: world.work.operations.clone(),
        outcomes: (code == CoolingDown)
            .then_some(scaled_up)
            .into_iter()
            .collect(),
        ..Situation::default()
    };
    let up = match code {
        StoppedEarly => plimsoll_engine::scale_up_within(&cluster, &situation, 0),
        _ => plimsoll_engine::scale_up(&cluster, &situation),
    };
    situation.memory = up.memory;
    let down = plimsoll_engine::scale_down(&cluster, &situation);
    let word = LatestAnswers {
        reasons: up.reasons.iter().chain(&down.reasons).collect(),
        verdicts: Vec::new(),
    };
    explain(&cluster, &world.work.operations, &word, subject, START).unwrap()
}

/// What is wrong with the page that should tell of `code`.
fn fault(code: ReasonCode, answer: &ExplainResponse, text: &str) -> Option<&'static str> {
    let mut all = answer
        .reasons
        .iter()
        .flat_map(|x| [x].into_iter().chain(&x.details));
    let Some(reason) = all.find(|reason| reason.code() == code) else {
        return Some("it was not given");
    };
    let says_what_next = text.contains("Next: ") || text.contains("Ends by itself: ");
    let faults = [
        (reason.message.split(' ').count() < 3, "it is no sentence"),
        (
            !text.contains(&reason.message) || !text.contains(&reason.remedy),
            "it is not printed",
        ),
        (
            !says_what_next && !NEED_NO_REMEDY.contains(&code),
            "it says nothing of what would change it",
        ),
        (
            reason.until_unix_ms.is_some() && !text.contains(", at 2026-01-01T"),
            "its time is not printed",
        ),
        (
            ["Some(", "{", "  :", "MachineSet/"]
                .iter()
                .any(|x| text.contains(x)),
            "it shows raw data",
        ),
    ];
    faults
        .into_iter()
        .find(|(holds, _)| *holds)
        .map(|(_, fault)| fault)
}

const OF_A_REQUEST: &[(ReasonCode, Change)] = &[
    (RequestFailed, |w| request(w, 100)),
    (OverShare, |w| request(w, 100_000)),
];

fn request(world: &mut FakeCluster, count: i32) {
    let pod = Some(world.shape().clone());
    world.snapshot.requests.push(CapacityRequest {
        id: "default/gang".into(),
        pod_sets: vec![PodSet { pod, count }],
        expires_unix_ms: i64::MAX,
        fails_at_once: true,
        ..Default::default()
    });
}

#[test]
fn every_reason_is_given_and_reads_as_an_answer() {
    let tables: [(fn() -> FakeCluster, _, _); 4] = [
        (
            pending,
            (SubjectKind::Request, "default/gang"),
            OF_A_REQUEST,
        ),
        (pending, (SubjectKind::Pod, "default/web-0"), OF_A_POD),
        (idle, (SubjectKind::Node, "worker-a-0"), OF_A_NODE),
        (idle, (SubjectKind::Group, "worker-a"), OF_A_GROUP),
    ];
    let known = (1..1000).filter_map(|number| ReasonCode::try_from(number).ok());
    let (mut untried, mut faults) = (known.collect::<BTreeSet<_>>(), Vec::new());
    for (base, subject, cases) in tables {
        for (code, change) in cases {
            let (mut world, mut page) = (base(), Page::default());
            change(&mut world);
            let answer = explained(&world, *code, subject);
            crate::ask::explain::write(&mut page, subject.0, &answer);
            let text = page.into_text();
            println!("# {code:?}\n{text}");
            faults.extend(fault(*code, &answer, &text).map(|fault| format!("{code:?}: {fault}")));
            untried.remove(code);
        }
    }
    assert!(
        faults.is_empty() && untried.is_empty(),
        "{faults:#?}; no case for {untried:?}"
    );
}
