//! An eviction gives a pod its own grace period, or as much as the operator's cap allows.

use super::{Judge, Promise, horizon};
use crate::{Object, Write};

impl Judge {
    pub(super) fn check_grace(&mut self, eviction: &Write) {
        let pod = &eviction.object;
        let is_running = !pod.is_finished() && self.host_of(pod).is_some_and(Object::is_ready);
        if !is_running || self.has_dead_host(pod) || self.is_revived(pod, horizon(eviction)) {
            return;
        }
        let own = pod["spec"]["terminationGracePeriodSeconds"].as_u64();
        let caps = (self.views_since(horizon(eviction))).filter_map(|x| self.rules.grace_cap(x));
        let due = caps.fold(own.unwrap_or(0), u64::min);
        let given = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
        if let Some(given) = given.filter(|given| *given < due) {
            let message = format!(
                "pod {} was evicted with a grace of {given}s, and not {due}s",
                pod.name()
            );
            self.report(Promise::WorkloadsStayUp, message);
        }
    }
}
