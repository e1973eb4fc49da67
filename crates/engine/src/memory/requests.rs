//! The ProvisioningRequests that hold room and are not provisioned yet, and what was bought for them.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{CapacityRequest, Machine};

use super::{Booking, Memory};
use crate::digest::digest;

const MOST_BOOKINGS: usize = 1000;
/// For how long the nodes of a request that has failed go at once. Some are still booting.
const GIVE_BACK_MS: i64 = 3_600_000;
/// Creation times are rounded down, and a controller takes a moment.
const SLACK_MS: i64 = 10_000;

pub(crate) fn request_key(request: &CapacityRequest) -> u64 {
    digest(&request.id) ^ digest(request.uid()).rotate_left(1)
}

impl Memory {
    /// A request that goes before it is provisioned has failed.
    pub(crate) fn review_bookings(&mut self, cluster: &Cluster, now: i64) {
        if self.bookings.is_empty() {
            return;
        }
        let requests = cluster.requests().values().map(|x| (request_key(x), x));
        let requests = rustc_hash::FxHashMap::from_iter(requests);
        self.bookings
            .retain(|key, booking| match requests.get(key) {
                Some(request) => request.booked_until_unix_ms.is_none(),
                None => {
                    booking.failure.clear();
                    let failed_at = *booking.failed_at.get_or_insert(now);
                    !booking.groups.is_empty() && now.saturating_sub(failed_at) < GIVE_BACK_MS
                }
            });
    }

    pub(crate) fn book<'g>(
        &mut self,
        request: &CapacityRequest,
        groups: impl Iterator<Item = &'g String>,
        now: i64,
    ) {
        let key = request_key(request);
        if self.bookings.len() < MOST_BOOKINGS || self.bookings.contains_key(&key) {
            let booking = self.bookings.entry(key).or_insert(Booking {
                since: now,
                ..Booking::default()
            });
            booking.groups.extend(groups.map(digest));
            booking.groups.sort_unstable();
            booking.groups.dedup();
        }
    }

    /// Whether the machine seems to have been bought for a request that has failed.
    pub(crate) fn is_given_back(&self, machine: &Machine) -> bool {
        self.bookings.values().any(|booking| {
            let times =
                |end: i64| booking.since.saturating_sub(SLACK_MS)..=end.saturating_add(SLACK_MS);
            booking
                .failed_at
                .is_some_and(|end| times(end).contains(&machine.created_unix_ms))
                && booking.groups.contains(&digest(&machine.group))
        })
    }
}
