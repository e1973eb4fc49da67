//! Draws a small cluster, its workloads and the autoscaler's settings.

use plimsoll_sim::{
    Dice, Flavor, Kind, Shape,
    manifest::{
        self, ARCHITECTURE, DO_NOT_DISRUPT, Group, HONOURS_MARKS, SAFE_TO_EVICT, Workload, ZONE,
    },
};
use serde_json::{Value, json};

use crate::{batch, habits, neighbours::Trouble, rush, upkeep, wishes};

const PRICE: &str = "plimsoll.io/hourly-price";

pub struct World {
    pub flavor: Flavor,
    pub groups: Vec<Group>,
    /// Everything else that exists at the start.
    pub manifests: Vec<Value>,
    /// The workloads that can be scaled.
    pub apps: Vec<(Kind, String)>,
    pub flags: Vec<String>,
    /// Whether cores or memory have one.
    pub has_minimum: bool,
    /// Whether they have a maximum.
    pub has_maximum: bool,
    /// Whether bounds and the ceiling are in OpenShift's resources instead of annotations and flags.
    pub uses_resources: bool,
    pub ceiling: usize,
    /// Whether pods differ in priority, and so preempt.
    pub has_priorities: bool,
    /// Whether no pod is protected or tied to a group, so that many nodes can be emptied.
    is_mobile: bool,
    /// Whether its last group gets demand at an awkward moment.
    pub has_rush: bool,
    pub has_a_greedy_tenant: bool,
    /// Whether nodes are drained, outdated and lost by the zone.
    pub has_upkeep: bool,
    /// Whether every feature is on at once.
    pub has_everything: bool,
    /// Whether only demand changes, and nothing fails. New nodes may then take much longer to start.
    pub is_fair: bool,
    /// By group.
    pub troubles: Vec<Trouble>,
}

impl World {
    pub fn draw(dice: &mut Dice) -> Self {
        let flavor = match dice.count(0..=9) {
            0..=3 => Flavor::MachineApi,
            4 | 5 => Flavor::ClusterApiV1Beta1,
            6 | 7 => Flavor::ClusterApiV1Beta2,
            8 => Flavor::Legacy,
            _ => Flavor::Both,
        };
        let has_everything = dice.aside(10).chance(20);
        let is_fair = dice.aside(11).chance(if has_everything { 50 } else { 5 });
        let consolidates = dice.chance(35) || has_everything;
        let mut groups: Vec<_> = ["a", "b", "c"][..dice
            .pick(&[1, 2, 2, 3])
            .max(2 * usize::from(consolidates || flavor == Flavor::Both))]
            .iter()
            .map(|name| group(dice, flavor, name))
            .collect();
        let has_bargain = consolidates && dice.chance(if is_fair { 70 } else { 35 });
        if is_fair {
            groups.iter_mut().for_each(|x| start_slowly(dice, x));
        }
        if has_bargain {
            offer_a_bargain(&mut groups);
        }
        let has_rush = !has_bargain && dice.chance(20);
        if let Some(last) = groups.last_mut().filter(|_| has_rush) {
            rush::prepare(dice, last);
        }
        let masters = dice.count(0..=1);
        let nodes = masters + groups.iter().map(|group| group.replicas).sum::<usize>();
        let mut world = Self {
            flavor,
            manifests: (0..masters)
                .map(|_| manifest::control_plane_node("master"))
                .collect(),
            apps: Vec::new(),
            flags: flags(dice, consolidates, is_fair),
            has_priorities: dice.chance(25),
            is_mobile: has_bargain || has_rush,
            has_rush,
            has_a_greedy_tenant: dice.aside(8).chance(12) && !is_fair,
            has_upkeep: false,
            has_everything,
            is_fair,
            has_minimum: false,
            has_maximum: false,
            uses_resources: flavor == Flavor::MachineApi && dice.chance(40),
            ceiling: (nodes
                + usize::from(consolidates)
                + 5 * usize::from(has_rush || has_everything && dice.chance(60))
                + dice.count(0..=4))
            .saturating_sub(1)
            .max(2),
            troubles: (groups.iter())
                .map(|_| {
                    if is_fair {
                        Trouble::default()
                    } else {
                        Trouble::draw(dice)
                    }
                })
                .collect(),
            groups,
        };
        upkeep::add(&mut dice.aside(12), &mut world);
        world.set_limits(dice);
        for index in 0..dice.count(2..=4) {
            world.add_app(dice, &format!("app{index}"));
        }
        if dice.chance(15) {
            let mut system = Workload::new("dns", 2).cpu("100m").manifest();
            system["metadata"]["namespace"] = "kube-system".into();
            world.manifests.push(system);
        }
        if dice.chance(30) {
            let agent = Workload::new("agent", 0)
                .kind(Kind::DAEMON_SET)
                .cpu("100m")
                .memory("512Mi");
            world.manifests.push(agent.manifest());
        }
        wishes::add(dice, &mut world);
        habits::add(dice, &mut world);
        batch::add(&mut dice.aside(0), &mut world);

        world
    }

