//! What a limit would allow if the nodes went that only buffers may be keeping. Where that is no more,
//! buffers would yield in vain.

use plimsoll_proto::PodRow;
use plimsoll_proto::rules::{is_expendable, machine_veto, pods_to_evict};

use crate::buy::Market;
use crate::place::{HostId, Presence, never_replaced};
use crate::scene::{Demand, Packer, Scene};
use crate::survey::{Member, Survey};
use crate::undo::Undo;
use crate::work::CHECK;

/// Takes those nodes away, asks the question, and puts them back.
pub(super) fn without_idle_nodes<'a, T>(
    (survey, now): (&Survey, i64),
    existing: &[HostId],
    mut state: (&mut Market, &mut Scene<'a>),
    question: impl FnOnce(&mut Market, &mut Scene<'a>) -> T,
) -> T {
    state.trial(|(market, scene)| {
        scene.placement.work.charge(scene.origins.len() * CHECK);
        let (mut ledger, mut idle) = (market.ledger().clone(), Vec::new());
        for (group, view) in survey.groups.iter().enumerate() {
            let is_low = |x: &f64| *x <= view.policy.utilization_threshold;
            for (member, host) in view.members.iter().zip(&scene.member_hosts[group]) {
                if member.leaving {
                    market.release(group);
                } else if member.summary.load.fractions().iter().all(is_low) {
                    idle.push((group, member, *host));
                }
            }
        }
        // As in scale-down, an empty node goes before it could take another's pods.
        idle.sort_by_key(|(_, member, _)| member.summary.runs_workload);
        for (group, member, host) in idle {
            if ledger.check_removal_in_time(member.machine).is_ok()
                && host.is_none_or(|host| vacate(now, (member, host), existing, scene))
            {
                ledger.remove(member.machine);
                market.give_up(group);
            }
        }
        question(market, scene)
    })
}

/// Moves a member's pods to other hosts and shuts its own, if scale-down could do that too.
fn vacate(
    now: i64,
    (member, host): (&Member, HostId),
    others: &[HostId],
    scene: &mut Scene,
) -> bool {
    let (cluster, placement) = (scene.placement.cluster, &mut scene.placement);
    let pods = machine_veto(cluster, member.machine, member.node, now)
        .and_then(|()| pods_to_evict(cluster, &member.machine.node, now));
    let Some(mut pods) = pods.ok().filter(|_| placement.guest(host).is_none()) else {
        return false;
    };
    let shape = |pod: &PodRow| cluster.shape(pod.shape);
    pods.retain(|pod| !shape(pod).is_some_and(|x| is_expendable(cluster, x)));
    if pods
        .iter()
        .any(|pod| shape(pod).and_then(never_replaced).is_some())
    {
        return false;
    }
    let moved = placement.attempt(|placement| {
        placement.lift_workload(host);
        placement.set_presence(host, Presence::Shut);
        let mut packer = Packer::new(Demand::of_pods(placement, pods));
        packer.fill_all(placement, others);
        packer.is_done().then_some(()).ok_or(())
    });
    moved.is_ok()
}
