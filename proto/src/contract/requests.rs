//! What a ProvisioningRequest's own fields say.

use super::v1::CapacityRequest;

/// For how long room is kept after a request is provisioned, as by Cluster Autoscaler.
pub const BOOKING_MS: i64 = 600_000;

impl CapacityRequest {
    pub fn pods(&self) -> i32 {
        let counts = self.pod_sets.iter().map(|set| set.count.max(0));
        counts.fold(0, i32::saturating_add)
    }

    pub fn uid(&self) -> &str {
        self.origin.as_ref().map_or("", |origin| &origin.uid)
    }

    /// When its time is up, whether it waits or is booked.
    pub fn ends_at(&self) -> i64 {
        self.booked_until_unix_ms.unwrap_or(self.expires_unix_ms)
    }
}
