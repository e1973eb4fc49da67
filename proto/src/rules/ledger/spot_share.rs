//! `maxSpotShare`: how many of a ScalingPolicy's cores are on spot machines.

use super::{Ledger, Veto};
use crate::contract::v1::{Group, Machine, Reason, ReasonCode, ScalingPolicy};

/// The cores that a policy's groups have or are being given, without the machines that are going.
#[derive(Clone, Debug)]
pub(super) struct SpotShare<'a> {
    policy: &'a ScalingPolicy,
    percent: i128,
    /// In millicores.
    spot: i128,
    all: i128,
}

impl<'a> SpotShare<'a> {
    /// `None` if the policy sets no limit.
    pub(super) fn of(policy: &'a ScalingPolicy) -> Option<Self> {
        let percent = policy.max_spot_percent.filter(|percent| *percent < 100)?;
        Some(Self {
            policy,
            percent: percent.max(0).into(),
            spot: 0,
            all: 0,
        })
    }

    pub(super) fn covers(&self, group: &str) -> bool {
        self.policy.groups.iter().any(|id| id == group)
    }

    /// Negative millicores are taken away.
    pub(super) fn add(&mut self, group: &str, is_spot: bool, millicores: i128) {
        if self.covers(group) {
            self.all += millicores;
            self.spot += if is_spot { millicores } else { 0 };
        }
    }

    /// How many more nodes of so many millicores the group may get. `None` if the share does not limit it.
    pub(super) fn headroom(&self, group: &Group, each: Option<i64>) -> Option<i32> {
        if !(group.spot && self.covers(&group.id)) {
            return None;
        }
        let slack = self.percent * self.all - 100 * self.spot;
        let nodes = slack.checked_div(i128::from(each.unwrap_or(0)) * (100 - self.percent));
        Some(nodes.unwrap_or(0).clamp(0, i32::MAX.into()) as i32)
    }

    /// Whether the share is past its limit, and higher than it was.
    pub(super) fn has_risen_too_far(&self, before: &Self) -> bool {
        100 * self.spot > self.percent * self.all
            && self.spot.saturating_mul(before.all) > before.spot.saturating_mul(self.all)
    }

    pub(super) fn reason(&self) -> Reason {
        let (id, percent) = (&self.policy.id, self.percent as i64);
        let message = format!(
            "more than {percent}% of the cores under ScalingPolicy {id} would be on spot machines"
        );
        Reason::new(ReasonCode::SpotShare, message)
            .with_remedy("Raise its maxSpotShare, or let one of its groups that is not spot grow.")
            .with_name("policy", id)
            .with_number("max_spot_percent", percent)
    }
}

impl Ledger<'_> {
    pub(super) fn count_spot_shares(&mut self) {
        let cluster = self.cluster;
        for group in cluster.groups().values() {
            let unbuilt = self
                .account(&group.id)
                .map_or(0, |x| x.size.saturating_sub(x.alive));
            self.add_to_spot_shares(group, unbuilt.max(0));
            for machine in cluster.members(&group.id) {
                if !(machine.deleting || machine.failed || self.is_leaving(machine)) {
                    self.count_in_spot_shares(machine, 1);
                }
            }
        }
    }

    /// Of the group's next node.
    pub(super) fn millicores(&self, group: &str) -> Option<i64> {
        Some(self.account(group)?.node_size.as_ref()?.cpu_millis)
    }

    pub(super) fn add_to_spot_shares(&mut self, group: &Group, nodes: i32) {
        if !self.spot_shares.is_empty() {
            let millicores =
                i128::from(self.millicores(&group.id).unwrap_or(0)) * i128::from(nodes);
            (self.spot_shares.iter_mut()).for_each(|x| x.add(&group.id, group.spot, millicores));
        }
    }

    pub(super) fn count_in_spot_shares(&mut self, machine: &Machine, sign: i128) {
        if !self.spot_shares.is_empty()
            && let Some(group) = self.cluster.group_of(machine)
        {
            let own = self
                .cluster
                .node_of(machine)
                .and_then(|x| x.capacity.get("cpu").copied());
            let millicores = sign * i128::from(own.or(self.millicores(&group.id)).unwrap_or(0));
            let is_spot = machine.own_spot.unwrap_or(group.spot);
            (self.spot_shares.iter_mut()).for_each(|x| x.add(&group.id, is_spot, millicores));
        }
    }

    /// Whether a `maxSpotShare` limits the group, so that it may grow further once others have.
    pub fn rations(&self, group: &Group) -> bool {
        group.spot && self.spot_shares.iter().any(|x| x.covers(&group.id))
    }

    /// For the purchases of a replacement, which [`Self::check_spot_shares`] judges as a whole.
    pub fn without_spot_shares(mut self) -> Self {
        self.spot_shares.clear();
        self
    }

    /// Checks that buying these nodes and removing these machines takes no `maxSpotShare` past its limit, or further past it.
    pub fn check_spot_shares<'m>(
        &self,
        purchases: impl IntoIterator<Item = (&'m Group, i32)>,
        old: impl IntoIterator<Item = &'m Machine>,
    ) -> Result<(), Veto> {
        if self.spot_shares.is_empty() {
            return Ok(());
        }
        let mut after = self.clone();
        (purchases.into_iter()).for_each(|(group, nodes)| after.add_to_spot_shares(group, nodes));
        (old.into_iter()).for_each(|machine| after.count_in_spot_shares(machine, -1));
        let mut shares = after.spot_shares.iter().zip(&self.spot_shares);
        let passed = shares.find(|(after, before)| after.has_risen_too_far(before));
        passed.map_or(Ok(()), |(share, _)| Err(share.reason().into()))
    }
}
