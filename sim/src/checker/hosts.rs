//! The state of the node and the Machine under a pod.

use std::time::Duration;

use super::{Judge, Subject};
use crate::Object;

impl Judge {
    pub(super) fn host_of(&self, pod: &Object) -> Option<&Object> {
        self.objects.node(pod.node_name()?)
    }

    fn machine_under(&self, pod: &Object) -> Option<&Object> {
        self.view().machines_on(pod.node_name()?).next()
    }

    pub(super) fn has_failed_host(&self, pod: &Object) -> bool {
        self.machine_under(pod)
            .is_some_and(|x| x.phase() == "Failed")
    }

    pub(super) fn has_dead_host(&self, pod: &Object) -> bool {
        self.has_failed_host(pod) || self.machine_under(pod).is_some_and(|x| self.is_useless(x))
    }

    /// Whether its node has become Ready again since a time, so that it may have looked dead.
    pub(super) fn is_revived(&self, pod: &Object, since: Duration) -> bool {
        let node = pod.node_name().unwrap_or_default();
        self.is_touched(Subject::Revival(node.into()), since)
    }
}
