//! How long a decision takes. Each benchmark first checks its answer.

use divan::Bencher;
use fastrand::Rng;
use plimsoll_engine::{Model, scale_down};
use plimsoll_lab::contract::{check_down, check_up};
use plimsoll_lab::lab::*;
use plimsoll_lab::shapes::*;
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::*;
use prost::Message;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NODE: Size = (16_000, 64 * GI);
const MI: i64 = 1 << 20;

fn main() {
    divan::Divan::default()
        .sample_count(11)
        .sample_size(1)
        .config_with_args()
        .main();
}

type Decide = fn(&Model, &Situation) -> Decision;

/// Times decoding the full request, indexing it and deciding.
fn from_bytes(bencher: Bencher, lab: &Lab, decide: Decide) {
    let snapshot = Some(lab.snapshot.clone());
    let bytes = Situation {
        snapshot,
        ..lab.situation.clone()
    }
    .encode_to_vec();
    bencher.bench_local(|| {
        let mut situation = Situation::decode(bytes.as_slice()).unwrap();
        let model = Model::from(Cluster::from(situation.snapshot.take().unwrap()));
        // The service keeps the model, so dropping it is not timed.
        (decide(&model, &situation), model)
    });
}

/// Times a scale-up on a snapshot that the engine holds.
fn up(bencher: Bencher, lab: &Lab, check: impl Fn(&Decision)) {
    let model = Model::from(lab.cluster());
    let decision = model.scale_up(&lab.situation);
    check_up(model.cluster(), &lab.situation, &decision);
    check(&decision);
    bencher.bench_local(|| model.scale_up(&lab.situation));
}

/// Times a scale-down on a snapshot that the engine holds.
fn down(bencher: Bencher, lab: &Lab, check: impl Fn(&Decision)) {
    let model = Model::from(lab.cluster());
    let decision = model.scale_down(&lab.situation);
    check_down(model.cluster(), &lab.situation, &decision);
    check(&decision);
    bencher.bench_local(|| model.scale_down(&lab.situation));
}

fn added(decision: &Decision) -> i32 {
    let steps = decision.plan.iter().flat_map(|plan| &plan.resizes);
    steps.map(|step| step.to - step.from).sum()
}

fn assert_every_pod_has_room(decision: &Decision) {
    for reason in decision
        .reasons
        .iter()
        .filter(|x| x.kind() == SubjectKind::Pod)
    {
        let has_room =
            [ReasonCode::ScalingUp, ReasonCode::FitsExistingNode].contains(&reason.code());
        assert!(
            has_room,
            "{} pods: {}",
            reason.subjects.len(),
            reason.message
        );
    }
}

fn stopped_early(decision: &Decision) -> usize {
    let count = |kind| decision.unseen(kind);
    count(SubjectKind::Pod) + count(SubjectKind::Node)
}

fn unlimited(mut lab: Lab) -> Lab {
    lab.up_policy().max_nodes_per_scale_up = i32::MAX;
    let policy = lab.down_policy();
    (policy.max_parallel_removals, policy.max_parallel_drains) = (i32::MAX, i32::MAX);
    policy.unneeded_time_ms = 0;
    lab
}

fn share_of_a_node(percent: i64) -> Shape {
    pod(NODE.0 * percent / 100).asks("memory", NODE.1 * percent / 100)
}

/// Ownerless pods of 2% of a node, and one empty group.
#[divan::bench(args = [10_000, 100_000])]
fn decode_and_grow_for_pods(bencher: Bencher, pods: usize) {
    let mut lab = unlimited(Lab::new().group("a", 0, 0..=10_000, NODE));
    lab.pend(pods, &share_of_a_node(2).owned_by(Owner::Unspecified));
    assert_eq!(added(&lab.clone().up()) as usize, pods / 50);
    from_bytes(bencher, &lab, Model::scale_up);
}

/// Nodes with 40 pods of 1% each, of which three in five can go.
#[divan::bench(args = [400, 4000])]
fn decode_and_shrink_nodes(bencher: Bencher, nodes: usize) {
    let mut lab = unlimited(Lab::new().group("a", nodes as i32, 0..=10_000, NODE));
    let shape = lab.shape(&share_of_a_node(1));
    for index in 0..nodes * 40 {
        lab.add_pod(&format!("a-{}", index / 40), shape);
    }
    assert_eq!(lab.clone().down().removed().len(), nodes * 3 / 5);
    from_bytes(bencher, &lab, Model::scale_down);
}

