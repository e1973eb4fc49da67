//! Notices when something else puts a group's size back, as a ClusterClass topology or GitOps does.
//! Each attempt starts or ends an instance, so the group rests.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::provision_time_ms;
use plimsoll_proto::v1::{Group, Operation};

use super::rests::SECOND_WRITER;
use super::{GroupRecord, Memory, Strike, Subject, Written};

impl GroupRecord {
    /// Notes an operation whose write of replicas landed, unless a later one is known.
    pub(crate) fn note_write(&mut self, operation: &Operation, at: i64, leader: u64) {
        if let (Some(from), Some(to)) = (operation.from, operation.to)
            && self.written.is_none_or(|known| known.at < at)
        {
            self.written = Some(Written {
                at,
                from,
                to,
                leader,
                ..Written::default()
            });
        }
    }
}

impl Memory {
    /// Compares the group with our last write. The snapshot always shows that write.
    pub(crate) fn watch_size(
        &mut self,
        cluster: &Cluster,
        group: &Group,
        operations: &[Operation],
        leader: u64,
        now: i64,
    ) {
        let Some(written) = self.group(group).written.as_mut().filter(|x| !x.is_closed) else {
            return;
        };
        let is_old = now.saturating_sub(written.at) >= provision_time_ms(cluster, Some(group));
        let is_overtaken = || {
            operations
                .iter()
                .any(|x| x.group == group.id && x.to.is_some())
        };
        let is_increase = written.to > written.from;
        let has_given_a_node = || {
            let members = cluster.members(&group.id).filter(|x| !x.deleting);
            members.filter(|x| !x.node.is_empty()).count() as i64 > i64::from(written.from)
        };
        let is_undone = match is_increase {
            true => group.replicas <= written.from,
            false => group.replicas >= written.from,
        };
        // A leader shrinks the group, and that is stored. It grows the group again, and stops before
        // that is stored too. Its successor would take the increase for another writer's.
        let may_not_be_last = written.leader != leader;
        if is_old || may_not_be_last || is_overtaken() {
            written.is_closed = true;
        } else if !is_undone {
            written.has_given_a_node |= is_increase && has_given_a_node();
        } else {
            written.is_closed = true;
            let strike = Strike {
                // Taking away a node that was delivered may be a person's own decision.
                may_be_chance: written.has_given_a_node,
                ..Strike::new(now, SECOND_WRITER)
            };
            if is_increase {
                self.back_off(cluster, &group.id, strike);
            } else {
                self.strike(cluster, Subject::Shrink(&group.id), strike);
            }
        }
    }
}