    /// The chance of a feature.
    pub fn odds(&self, percent: u32) -> u32 {
        if self.has_everything { 100 } else { percent }
    }

    /// The chance of a feature that has shares. A greedy tenant needs others to compete with.
    pub fn contested(&self, percent: u32) -> u32 {
        self.odds(percent * if self.has_a_greedy_tenant { 3 } else { 1 })
    }

    pub fn keeps_buffers(&self) -> bool {
        (self.flags.iter()).any(|flag| flag.starts_with("--capacity-buffer"))
    }

    /// The kinds of its machine API that not every cluster has.
    pub fn pool_kinds(&self) -> Vec<Kind> {
        Vec::from_iter(
            self.groups
                .iter()
                .any(|x| x.is_pool)
                .then(|| self.flavor.machine_pool()),
        )
    }

    fn set_limits(&mut self, dice: &mut Dice) {
        if self.uses_resources {
            self.manifests.push(manifest::cluster_autoscaler(
                json!({"resourceLimits": {"maxNodesTotal": self.ceiling}}),
            ));
            for group in &mut self.groups {
                let bounds = group.bounds.take();
                self.manifests.extend(
                    bounds.map(|(min, max)| manifest::machine_autoscaler(&group.name, min, max)),
                );
            }
        } else if dice.chance(85) {
            self.flags
                .push(format!("--max-nodes-total={}", self.ceiling));
        }
        for (name, each) in [("cores", 2), ("memory", 8)] {
            if dice.chance(20) {
                let (min, max) = (each * dice.count(0..=4), each * dice.count(4..=12));
                self.flags.push(format!("--{name}-total={min}:{max}"));
                self.has_minimum |= min > 0;
                self.has_maximum = true;
            }
        }
        if dice.chance(50) {
            let max = dice.count(1..=3);
            self.flags.push(format!("--gpu-total=t4:0:{max}"));
            self.has_maximum = true;
        }
    }

    fn add_app(&mut self, dice: &mut Dice, name: &str) {
        let kind = if dice.chance(20) {
            Kind::STATEFUL_SET
        } else {
            Kind::DEPLOYMENT
        };
        self.manifests
            .push(self.workload(dice, name, kind.clone()).manifest());
        self.apps.push((kind, name.into()));
        if dice.chance(25) {
            let spec = dice.pick(&[
                json!({"minAvailable": 1}),
                json!({"maxUnavailable": 1}),
                json!({"minAvailable": "100%"}),
            ]);
            self.manifests.push(manifest::budget(name, spec));
        }
    }

    pub fn workload(&self, dice: &mut Dice, name: &str, kind: Kind) -> Workload {
        let mut app = Workload::new(name, dice.count(0..=3))
            .cpu("200m")
            .memory(dice.pick(&["1Gi", "1Gi", "3Gi", "6Gi", "6Gi"]));
        if dice.chance(45) && !self.is_mobile {
            app = app.pool(&self.groups[dice.count(0..=self.groups.len() - 1)].name);
        }
        if dice.chance(40) {
            app = app.stop_time(dice.time(0..=8));
        }
        if self.has_priorities {
            app = app.spec(json!({"priority": dice.pick(&[-20, 0, 0, 100])}));
        }
        let own = json!({"matchLabels": {"app": name}});
        app = habits::give(dice, app, &kind);
        let app = match dice.count(0..=19) {
            _ if self.is_mobile => app,
            7 => app.annotation(DO_NOT_DISRUPT, "true"),
            0 | 1 => app.annotation(SAFE_TO_EVICT, "false"),
            2 if kind == Kind::JOB => app.annotation(SAFE_TO_EVICT, "on-completion"),
            3 => app.spec(json!({"volumes": [{"name": "scratch", "emptyDir": {}}]})),
            4 => app.gpus(1),
            5 => app.spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "kubernetes.io/hostname", "labelSelector": own}]}}})),
            6 => app.spec(json!({"topologySpreadConstraints": [
                {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}]})),
            8 if self.has_everything => app.spec(json!({"tolerations": [{"operator": "Exists"}]})),
            9 if self.has_everything => app.spec(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "app0"}}}]}}})),
            _ => app,
        };
        app.kind(kind)
    }
}

