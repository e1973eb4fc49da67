//! The filters that look at a node's labels, taints and storage, and at no other pod.

use plimsoll_proto::keys::{CORDON_TAINT, REMOVAL_TAINT};
use plimsoll_proto::v1::{Group, Node, Shape, Taint, TaintEffect};

use super::Misfit;

/// In a template, the value of a label that differs on every node. No real label can have it.
pub(crate) const OWN_NAME: &str = "(the node's name)";

/// A node or a template, as the scheduler would see it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site<'a> {
    pub node: &'a Node,
    /// Whether to see it as it will be once an autoscaler's taint and cordon are lifted.
    pub reopened: bool,
    /// Whether its group's machines are spot ones.
    pub is_spot: bool,
}

fn tolerates_taint(shape: &Shape, taint: &Taint) -> bool {
    shape.tolerates(&taint.key, &taint.value, taint.effect())
}

impl<'a> Site<'a> {
    pub(crate) fn of(node: &'a Node) -> Self {
        Self {
            node,
            reopened: false,
            is_spot: false,
        }
    }

    pub(crate) fn in_group(node: &'a Node, group: &Group) -> Self {
        Self {
            is_spot: group.spot,
            ..Self::of(node)
        }
    }

    pub(crate) fn admits(self, shape: &Shape) -> Result<(), Misfit> {
        let node = self.node;
        if node.cordoned
            && !self.loses_cordon()
            && !shape.tolerates(CORDON_TAINT, "", TaintEffect::NoSchedule)
        {
            Err(Misfit::Cordoned)
        } else if !self.is_selected_by(shape) {
            Err(Misfit::NodeSelector)
        } else if self.untolerated(shape).is_some() {
            Err(Misfit::Taint)
        } else if !shape.reaches_its_volumes_from(node) {
            Err(Misfit::VolumeZone)
        } else if self.short_of_storage(shape).is_some() {
            Err(Misfit::Storage)
        } else if shape.feature_missing_on(node).is_some() {
            Err(Misfit::Feature)
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_selected_by(self, shape: &Shape) -> bool {
        shape.selects(self.node)
    }

    pub(crate) fn untolerated(self, shape: &Shape) -> Option<&'a Taint> {
        self.node.taints.iter().find(|taint| {
            let is_lifted = (self.reopened && taint.key == REMOVAL_TAINT)
                || (self.loses_cordon() && taint.key == CORDON_TAINT);
            taint.is_hard() && !is_lifted && !tolerates_taint(shape, taint)
        })
    }

    /// A storage class with too little room: its name, the request, and the room.
    pub(crate) fn short_of_storage(self, shape: &Shape) -> Option<(&str, i64, i64)> {
        shape.storage.iter().find_map(|(class, &bytes)| {
            let room = self.node.storage.get(class).copied().unwrap_or(0);
            (bytes > room).then_some((class.as_str(), bytes, room))
        })
    }

    fn loses_cordon(self) -> bool {
        self.reopened && self.node.cordon_goes_with_taint()
    }
}