/// Nodes at 75%, one in ten at 25%, with 28 pods a node in apps of about 100. The groups are
/// labelled with their names, and lie in three zones.
fn cluster(nodes: usize, groups: usize, app: impl Fn(usize, Shape) -> Shape) -> Lab {
    let mut lab = Lab::new();
    for group in 0..groups {
        let (name, size) = (format!("g{group}"), (nodes / groups) as i32);
        lab = lab.group(&name, size, 1..=20_000, NODE);
        lab = lab
            .labelled("pool", &name)
            .labelled(ZONE, ["p", "q", "r"][group % 3]);
    }
    let shape = |index| {
        app(
            index,
            pod(400)
                .asks("memory", 512 * MI)
                .app(&format!("app{index}")),
        )
    };
    let apps: Vec<u64> = (0..nodes * 3 / 10)
        .map(|index| lab.shape(&shape(index)))
        .collect();
    let mut rng = Rng::with_seed(1);
    for (index, node) in lab.snapshot.nodes.clone().iter().enumerate() {
        let first = rng.usize(..apps.len());
        for slot in 0..if index % 10 == 9 { 10 } else { 30 } {
            lab.add_pod(&node.name, apps[(first + slot) % apps.len()]);
        }
    }
    // As in service, the templates have been learned.
    lab.situation.memory = scale_down(&lab.cluster(), &lab.situation).memory;
    unlimited(lab)
}

fn plain(_: usize, shape: Shape) -> Shape {
    shape
}

/// Half of the apps keep their pods apart, by anti-affinity or by spread.
fn half_constrained(index: usize, shape: Shape) -> Shape {
    match index % 6 {
        0 => {
            let app = shape.labels["app"].clone();
            shape.avoids(&app, HOST)
        }
        1 => shape.spreads(HOST),
        2 => shape.spreads(ZONE),
        _ => shape,
    }
}

/// The light nodes' room is taken too, so that pending pods need new nodes.
fn crowded(mut lab: Lab) -> Lab {
    let fillers = [4000, 12_000].map(|cpu| lab.shape(&pod(cpu).app("filler")));
    for (index, node) in lab.snapshot.nodes.clone().iter().enumerate() {
        lab.add_pod(&node.name, fillers[usize::from(index % 10 == 9)]);
    }
    lab
}

#[divan::bench(args = [500, 5000])]
fn up_with_no_pending_pod(bencher: Bencher, nodes: usize) {
    up(bencher, &cluster(nodes, 20, plain), |x| {
        assert_eq!(added(x), 0)
    });
}

#[divan::bench(args = [500, 5000])]
fn up_with_one_pending_pod(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, half_constrained);
    lab.pend(1, &pod(15_000).selects("pool", "g3"));
    up(bencher, &lab, |x| assert_eq!(added(x), 1));
}

/// The pod may run anywhere, and every node is too full for it.
#[divan::bench(args = [500, 5000])]
fn up_with_one_pod_that_fits_no_node(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, plain);
    lab.pend(1, &pod(15_000));
    up(bencher, &lab, |x| assert_eq!(added(x), 1));
}

/// As many distinct pending shapes as nodes, two pods each.
#[divan::bench(args = [500, 5000])]
fn up_with_many_shapes(bencher: Bencher, nodes: usize) {
    let (mut lab, mut rng) = (crowded(cluster(nodes, 20, plain)), Rng::with_seed(2));
    for index in 0..nodes {
        let shape = pod(rng.i64(100..3000)).asks("memory", rng.i64(128..12_000) * MI);
        lab.pend(2, &shape.app(&format!("new{index}")));
    }
    up(bencher, &lab, assert_every_pod_has_room);
}

/// A group for every five nodes. Ten pods select each, and as many again fit any.
#[divan::bench(args = [500, 5000])]
fn up_with_many_groups(bencher: Bencher, nodes: usize) {
    let mut lab = crowded(cluster(nodes, nodes / 5, plain));
    for group in 0..nodes / 5 {
        lab.pend(10, &pod(3200).selects("pool", &format!("g{group}")));
    }
    lab.pend(nodes * 2, &pod(3200));
    up(bencher, &lab, |decision| {
        assert_every_pod_has_room(decision);
        assert_eq!(added(decision) as usize, nodes * 4 / 5);
    });
}

/// Two pending pods for each node, in apps of 100. Half of all apps are constrained.
#[divan::bench(args = [500, 5000])]
fn up_with_constraints(bencher: Bencher, nodes: usize) {
    let mut lab = crowded(cluster(nodes, 20, half_constrained));
    for index in 0..nodes / 50 {
        lab.pend(
            100,
            &half_constrained(index, pod(800).app(&format!("new{index}"))),
        );
    }
    up(bencher, &lab, assert_every_pod_has_room);
}

