//! Nine priced groups and about 200 pods through a peak, a night, a ramp and a shift, and the bill
//! at which each phase comes to rest.

use std::cmp::Reverse;

use fastrand::Rng;
use plimsoll_engine::World;
use plimsoll_proto::Cluster;
use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_proto::rules::{check_room, pods_to_move};
use plimsoll_proto::v1::*;

use super::lab::*;
use super::shapes::*;

pub const AGENT: Size = (300, GI / 2);

#[derive(Clone, Copy, Default)]
pub struct Phase {
    pub bill: i64,
    /// The bill if pods could be cut.
    pub floor: i64,
    pub evictions: usize,
    pub given_up: usize,
}

/// Each group's name, size and hourly price in millionths.
pub fn offers() -> Vec<(String, Size, i64)> {
    let families = [("c", 2), ("m", 4), ("r", 8)].into_iter();
    let sizes =
        families.flat_map(|(name, ratio)| [4, 8, 16].map(|cores| (name, cores, cores * ratio)));
    sizes
        .map(|(name, cores, gib)| {
            (
                format!("{name}{cores}"),
                (1000 * cores, gib * GI),
                32_000 * cores + 4000 * gib,
            )
        })
        .collect()
}

/// The hourly price of the cheapest nodes that hold these totals. Two nodes cost as much as one of twice the size, and hold less.
pub fn floor(need: Size, offers: &[(String, Size, i64)]) -> i64 {
    let Some(((_, size, price), others)) = offers.split_first() else {
        return if need.0 <= 0 && need.1 <= 0 {
            0
        } else {
            i64::MAX / 2
        };
    };
    let room = (size.0 - AGENT.0, size.1 - AGENT.1);
    let most = if size.0 < 16_000 {
        1
    } else {
        1 + (need.0 / room.0).max(need.1 / room.1).max(0)
    };
    (0..=most)
        .map(|n| n * price + floor((need.0 - n * room.0, need.1 - n * room.1), others))
        .min()
        .unwrap()
}

struct Play {
    lab: Lab,
    rng: Rng,
    agent: u64,
    phase: Phase,
}

pub fn play(seed: u64, policy: impl Fn(&mut Lab)) -> [Phase; 4] {
    let (mut lab, mut rng) = (Lab::new(), Rng::with_seed(seed));
    for (name, size, price) in offers() {
        lab = lab.group(&name, 0, 0..=100, size);
        lab.spec(&name).hourly_price_micros = Some(price);
    }
    policy(&mut lab);
    lab.down_policy().max_parallel_drains = 5;
    let agent = pod(AGENT.0).asks("memory", AGENT.1);
    lab.daemon_set(agent.clone());
    let agent = lab.shape(&agent.owned_by(Owner::DaemonSet));
    let mut apps = Vec::new();
    for index in 0..14 {
        let cpu = [250, 500, 500, 750, 1000, 1500, 2000, 3000][rng.u32(..8) as usize];
        let ratio = [1, 1, 2, 4, 6, 10][rng.u32(..6) as usize];
        let size = (cpu, cpu * ratio * GI / 1000);
        let shape = lab.shape(&pod(cpu).asks("memory", size.1).app(&format!("app{index}")));
        let peak = rng.i64(4..=22);
        let night = 2.max((peak as f64 * (0.15 + 0.35 * rng.f64())).round() as i64);
        apps.push((
            shape,
            size,
            peak,
            night,
            if ratio > 2 { 2.max(peak / 5) } else { peak },
        ));
    }
    let mut play = Play {
        lab,
        rng,
        agent,
        phase: Phase::default(),
    };
    std::array::from_fn(|phase| {
        let mut need = (0, 0);
        for step in if phase == 2 { 1..=8 } else { 8..=8 } {
            need = (0, 0);
            for &(shape, size, peak, night, shift) in &apps {
                let replicas = [peak, night, night + (peak - night) * step / 8, shift][phase];
                play.scale(shape, replicas as usize);
                need = (need.0 + size.0 * replicas, need.1 + size.1 * replicas);
            }
            play.serve();
        }
        play.rest();
        let groups = play.lab.snapshot.groups.iter();
        Phase {
            bill: groups
                .map(|x| x.hourly_price_micros() * i64::from(x.replicas))
                .sum(),
            floor: floor(need, &offers()),
            ..std::mem::take(&mut play.phase)
        }
    })
}

impl Play {
    /// A ReplicaSet deletes pods where it has the most.
    fn scale(&mut self, shape: u64, replicas: usize) {
        loop {
            let pods = &mut self.lab.snapshot.pods;
            let own = Vec::from_iter((0..pods.len()).filter(|x| pods[*x].shape == shape));
            if own.len() <= replicas {
                return (own.len()..replicas).for_each(|_| _ = self.lab.add_pod("", shape));
            }
            let kin = |x: usize| {
                own.iter()
                    .filter(|y| pods[**y].node == pods[x].node)
                    .count()
            };
            let mut ranked = own.clone();
            ranked.sort_by_cached_key(|x| (kin(*x), pods[*x].created_unix_ms, self.rng.u32(..)));
            let mut doomed = ranked.split_off(replicas);
            doomed.sort_unstable();
            doomed.into_iter().rev().for_each(|x| drop(pods.remove(x)));
        }
    }

    fn schedule(&mut self) -> bool {
        let nodes = self.lab.snapshot.nodes.clone();
        World::schedule_by(&mut self.lab.snapshot, |cluster, pod| {
            rank(cluster, pod, &nodes, &mut self.rng)
        })
    }

