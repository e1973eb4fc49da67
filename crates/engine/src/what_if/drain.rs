//! What an operator's drain would come to.

use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::rules::{Fate, fate};
use plimsoll_proto::v1::{
    DrainOrder, DrainPreview, Reason, Situation, Snapshot, SubjectKind, Taint, TaintEffect,
};

use super::future::Future;
use crate::model::Model;

/// Plans may first remove machines that have failed.
const SPARE_ROUNDS: usize = 3;

/// One preview for each name. Of the situation, it heeds the time, the memory and the disruptions.
pub fn try_drain(
    model: Model,
    situation: Situation,
    nodes: &[String],
    order: DrainOrder,
) -> Vec<DrainPreview> {
    let Situation {
        now_unix_ms,
        memory,
        disruptions,
        ..
    } = situation;
    let mut future = Future::new(
        model,
        Situation {
            now_unix_ms,
            memory,
            disruptions,
            ..Situation::default()
        },
    );
    give_orders(&mut future, nodes, order);
    let mut previews = Vec::from_iter(nodes.iter().map(|node| {
        let cluster = future.cluster();
        let evicted = cluster
            .pods_on(node)
            .filter(|pod| fate(cluster, pod, now_unix_ms) == Ok(Fate::Evicted));
        DrainPreview {
            node: node.clone(),
            pods: evicted.map(|pod| pod.id.clone()).collect(),
            ..DrainPreview::default()
        }
    }));
    for _ in 0..nodes.len() + SPARE_ROUNDS {
        let decision = future.decide();
        let plan = decision.plan.unwrap_or_default();
        for preview in &mut previews {
            let Some(machine) = future.cluster().machine_of(&preview.node) else {
                continue;
            };
            let step = plan
                .replacements
                .iter()
                .find(|x| x.machines.contains(&machine.id));
            preview.purchases = step.map(|x| x.purchases.clone()).unwrap_or_default();
            let is_its =
                |x: &&Reason| x.kind() == SubjectKind::Node && x.subjects.contains(&preview.node);
            let reason = decision
                .reasons
                .iter()
                .find(is_its)
                .or(decision.reasons.first());
            let stays = plan.moved().all(|id| *id != machine.id);
            preview.obstacle = reason.filter(|_| stays).map(Reason::gist);
        }
        if !future.carry_out(&plan) {
            break;
        }
    }
    previews
}

/// As the actuator would. Other nodes stay, so that their removal takes no turn and no room.
fn give_orders(future: &mut Future, nodes: &[String], order: DrainOrder) {
    let mut changed = Snapshot::default();
    for node in nodes
        .iter()
        .filter_map(|name| future.cluster().nodes().get(name))
    {
        let node = changed.nodes.push_mut(node.clone());
        node.set_drain_order(order);
        node.taints.push(Taint {
            key: RETIRING_TAINT.into(),
            effect: TaintEffect::NoSchedule.into(),
            ..Taint::default()
        });
    }
    future.change(changed);
    future.edit_policy(|policy| policy.scale_down.get_or_insert_default().enabled = false);
}