/// Each pending shape selects nodes in its own way and fits none, which no cache helps with.
#[divan::bench]
fn up_to_the_work_limit(bencher: Bencher) {
    let mut lab = cluster(5000, 20, plain);
    for index in 0..5000 {
        lab.pend(
            1,
            &pod(100).selects_either("pool", "none", &index.to_string()),
        );
    }
    up(bencher, &lab, |x| {
        assert!(added(x) == 0 && stopped_early(x) > 0)
    });
}

/// Every light node can go.
#[divan::bench(args = [500, 5000])]
fn down_with_plain_pods(bencher: Bencher, nodes: usize) {
    down(bencher, &cluster(nodes, 20, plain), |x| {
        assert_eq!(x.removed().len(), nodes / 10)
    });
}

#[divan::bench(args = [500, 5000])]
fn down_with_many_groups(bencher: Bencher, nodes: usize) {
    let lab = cluster(nodes, nodes / 5, plain);
    down(bencher, &lab, |x| assert_eq!(x.removed().len(), nodes / 10));
}

/// Every node is a candidate, and half of all apps are constrained.
#[divan::bench(args = [500, 5000])]
fn down_with_constraints(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, half_constrained);
    lab.down_policy().utilization_threshold = 0.8;
    down(bencher, &lab, |decision| {
        let (removed, unseen) = (decision.removed().len(), stopped_early(decision));
        eprintln!("{nodes} nodes: {removed} go, {unseen} not reached");
        assert!(removed >= nodes / 20);
    });
}

/// Five budgets for each node, all in one namespace. Every node is a candidate.
#[divan::bench(args = [300, 3000])]
fn down_with_many_budgets(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, plain);
    lab.down_policy().utilization_threshold = 0.8;
    let budgets = (0..nodes * 5).map(|index| budget(&format!("app{index}"), 1000));
    lab.snapshot.budgets = budgets.collect();
    down(bencher, &lab, |decision| {
        assert!(decision.removed().len() >= nodes / 10 && stopped_early(decision) == 0);
    });
}

/// A hundred groups at different prices.
#[divan::bench(args = [500, 5000])]
fn down_with_consolidation(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 100, plain);
    let policy = lab.down_policy();
    (policy.consolidate, policy.max_parallel_removals) = (true, 10);
    for (group, cents) in lab.snapshot.groups.iter_mut().zip(100..) {
        group.hourly_price_micros = Some(cents * 10_000);
    }
    down(bencher, &lab, |decision| {
        assert_eq!(
            decision.plan.as_ref().map(|x| x.replacements.len()),
            Some(1)
        );
    });
}

/// Thirty workloads hold the light nodes. It includes the copy that the service makes.
#[divan::bench(args = [500, 5000])]
fn savings(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, half_constrained);
    for (index, node) in lab
        .snapshot
        .nodes
        .clone()
        .iter()
        .enumerate()
        .skip(9)
        .step_by(10)
    {
        let cache = pod(100).of(&format!("Deployment/default/cache{}", index % 300));
        lab.run(&node.name, &cache.facts(|x| x.local_volume = "tmp".into()));
    }
    let model = Model::from(lab.cluster());
    let find = || plimsoll_engine::savings(model.clone(), lab.now());
    let found = find();
    eprintln!(
        "{nodes} nodes: {} rows, {} not tried",
        found.rows.len(),
        found.untried
    );
    assert!(found.rows.len() >= 2);
    bencher.bench_local(find);
}

/// The only part of `savings` for which a decision may have to wait.
#[divan::bench(args = [500, 5000], sample_count = 11)]
fn copy_for_savings(bencher: Bencher, nodes: usize) {
    let model = Model::from(cluster(nodes, 20, half_constrained).cluster());
    bencher.bench_local(|| model.clone());
}

/// Times the delta of one pod that comes or goes, and both decisions. One node in ten is unneeded,
/// and waits for its timer.
fn after_one_pod(bencher: Bencher, mut lab: Lab) {
    lab.down_policy().unneeded_time_ms = 10 * MINUTE;
    let (mut model, mut situation) = (Model::from(lab.cluster()), lab.situation.clone());
    let mut pods = lab
        .snapshot
        .pods
        .iter()
        .step_by(997)
        .flat_map(|pod| [(pod, true), (pod, false)])
        .cycle();
    let mut step = || {
        let (mut delta, (pod, goes)) = (Delta::default(), pods.next().unwrap());
        match goes {
            true => delta
                .removed
                .get_or_insert_default()
                .pods
                .push(pod.id.clone()),
            false => delta.changed.get_or_insert_default().pods.push(pod.clone()),
        }
        model.apply(delta);
        situation.now_unix_ms += 100;
        situation.memory = model.scale_up(&situation).memory;
        let mut decision = model.scale_down(&situation);
        situation.memory = std::mem::take(&mut decision.memory);
        decision
    };
    assert!(step().unneeded_nodes.len() >= lab.snapshot.nodes.len() / 20);
    bencher.bench_local(step);
}

