//! Seeded random clusters.

use fastrand::Rng;
use plimsoll_proto::keys::REMOVAL_TAINT;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const APPS: [&str; 5] = ["v", "w", "x", "y", "z"];
const ZONES: [&str; 3] = ["p", "q", "r"];

fn pick<T: Copy>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.u32(..items.len() as u32) as usize]
}

fn shape(rng: &mut Rng, name: &str, constrained: bool) -> Shape {
    let shape = pod(pick(rng, &[100, 500, 1000, 1500, 3000, 5000])).app(name);
    let shape = shape.asks("memory", pick(rng, &[1, 2, 6, 12]) * GI);
    let (other, key) = (pick(rng, &APPS), pick(rng, &[HOST, ZONE]));
    match rng.u8(..if constrained { 11 } else { 6 }) {
        0 => shape.selects(ZONE, pick(rng, &ZONES)),
        1 => shape.tolerates("special"),
        2 => shape.port(80, ""),
        6 => shape.avoids(name, HOST),
        7 => shape.avoids(other, key),
        8 => shape.follows(other, key),
        9 | 10 => shape.spreads(key),
        _ => shape,
    }
}

/// A healthy cluster, with pods that run and pods that wait.
pub fn healthy(rng: &mut Rng, constrained: bool) -> Lab {
    let mut lab = Lab::new();
    lab.situation.seed = rng.u64(..);
    for name in &["a", "b", "c", "d"][..rng.u32(1..=4) as usize] {
        let (min, size) = (rng.i32(0..3), pick(rng, &[S, S, L, (8000, 16 * GI)]));
        lab = lab.group(name, rng.i32(0..5), min..=min + rng.i32(1..12), size);
        lab = lab.labelled(ZONE, pick(rng, &ZONES));
        if rng.u8(..6) == 0 {
            lab.declared(name).taints.push(taint("special"));
            lab.each_node(name, |node| node.taints.push(taint("special")));
        }
    }
    lab.up_policy().balance_similar_groups = rng.bool();
    lab.up_policy().enforce_min_size = rng.bool();
    lab.up_policy().expanders = vec![rng.i32(1..=5)];
    lab.down_policy().max_parallel_drains = rng.i32(1..4);
    lab.limits().max_nodes = rng.bool().then(|| rng.i64(3..25));
    let shapes = APPS.map(|name| shape(rng, name, constrained));
    for shape in &shapes {
        lab.pend(rng.u32(..4) as usize, shape);
    }
    lab.schedule();
    for shape in shapes.iter().filter(|_| rng.bool()).collect::<Vec<_>>() {
        lab.pend(rng.u32(..8) as usize, shape);
    }
    lab
}

/// A cluster in the midst of everything that can be in flight or go wrong.
pub fn troubled(rng: &mut Rng) -> Lab {
    let mut lab = healthy(rng, true);
    lab.down_policy().unneeded_time_ms = pick(rng, &[0, 0, MINUTE]);
    lab.down_policy().delay_after_add_ms = pick(rng, &[0, MINUTE]);
    lab.limits().cpu_millis = Some(Range {
        min: rng.i64(0..20_000),
        max: Some(rng.i64(20_000..150_000)),
    });
    lab.snapshot
        .budgets
        .push(budget(pick(rng, &APPS), rng.i32(0..3)));
    lab.daemon_set(pod(200).tolerates(""));
    for machine in lab.snapshot.machines.clone() {
        let id = &machine.id;
        match rng.u8(..30) {
            0 => lab.fail(id),
            1 => lab.machine(id).mark = rng.i32(1..=3),
            2 => lab.machine(id).broken = true,
            3 => lab.machine(id).deleting = true,
            4 => lab.machine(id).node.clear(),
            5 => lab.machine(id).node = lab.snapshot.machines[0].node.clone(),
            6 => lab.node(id).ready = false,
            7 => lab.node(id).cordoned = true,
            8 => lab.node(id).taints.push(taint(REMOVAL_TAINT)),
            9 => lab.node(id).created_unix_ms = lab.now(),
            10 => lab.start_removal(id),
            11 => lab.run(id, &pod(1).owned_by(Owner::Unspecified)).ready = false,
            12 => lab.run(id, &pod(1)).gone_by_unix_ms = Some(lab.now() + MINUTE),
            _ => {}
        }
    }
    for group in lab.snapshot.groups.clone() {
        let (id, mut resize) = (&group.id, lab.resize(&group.id, group.replicas + 2));
        match rng.u8(..16) {
            0 => lab.spec(id).frozen = "it is paused".into(),
            1 => lab.spec(id).cannot_shrink = "it is rolling out".into(),
            2 => lab.spec(id).replicas += 1,
            3 => lab.spec(id).bounds = None,
            4 => lab.end(resize, pick(rng, &[Ending::Done, Ending::Failed])),
            5 | 6 => {
                resize.set_phase(pick(rng, &[Phase::Resizing, Phase::Unsettled]));
                lab.situation.operations.push(resize);
            }
            7 | 8 => {
                lab.boot(id);
                lab.spec(id).replicas += 1;
            }
            _ => {}
        }
    }
    lab
}

