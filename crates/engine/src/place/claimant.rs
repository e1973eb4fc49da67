//! What takes room on a host.

use plimsoll_proto::PodRow;
use plimsoll_proto::v1::{Attachment, CapacityRequest};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Claimant<'a> {
    Pod(&'a PodRow),
    /// Room for a pod that does not exist, such as a DaemonSet's on a new node. It stays out of the
    /// snapshot, where Events, metrics and other engines would take it for real.
    Placeholder,
    /// The same, for a ProvisioningRequest.
    Booking(&'a CapacityRequest),
}

impl<'a> Claimant<'a> {
    pub(crate) fn pod(self) -> Option<&'a PodRow> {
        match self {
            Self::Pod(pod) => Some(pod),
            Self::Placeholder | Self::Booking(_) => None,
        }
    }

    pub(crate) fn attachments(self) -> &'a [Attachment] {
        self.pod().map_or(&[], |pod| pod.attachments())
    }

    /// A placeholder is younger than any pod, so pods that are like it go first.
    pub(crate) fn created_unix_ms(self) -> i64 {
        self.pod().map_or(i64::MAX, |pod| pod.created_unix_ms)
    }
}