#[divan::bench(args = [500, 5000])]
fn both_after_one_pod(bencher: Bencher, nodes: usize) {
    after_one_pod(bencher, cluster(nodes, 20, plain));
}

/// With constraints, a budget for each app, a policy, a quota, a buffer, surges and consolidation.
#[divan::bench(args = [500, 5000])]
fn both_after_one_pod_with_every_feature(bencher: Bencher, nodes: usize) {
    let mut lab = cluster(nodes, 20, half_constrained);
    lab.down_policy().consolidate = true;
    lab.policy().drain.as_mut().unwrap().surge_single_replicas = true;
    let snapshot = &mut lab.snapshot;
    for (group, cents) in snapshot.groups.iter_mut().zip(100..) {
        group.hourly_price_micros = Some(cents * 10_000);
    }
    snapshot.budgets = (0..nodes * 3 / 10)
        .map(|index| budget(&format!("app{index}"), 1000))
        .collect();
    snapshot.scaling_policies.push(ScalingPolicy {
        id: "ns/all".into(),
        groups: snapshot.groups.iter().map(|x| x.id.clone()).collect(),
        max_per_hour: Some(100),
        ..ScalingPolicy::default()
    });
    snapshot.quotas.push(Quota {
        id: "all".into(),
        limits: [("nodes".into(), 100_000)].into(),
        ..Quota::default()
    });
    snapshot.buffers.push(Buffer {
        id: "ns/spare".into(),
        pod: Some(pod(400).with(|x| x.id = u64::MAX)),
        replicas: 10,
        ..Buffer::default()
    });
    after_one_pod(bencher, lab);
}

/// Nodes of 8 devices, each device with attributes of its own. On four nodes in five, pods hold all.
fn with_devices(nodes: usize) -> Lab {
    let mut lab = Lab::new();
    for group in 0..4 {
        lab = lab.group(&format!("g{group}"), nodes as i32 / 4, 1..=20_000, NODE);
    }
    let holder = lab.shape(&pod(500).with(|x| x.claims.push(claim(1))));
    for index in 0..nodes {
        let name = lab.snapshot.nodes[index].name.clone();
        for slot in 0..8 {
            let text = |text: String| DeviceAttribute {
                value: Some(device_attribute::Value::Text(text)),
            };
            let attributes = [
                ("uuid", format!("{name}-{slot}")),
                ("numa", (slot / 4).to_string()),
                ("model", "h100".into()),
            ];
            let is_held = index % 5 < 4 || slot < 2;
            let device = Device {
                driver: "gpu.example.com".into(),
                attributes: attributes
                    .map(|(key, x)| (format!("gpu.example.com/{key}"), text(x)))
                    .into(),
                matches: vec![1],
                holder: if is_held {
                    lab.add_pod(&name, holder).id.clone()
                } else {
                    String::new()
                },
                ..Device::default()
            };
            lab.snapshot.nodes[index].devices.push(device);
        }
        (lab.snapshot.nodes[index].allocatable).insert("gpu.example.com/devices".into(), 8);
    }
    lab.situation.memory = scale_down(&lab.cluster(), &lab.situation).memory;
    unlimited(lab)
}

/// Four pending claims for each node, from 20 jobs. Each is for 1, 2 or 4 devices of one NUMA node.
#[divan::bench(args = [500, 5000])]
fn up_with_device_claims(bencher: Bencher, nodes: usize) {
    let mut lab = with_devices(nodes);
    for job in 0..20 {
        let mut claim = claim(1 << (job % 3));
        claim.constraints.push(DeviceConstraint {
            distinct: false,
            attribute: "gpu.example.com/numa".into(),
            requests: Vec::new(),
        });
        lab.pend(
            nodes / 5,
            &pod(500)
                .app(&format!("job{job}"))
                .with(|x| x.claims.push(claim)),
        );
    }
    up(bencher, &lab, |decision| {
        assert_every_pod_has_room(decision);
        let (wanted, free) = (45 * nodes / 5, 6 * nodes / 5);
        assert!(added(decision) as usize >= (wanted - free) / 8);
    });
}

/// The pods of the light nodes fill a quarter of those.
#[divan::bench(args = [500, 5000])]
fn down_with_device_claims(bencher: Bencher, nodes: usize) {
    down(bencher, &with_devices(nodes), |x| {
        assert_eq!(x.removed().len(), nodes / 5 * 3 / 4)
    });
}
