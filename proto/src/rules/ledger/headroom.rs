//! How far a group may grow under its maximum, the limits, the quotas and the spot shares.

use super::Ledger;
use super::reasons::{at_bound, limit_reached, unknown_size, unmeasured};
use crate::contract::v1::{Group, Reason, ReasonCode};
use crate::rules::{Amounts, Veto};

/// How many nodes a group may add, and what stops the next one.
#[derive(Clone, Debug)]
pub struct Headroom {
    pub nodes: i32,
    pub bound_by: Reason,
}

impl Headroom {
    /// Heeds a further bound. If it allows as many nodes as this one, both are named, since
    /// lifting one alone would gain nothing.
    fn narrow(&mut self, nodes: i32, bound_by: Reason) {
        if nodes < self.nodes {
            *self = Self { nodes, bound_by };
        } else if nodes == self.nodes {
            self.bound_by.message += &format!(", and {}", bound_by.message);
            if !self.bound_by.remedy.ends_with(&bound_by.remedy) {
                self.bound_by.remedy += &format!(" Also: {}", bound_by.remedy);
            }
        }
    }
}

impl Ledger<'_> {
    pub fn headroom(&self, group: &Group) -> Headroom {
        let (bounds, account) = match self.open_account(group) {
            Ok(open) => open,
            Err(veto) => {
                return Headroom {
                    nodes: 0,
                    bound_by: *veto,
                };
            }
        };
        let below_max = bounds.max.saturating_sub(account.size).max(0);
        let (mut nodes, mut tightest) = (below_max, Vec::new());
        for (resource, range) in &self.limits {
            let Some(max) = range.max else { continue };
            let each = match &account.node_size {
                _ if resource == "nodes" => 1,
                Some(size) if !size.awaits(resource) => size.get(resource),
                _ if nodes == 0 => continue,
                _ => {
                    return Headroom {
                        nodes: 0,
                        bound_by: unknown_size(group, resource),
                    };
                }
            };
            if let Some(other) = self.unmeasured
                && nodes > 0
                && matches!(resource.as_str(), "cpu" | "memory")
            {
                return Headroom {
                    nodes: 0,
                    bound_by: unmeasured(other, resource),
                };
            }
            let free = max.saturating_sub(self.promised.get(resource)).max(0);
            if each > 0 && free / each < i64::from(nodes) {
                nodes = (free / each) as i32;
                tightest.clear();
            }
            if each > 0 && free / each == i64::from(nodes) {
                tightest.push((resource, max, each));
            }
        }
        let limits = tightest.into_iter().map(|(resource, max, each)| {
            let added = each.saturating_mul(nodes.into());
            let promised = self.promised.get(resource).saturating_add(added);
            limit_reached(group, resource, max, promised)
        });
        let at_max = || at_bound(group, ReasonCode::GroupAtMax, account.size, bounds.max);
        let mut reasons = (nodes == below_max).then(at_max).into_iter().chain(limits);
        let bound_by = reasons.next().unwrap_or_else(at_max);
        let mut room = Headroom { nodes, bound_by };
        reasons.for_each(|reason| room.narrow(nodes, reason));
        for quota in &self.quotas {
            for (nodes, reason) in quota.bounds(group, room.nodes) {
                room.narrow(nodes, reason);
            }
        }
        for share in &self.spot_shares {
            let nodes = share.headroom(group, self.millicores(&group.id));
            if let Some(nodes) = nodes.filter(|nodes| *nodes <= room.nodes) {
                room.narrow(nodes, share.reason());
            }
        }
        room
    }

    /// The quotas and the limits on GPUs that are too full for the group's next node, and its own id if
    /// it is at its maximum. `None` unless nothing bars that node but what other nodes hold of those,
    /// or of the cluster's nodes, cores and memory.
    pub fn crowding<'s>(&'s self, group: &'s Group) -> Option<Vec<&'s str>> {
        let (bounds, account) = self.open_account(group).ok()?;
        let at_max = (account.size >= bounds.max).then_some(group.id.as_str());
        let mut emptied = self.clone();
        emptied.grow(group, -account.size);
        emptied.promised = Amounts::default();
        emptied.quotas.iter_mut().for_each(|x| x.promised.fill(0));
        let quotas = self
            .quotas
            .iter()
            .filter(|x| !x.bounds(group, 0).is_empty());
        let gpus = self.limits.iter().filter(|(resource, range)| {
            let each = self.gpus_of_a_node(group, resource);
            let after = self.promised.get(resource).saturating_add(each);
            each > 0 && range.max.is_some_and(|max| after > max)
        });
        let full = (quotas.map(|x| x.quota.id.as_str())).chain(gpus.map(|x| x.0.as_str()));
        (self.headroom(group).nodes == 0 && emptied.headroom(group).nodes > 0)
            .then(|| full.chain(at_max).collect())
    }

    /// Whether the group's nodes count toward one of the limits that [`Self::crowding`] names.
    pub fn counts_toward(&self, group: &Group, limit: &str) -> bool {
        limit == group.id
            || self.gpus_of_a_node(group, limit) > 0
            || (self.quotas.iter()).any(|x| x.quota.id == limit && x.selects(group))
    }

    /// Zero unless the resource is a type of GPU.
    fn gpus_of_a_node(&self, group: &Group, resource: &str) -> i64 {
        let size = self.account(&group.id).and_then(|x| x.node_size.as_ref());
        size.filter(|_| resource.starts_with("gpu/"))
            .map_or(0, |size| size.get(resource))
    }

    /// Checks an increase against the group's bounds, the limits and the quotas.
    pub fn check_increase(&self, group: &Group, nodes: i32) -> Result<(), Veto> {
        let Headroom {
            nodes: room,
            bound_by,
        } = self.headroom(group);
        if nodes <= room {
            return Ok(());
        }
        let message = format!(
            "there is room for {room} more, and then {}",
            bound_by.message
        );
        Err(Reason {
            message,
            ..bound_by
        }
        .into())
    }
}