    /// Nodes come in any order, and each takes what it can before the next is there.
    fn boot(&mut self) {
        let booting = self
            .lab
            .snapshot
            .machines
            .iter()
            .filter(|x| x.node.is_empty());
        let mut booting = Vec::from_iter(booting.map(|x| x.id.clone()));
        self.rng.shuffle(&mut booting);
        for machine in booting {
            self.lab.join(&machine);
            self.lab.add_pod(&machine, self.agent);
            self.schedule();
        }
    }

    fn serve(&mut self) {
        while !self.schedule() {
            let decision = self.lab.up();
            assert!(!decision.resizes().is_empty(), "pods wait for ever");
            self.lab.land(&decision);
            self.lab.wait(SECOND);
            self.boot();
        }
    }

    fn rest(&mut self) {
        let (mut quiet, deadline) = (0, self.lab.now() + 20 * HOUR);
        while quiet < 5 {
            assert!(
                self.lab.now() < deadline,
                "the cluster does not come to rest"
            );
            let decision = self.lab.down();
            let plan = decision.plan.clone().unwrap();
            quiet = if plan == Plan::default() {
                quiet + 1
            } else {
                0
            };
            for node in &mut self.lab.snapshot.nodes {
                node.taints.clear();
                node.taints
                    .extend(decision.unneeded_nodes.contains(&node.name).then(|| Taint {
                        key: CANDIDATE_TAINT.into(),
                        value: String::new(),
                        effect: TaintEffect::PreferNoSchedule.into(),
                    }));
            }
            for step in &plan.removals {
                // The engine learns from the drains that it sees in flight.
                let id = format!("{} {}", step.machine, self.lab.now());
                let operation = Operation {
                    id,
                    cause: step.cause,
                    started_unix_ms: self.lab.now(),
                    ..self.lab.removal(&step.machine)
                };
                self.lab.situation.operations = vec![operation];
                self.lab.up();
                self.lab.situation.operations.clear();
                self.remove(&step.machine);
            }
            plan.replacements.iter().for_each(|x| self.replace(x));
            self.serve();
            self.lab.wait(10 * MINUTE);
        }
    }

    fn remove(&mut self, machine: &str) {
        let pods = &mut self.lab.snapshot.pods;
        pods.retain(|pod| pod.node != machine || pod.shape != self.agent);
        self.phase.evictions += pods.iter().filter(|pod| pod.node == machine).count();
        let operation = self.lab.removal(machine);
        self.lab.carry_out(operation);
    }

    fn replace(&mut self, step: &Replacement) {
        let mut status =
            ReplacementStatus::new(String::new(), step, &self.lab.cluster(), self.lab.now());
        for purchase in &step.purchases {
            let operation = self.lab.resize(&purchase.group, purchase.to);
            self.lab.carry_out(operation);
        }
        self.boot();
        let old = Vec::from_iter(step.machines.iter().map(String::as_str));
        loop {
            let cluster = self.lab.cluster();
            let pods = pods_to_move(&cluster, &old, self.lab.now()).unwrap();
            let Some((next, _)) = pods.first() else {
                return old.iter().for_each(|machine| self.remove(machine));
            };
            if let Err(veto) = check_room(&cluster, &old, &pods) {
                (status.message, status.ended_unix_ms) = (veto.message, Some(self.lab.now()));
                status.set_obstacle(Obstacle::NoRoom);
                status.set_stage(ReplacementStage::GivenUp);
                self.phase.given_up += 1;
                return self.lab.situation.replacements.push(status);
            }
            let snapshot = &mut self.lab.snapshot;
            let pod = snapshot.pods.iter_mut().find(|x| x.id == next.id).unwrap();
            let open = (snapshot.nodes.iter()).filter(|x| !step.machines.contains(&x.name));
            pod.move_to(&rank(&cluster, pod, open, &mut self.rng)[0]);
            self.phase.evictions += 1;
        }
    }
}

/// The nodes that have room for the pod, in kube-scheduler's order, with its ties broken at random.
/// The scores are worked out here, and not by the forecast that the engine plans with.
fn rank<'a>(
    cluster: &Cluster,
    pod: &Pod,
    nodes: impl IntoIterator<Item = &'a Node>,
    rng: &mut Rng,
) -> Vec<String> {
    let options = Vec::from_iter(nodes.into_iter().filter_map(|node| {
        let shapes = || cluster.pods_on(&node.name).map(|x| x.shape);
        let [cpu, memory] = ["cpu", "memory"].map(|name| {
            let asks = |shape| cluster.shape(shape).unwrap().requests[name];
            (shapes().map(asks).sum::<i64>() + asks(pod.shape)) as f64
                / node.allocatable[name] as f64
        });
        let free = ((100.0 * (1.0 - cpu)) as i64 + (100.0 * (1.0 - memory)) as i64) / 2;
        let balance = (100.0 * (1.0 - (cpu - memory).abs() / 2.0)) as i64;
        let score = free + balance + 300 * i64::from(!node.has_taint(CANDIDATE_TAINT));
        let siblings = shapes().filter(|shape| *shape == pod.shape).count();
        (cpu <= 1.0 && memory <= 1.0).then_some((node, score, siblings))
    }));
    // The default spread of replicas over hosts: podtopologyspread/scoring.go.
    let weight = (options.len() as f64 + 2.0).ln();
    let crowding = |siblings: usize| (siblings as f64 * weight + 2.0).round() as i64;
    let crowdings = || options.iter().map(|x| crowding(x.2));
    let (low, high) = (
        crowdings().min().unwrap_or(0),
        crowdings().max().unwrap_or(1),
    );
    let mut ranked = Vec::from_iter(options.iter().map(|&(node, score, siblings)| {
        let spread = 100 * (high + low - crowding(siblings)) / high;
        (Reverse((score + 2 * spread, rng.u32(..))), &node.name)
    }));
    ranked.sort();
    ranked.into_iter().map(|(_, name)| name.clone()).collect()
}
