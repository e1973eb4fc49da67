//! The filter on DRA claims.

use plimsoll_proto::rules::{Grant, Shortfall};

use super::{Claimant, HostId, KindId, Misfit, Placement, Presence};
use crate::work::CHECK;

impl<'a> Placement<'a> {
    pub(super) fn check_devices(&mut self, kind: KindId, host: HostId) -> Result<(), Misfit> {
        match self.find_devices(kind, host) {
            None => Ok(()),
            Some(Err(_)) => Err(Misfit::Devices),
            Some(Ok(_)) => {
                self.find_failing_hosts(kind);
                self.failure_elsewhere(kind)
                    .map_or(Ok(()), |_| Err(Misfit::SelectorFails))
            }
        }
    }

    /// `None` if the kind has no claims.
    pub(super) fn find_devices(
        &mut self,
        kind: KindId,
        host: HostId,
    ) -> Option<Result<Grant<'a>, Shortfall<'a>>> {
        let shape = Some(self.kind(kind)).filter(|x| x.has_claims)?.shape;
        let mut steps = CHECK;
        let found = (self.devices).find(shape, (host, self.site(host).node), &mut steps);
        self.work.charge(steps);
        Some(found)
    }

    /// Whether a claim of the kind matches no device there at all, as opposed to too few.
    pub(crate) fn finds_no_match(&mut self, kind: KindId, host: HostId) -> bool {
        matches!(
            self.find_devices(kind, host),
            Some(Err(
                Shortfall::TooFew { matching: 0, .. } | Shortfall::Together
            ))
        )
    }

    /// A node that would pass the other filters, and on which a selector of the kind fails.
    pub(super) fn failure_elsewhere(&self, kind: KindId) -> Option<(HostId, Shortfall<'a>)> {
        let (hosts, kind) = (self.failing.as_ref()?.get(&kind)?, self.kind(kind));
        hosts.iter().find_map(|&id| {
            let host = &self.hosts[id];
            let is_tried =
                host.presence == Presence::Open && host.check(kind, Claimant::Placeholder).is_ok();
            let found =
                is_tried.then(|| self.devices.find(kind.shape, (id, host.site.node), &mut 0))?;
            Some((
                id,
                found.err().filter(|x| matches!(x, Shortfall::Fails(..)))?,
            ))
        })
    }

    fn find_failing_hosts(&mut self, kind: KindId) {
        let Some(failing) = &self.failing else { return };
        if let Some(known) = failing.get(&kind) {
            return self.work.charge(known.len() * CHECK);
        }
        let mut hosts = match failing.get(&ANY_KIND) {
            Some(known) => known.clone(),
            None => self.hosts_with_failures(),
        };
        hosts.retain(|&host| {
            self.admits(kind, host).is_ok()
                && matches!(
                    self.find_devices(kind, host),
                    Some(Err(Shortfall::Fails(..)))
                )
        });
        hosts.iter().for_each(|host| self.load(*host));
        self.failing.get_or_insert_default().insert(kind, hosts);
    }

    fn hosts_with_failures(&mut self) -> Vec<HostId> {
        let has_one = |id: &HostId| {
            let host = &self.hosts[*id];
            host.is_real
                && host
                    .site
                    .node
                    .devices
                    .iter()
                    .any(|x| !x.failures.is_empty())
        };
        let hosts = Vec::from_iter((0..self.hosts.len()).filter(has_one));
        self.failing
            .get_or_insert_default()
            .insert(ANY_KIND, hosts.clone());
        hosts
    }
}

/// Stands for all kinds together.
const ANY_KIND: KindId = KindId::MAX;
