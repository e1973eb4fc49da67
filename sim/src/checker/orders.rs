//! What an operator's order to drain a node allows.

use std::time::Duration;

use super::{Judge, Subject};
use crate::{Kind, Object};

pub(super) const ORDER: &str = "plimsoll.io/drain";
pub(super) const RETIRING_TAINT: &str = "plimsoll.io/retiring";

impl Object {
    /// Of a node.
    pub(super) fn is_forced(&self) -> bool {
        self.annotation(ORDER) == Some("force")
    }
}

impl Judge {
    /// Whether what protects the node and its pods has been overridden at any time since.
    pub(super) fn was_forced(&self, node: &Object, since: Duration) -> bool {
        node.is_forced() || self.is_touched(Subject::Force(node.name().into()), since)
    }

    pub(super) fn was_forced_out(&self, pod: &Object, since: Duration) -> bool {
        self.host_of(pod)
            .is_some_and(|node| self.was_forced(node, since))
    }

    /// Whether anything may ask for the node to be closed while it waits to go.
    pub(super) fn may_be_retiring(&self, node: &Object) -> bool {
        let renews = |x: &Object| {
            x["spec"]["replaceOutdated"] == true || x["spec"]["maxNodeAge"].is_string()
        };
        node.annotation(ORDER).is_some() || self.objects.all(&Kind::SCALING_POLICY).any(renews)
    }
}
