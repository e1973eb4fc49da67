//! kube-scheduler's choice of a node, by resources alone, with its ties broken at random.

use fastrand::Rng;
use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_proto::v1::*;

use super::lab::Lab;

impl Lab {
    /// Binds a pod, and tells whether a node had room.
    pub fn bind(&mut self, index: usize, closed: &[String], rng: &mut Rng) -> bool {
        let snapshot = &self.snapshot;
        let asks = |pod: &Pod| {
            let shape = snapshot.shapes.iter().find(|x| x.id == pod.shape).unwrap();
            ["cpu", "memory"].map(|name| shape.requests.get(name).copied().unwrap_or(0))
        };
        let pod = &snapshot.pods[index];
        let mut options = Vec::new();
        for node in snapshot.nodes.iter().filter(|x| !closed.contains(&x.name)) {
            let residents = || snapshot.pods.iter().filter(|x| x.node == node.name);
            let used = residents()
                .map(asks)
                .fold(asks(pod), |a, b| [a[0] + b[0], a[1] + b[1]]);
            let [cpu, memory] = [(0, "cpu"), (1, "memory")]
                .map(|(x, name)| used[x] as f64 / node.allocatable[name] as f64);
            if cpu <= 1.0 && memory <= 1.0 {
                let least = ((100.0 * (1.0 - cpu)) as i64 + (100.0 * (1.0 - memory)) as i64) / 2;
                let balance = (100.0 * (1.0 - (cpu - memory).abs() / 2.0)) as i64;
                let taint = if node.has_taint(CANDIDATE_TAINT) {
                    0
                } else {
                    300
                };
                options.push((
                    &node.name,
                    least + balance + taint,
                    residents().filter(|x| x.shape == pod.shape).count(),
                ));
            }
        }
        let weight = (options.len() as f64 + 2.0).ln();
        let raw = |kin: usize| (kin as f64 * weight + 2.0).round() as i64;
        let raws = || options.iter().map(|x| raw(x.2));
        let (low, high) = (raws().min().unwrap_or(0), raws().max().unwrap_or(1));
        let best = options.iter().max_by_key(|x| {
            (
                x.1 + 2 * (100 * (high + low - raw(x.2)) / high),
                rng.u32(..),
            )
        });
        let best = best.map(|x| x.0.clone());
        best.map(|node| self.snapshot.pods[index].move_to(&node))
            .is_some()
    }
}