/// Puts the ends of their ranges into the numbers that come from a cluster or a peer.
pub fn push_to_extremes(lab: &mut Lab, rng: &mut Rng) {
    let (mut wide, mut narrow): (Vec<&mut i64>, Vec<&mut i32>) = Default::default();
    let Snapshot {
        policy,
        groups,
        machines,
        nodes,
        shapes,
        pods,
        ..
    } = &mut lab.snapshot;
    let Policy {
        scale_up,
        scale_down,
        health,
        ..
    } = policy.as_mut().unwrap();
    let (up, down, health) = (
        scale_up.as_mut().unwrap(),
        scale_down.as_mut().unwrap(),
        health.as_mut().unwrap(),
    );
    wide.extend([
        &mut up.new_pod_delay_ms,
        &mut down.unneeded_time_ms,
        &mut down.unready_time_ms,
    ]);
    wide.extend([
        &mut down.delay_after_add_ms,
        &mut down.delay_after_failure_ms,
    ]);
    wide.extend([
        &mut health.max_provision_time_ms,
        &mut health.max_startup_time_ms,
    ]);
    wide.extend([&mut health.initial_backoff_ms, &mut health.backoff_reset_ms]);
    narrow.push(&mut up.max_nodes_per_scale_up);
    for group in groups {
        narrow.push(&mut group.replicas);
        narrow.extend(
            group
                .bounds
                .iter_mut()
                .flat_map(|x| [&mut x.min, &mut x.max]),
        );
        wide.extend(
            group
                .template
                .iter_mut()
                .flat_map(|x| x.capacity.values_mut()),
        );
    }
    for node in nodes {
        wide.extend([&mut node.created_unix_ms, &mut node.ready_changed_unix_ms]);
        wide.extend(
            node.allocatable
                .values_mut()
                .chain(node.capacity.values_mut()),
        );
    }
    for shape in shapes {
        wide.extend(shape.requests.values_mut());
        narrow.extend(
            shape
                .spread
                .iter_mut()
                .flat_map(|x| [&mut x.max_skew, &mut x.min_domains]),
        );
    }
    wide.extend(
        machines
            .iter_mut()
            .map(|machine| &mut machine.created_unix_ms),
    );
    wide.extend(pods.iter_mut().map(|pod| &mut pod.created_unix_ms));
    wide.push(&mut lab.situation.now_unix_ms);
    for number in wide {
        *number = pick(
            rng,
            &[
                i64::MIN,
                -1,
                0,
                i64::MAX,
                *number,
                *number,
                *number,
                *number,
                *number,
                *number,
            ],
        );
    }
    for number in narrow {
        *number = pick(
            rng,
            &[
                i32::MIN,
                -1,
                0,
                i32::MAX,
                *number,
                *number,
                *number,
                *number,
            ],
        );
    }
}