fn group(dice: &mut Dice, flavor: Flavor, name: &str) -> Group {
    let mut shape = if dice.chance(25) {
        Shape::new(4, 16)
    } else {
        Shape::default()
    };
    shape = shape.label(ZONE, name).boot(dice.time(1..=12));
    shape.shutdown = dice.time(0..=8);
    if dice.chance(20) {
        shape = shape.reserve(200, 1024);
    }
    if dice.chance(15) {
        shape = shape.gpus(1).label("cluster-api/accelerator", "t4");
        shape.gpu_driver = dice.time(0..=8);
    }
    if dice.chance(15) {
        shape.startup_taint = Some(("network.example/starting".into(), dice.time(1..=8)));
    }
    if dice.chance(15) {
        shape = shape.label(ARCHITECTURE, "arm64");
    }
    shape.reports_health = flavor.is_cluster_api() && dice.chance(50);
    let mut group = Group::new(name, dice.count(0..=4)).shape(shape);
    group.bounds = dice.chance(92).then(|| bounds(dice));
    group.declares_capacity |= dice.chance(60);
    group.bare_set = match flavor {
        Flavor::Both => name == "b" || name == "c" && dice.chance(50),
        _ => dice.chance(25),
    };
    group.is_pool = flavor.is_cluster_api() && dice.chance(20);
    if group.is_pool {
        group = group.annotation(HONOURS_MARKS, &dice.chance(85).to_string());
    }
    group.delete_policy = dice.pick(&[None, None, Some("Oldest"), Some("Newest")]);
    if dice.chance(90) {
        let price = dice.pick(&["0.3", "1", "1", "1.02", "2", "4"]);
        group = group.annotation(PRICE, price);
    }
    if dice.chance(40) {
        group.wide_selector()
    } else {
        group
    }
}

fn start_slowly(dice: &mut Dice, group: &mut Group) {
    let taint = ("network.example/starting".into(), dice.time(20..=40));
    group.shape.startup_taint = dice.chance(70).then_some(taint);
}

/// The second group is empty, cheap and like the first, so that a move has to buy from it.
fn offer_a_bargain(groups: &mut [Group]) {
    let [dear, cheap, ..] = groups else { return };
    *dear = dear.clone().bounds(0, 4).annotation(PRICE, "4");
    *cheap = (cheap.clone().bounds(0, 4).shape(dear.shape.clone())).annotation(PRICE, "0.3");
    (dear.replicas, cheap.replicas) = (dear.replicas.max(1), 0);
    cheap.declares_capacity = true;
}

pub fn bounds(dice: &mut Dice) -> (usize, usize) {
    let min = dice.pick(&[0, 0, 1, 1, 2]);
    (min, (min + dice.count(0..=5)).max(1))
}

/// Short delays, so that a run of a few minutes holds many operations.
fn flags(dice: &mut Dice, consolidates: bool, is_fair: bool) -> Vec<String> {
    let mut flags = vec!["--scale-down-unready-time=15s".into()];
    flags.extend(
        dice.chance(40)
            .then(|| "--max-graceful-termination-sec=10".into()),
    );
    for (flag, seconds) in [
        ("scale-down-unneeded-time", 1..=8),
        ("scale-down-delay-after-add", 0..=8),
        ("scale-down-delay-after-delete", 0..=3),
        ("scale-down-delay-after-failure", 1..=8),
        ("node-delete-delay-after-taint", 1..=5),
        ("max-pod-eviction-time", 5..=15),
        (
            "max-node-provision-time",
            if is_fair { 60..=70 } else { 30..=40 },
        ),
        (
            "max-node-startup-time",
            if is_fair { 50..=60 } else { 15..=25 },
        ),
        ("initial-node-group-backoff-duration", 5..=10),
        ("max-node-group-backoff-duration", 20..=30),
    ] {
        flags.push(format!("--{flag}={}s", dice.count(seconds)));
    }
    for flag in [
        "balance-similar-node-groups",
        "enforce-node-group-min-size",
        "cordon-node-before-terminating",
        "scale-down-delay-type-local",
    ] {
        flags.push(format!("--{flag}={}", dice.chance(50)));
    }
    flags.push(format!("--max-drain-parallelism={}", dice.count(1..=3)));
    flags.push(format!(
        "--max-scale-down-parallelism={}",
        dice.pick(&[1, 2, 10, 10])
    ));
    flags.push(format!(
        "--blocking-system-pod-distruption-timeout={}s",
        dice.pick(&[60, 3600])
    ));
    let (soft_taints, steer) = dice.pick(&[(0, false), (0, true), (10, false), (10, true)]);
    flags.push(format!("--max-bulk-soft-taint-count={soft_taints}"));
    flags.push(format!("--consolidate={consolidates}"));
    flags.push(format!("--steer={steer}"));
    flags.push(format!(
        "--expander={}",
        dice.pick(&["least-waste", "random", "most-pods", "price"])
    ));
    flags
}

impl std::fmt::Display for World {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(out, "{:?} {}", self.flavor, self.flags.join(" "))?;
        (self.groups.iter().zip(&self.troubles))
            .try_for_each(|(group, trouble)| writeln!(out, "{group:?} {trouble:?}"))?;
        self.manifests
            .iter()
            .try_for_each(|manifest| writeln!(out, "{manifest}"))
    }
}
