//! kube-scheduler's filters, on a cluster that can be changed and changed back.
//!
//! Upstream paths are under `pkg/scheduler/framework/plugins/` of kubernetes/kubernetes.
//!
//! A [`Placement`] holds hosts: nodes that exist, or that would. Whatever depends only on a pod's
//! shape is worked out once per shape, and only for the shapes and hosts that a decision comes to.

mod architecture;
mod claimant;
mod counts;
mod devices;
mod explain;
mod fits;
mod host;
mod kinds;
mod matching;
mod owner;
mod placement;
mod site;
mod sketch;
mod topology;

pub(crate) use architecture::names_an_architecture;
pub(crate) use claimant::Claimant;
pub use fits::fits;
pub(crate) use fits::{never_placed, never_replaced};
pub(crate) use host::{Presence, Resident, Room};
pub(crate) use kinds::{Basics, Placing, basics, within};
pub(crate) use owner::{belongs_to_node, is_a_nodes_own, is_the_nodes, owner};
pub(crate) use placement::{HostTemplate, Placement};
pub(crate) use site::{OWN_NAME, Site};

/// A host's index in a [`Placement`].
pub(crate) type HostId = usize;
/// A shape's index in a [`Placement`].
pub(crate) type KindId = usize;

/// The first filter that a pod fails on a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    /// The host takes no pods.
    Shut,
    Cordoned,
    Taint,
    NodeSelector,
    /// The pod's running siblings are on another CPU architecture. The scheduler has no such filter.
    Architecture,
    VolumeZone,
    /// The node's own disks have no room for a volume.
    Storage,
    /// The node's kubelet does not declare a feature that the pod needs.
    Feature,
    Resources,
    Port,
    VolumeLimit,
    /// A DRA claim would not be served.
    Devices,
    /// A claim's selector fails on another node, and the scheduler would then try none.
    SelectorFails,
    /// The spread constraint at this index.
    Spread(u8),
    /// The affinity term at this index.
    Affinity(u8),
    /// The anti-affinity term at this index.
    AntiAffinity(u8),
    /// Another pod's anti-affinity.
    Repelled,
    /// No filter was tried: the pod's namespace has used up its share of the work.
    OverShare,
}

impl Misfit {
    /// Whether placing more pods can lift it.
    pub(crate) fn yields_to_more_pods(self) -> bool {
        matches!(self, Self::Spread(_) | Self::Affinity(_))
    }

    /// Whether it depends on the pod's shape and this one host alone.
    pub(crate) fn is_local(self) -> bool {
        !self.yields_to_more_pods()
            && !matches!(
                self,
                Self::AntiAffinity(_)
                    | Self::Repelled
                    | Self::SelectorFails
                    | Self::VolumeLimit
                    | Self::OverShare
            )
    }
}
