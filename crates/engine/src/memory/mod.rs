//! What the engine carries from one decision to the next.
//!
//! Each change of these bytes is a write to a ConfigMap. So they hold the times at which things
//! happened, never the time of the decision, and every collection is ordered.

mod culprits;
mod drains;
mod older;
mod requests;
mod rests;
mod second_writer;
mod supply;
mod tide;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_proto::v1::{Group, Reason};
use plimsoll_proto::{Cluster, MAX_MEMORY_BYTES};
use prost::Message;

pub(crate) use drains::{UndoneDrains, load_of};
pub(crate) use requests::request_key;
pub(crate) use rests::{Strike, Subject};
pub(crate) use supply::Supply;
pub(crate) use tide::{Prospect, Tide};

/// Names the format and its version. Bytes that start otherwise read as no memory.
const HEADER: &[u8] = b"plimsoll-engine/1\n";

/// Stored memories have other data under the tags 3 and 21, which [`older`] reads.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Memory {
    /// By group id.
    #[prost(btree_map = "string, message", tag = "1")]
    pub groups: BTreeMap<String, GroupRecord>,
    /// Since when each node has been unneeded, by a digest of its UID and its machine's id.
    #[prost(btree_map = "fixed64, int64", tag = "2")]
    pub unneeded_since: BTreeMap<u64, i64>,
    /// The latest drains of underused nodes.
    #[prost(message, repeated, tag = "4")]
    pub drains: Vec<Drain>,
    /// The entries of `unneeded_since` whose nodes are closed for removal.
    #[prost(btree_map = "fixed64, int64", tag = "20")]
    pub shelved_timers: BTreeMap<u64, i64>,
    /// Each entry names, between commas, all the CapacityQuotas that keep a pod waiting. It is empty
    /// if only a limit on the whole cluster does. Buffers yield under those.
    #[prost(string, repeated, tag = "22")]
    pub starving_limits: Vec<String>,
    /// By [`request_key`].
    #[prost(btree_map = "fixed64, message", tag = "23")]
    pub bookings: BTreeMap<u64, Booking>,
    /// The request at which the work limit was reached. The next decision starts there.
    #[prost(fixed64, optional, tag = "24")]
    pub next_request: Option<u64>,
    #[prost(message, optional, tag = "25")]
    pub last_search: Option<LastSearch>,
    /// By the keys of their subjects.
    #[prost(btree_map = "fixed64, message", tag = "26")]
    rests: BTreeMap<u64, Rest>,
    /// Set in all that is written, so that the older tags are looked for only once.
    #[prost(bool, tag = "27")]
    has_no_older_tags: bool,
    /// Since when each node has been steered, by the key of its timer.
    #[prost(btree_map = "fixed64, int64", tag = "28")]
    pub steered_since: BTreeMap<u64, i64>,
    /// Kept only with `--consolidate`.
    #[prost(message, optional, tag = "29")]
    pub tide: Option<Tide>,
    /// Since when each zone has been down, by a digest of its name. It outlasts the dead nodes.
    #[prost(btree_map = "fixed64, int64", tag = "30")]
    pub zones_down: BTreeMap<u64, i64>,
    /// When each termination notice was first seen, by a digest of its node's name.
    #[prost(btree_map = "fixed64, int64", tag = "31")]
    pub notices: BTreeMap<u64, i64>,
}

/// What the search for cheaper nodes made of a large cluster, which stands until the next search.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct LastSearch {
    /// In Unix milliseconds.
    #[prost(int64, tag = "1")]
    pub until: i64,
    /// A digest of what would make it void.
    #[prost(fixed64, tag = "2")]
    pub inputs_digest: u64,
    /// By the keys of their timers.
    #[prost(btree_map = "fixed64, message", tag = "3")]
    pub nodes: BTreeMap<u64, SearchedNode>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SearchedNode {
    /// Why the node does not go now, if the search had a say in that.
    #[prost(message, optional, tag = "1")]
    pub reason: Option<Reason>,
    /// Whether it is unneeded all the same.
    #[prost(bool, tag = "2")]
    pub waits: bool,
    /// Whether it is in a move, so that its timer runs.
    #[prost(bool, tag = "3")]
    pub is_timed: bool,
    /// Whether it seemed unneeded, and is not.
    #[prost(bool, tag = "4")]
    pub stays: bool,
}

/// A ProvisioningRequest that holds room. Times are in Unix milliseconds.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Booking {
    #[prost(int64, tag = "1")]
    pub since: i64,
    /// Digests of the groups that grew for it.
    #[prost(fixed64, repeated, tag = "2")]
    pub groups: Vec<u64>,
    #[prost(int64, optional, tag = "3")]
    pub failed_at: Option<i64>,
    /// Why, until the request has been told.
    #[prost(string, tag = "4")]
    pub failure: String,
}

/// Times are in Unix milliseconds. Stored memories have other data under the tags 3, 9 and 21 to 23.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct GroupRecord {
    /// A digest of all that the group says about its nodes.
    #[prost(fixed64, tag = "1")]
    pub declaration: u64,
    /// When `declaration` was seen to change. Older machines may not be like new ones.
    #[prost(int64, optional, tag = "2")]
    pub edited_at: Option<i64>,
    /// An encoded sample of a member. Most decisions have no need to decode it.
    #[prost(bytes = "vec", tag = "4")]
    pub sample: Vec<u8>,
    #[prost(int64, optional, tag = "5")]
    pub grew_at: Option<i64>,
    #[prost(int64, optional, tag = "6")]
    pub shrank_at: Option<i64>,
    #[prost(int64, optional, tag = "7")]
    pub removal_failed_at: Option<i64>,
    #[prost(int64, optional, tag = "8")]
    pub resize_failed_at: Option<i64>,
    /// Sorted digests of the ids of machines that have already caused a backoff.
    #[prost(fixed64, repeated, tag = "10")]
    pub failed_machines: Vec<u64>,
    /// Replicas that have no Machine, oldest first.
    #[prost(message, repeated, tag = "11")]
    pub unbuilt: Vec<Unbuilt>,
    #[prost(message, optional, tag = "12")]
    pub observed: Option<ObservedCapacity>,
    /// Our last change of its size.
    #[prost(message, optional, tag = "20")]
    pub written: Option<Written>,
    /// Of the two newest nodes that have settled, the newest first. They may have gone since.
    #[prost(message, repeated, tag = "24")]
    pub shown_taints: Vec<ShownTaints>,
    /// Its [`Supply`]: none if it is proven.
    #[prost(message, optional, tag = "25")]
    trial: Option<Trial>,
    /// Since when its outdated Machines have been replaced toward `declaration`.
    #[prost(int64, optional, tag = "26")]
    pub renewing_since: Option<i64>,
}

/// The undeclared taints that a node has had at every look since it settled.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ShownTaints {
    #[prost(int64, tag = "1")]
    pub created_at: i64,
    /// The digest of its machine's id.
    #[prost(fixed64, tag = "2")]
    pub machine: u64,
    /// Digests of their keys.
    #[prost(fixed64, repeated, tag = "3")]
    pub keys: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Written {
    #[prost(int64, tag = "1")]
    pub at: i64,
    #[prost(int32, tag = "2")]
    pub from: i32,
    #[prost(int32, tag = "3")]
    pub to: i32,
    /// Whether it is too late for another's write to count as undoing it.
    #[prost(bool, tag = "4")]
    pub is_closed: bool,
    #[prost(bool, tag = "5")]
    pub has_given_a_node: bool,
    /// The seed of the leader that told of it. Each leader draws its own.
    #[prost(fixed64, tag = "6")]
    pub leader: u64,
}

/// What a group's nodes have shown that no single sample tells.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ObservedCapacity {
    /// The group's declaration when this was observed.
    #[prost(fixed64, tag = "1")]
    pub declaration: u64,
    /// The creation time of the newest node behind `deviceless` and `storage`.
    #[prost(int64, tag = "2")]
    pub newest_witness: i64,
    /// Digests of the first nodes that settled without a declared device.
    #[prost(fixed64, repeated, tag = "3")]
    pub deviceless: Vec<u64>,
    /// The room for a volume on an unused node, in bytes by storage class.
    #[prost(btree_map = "string, int64", tag = "4")]
    pub storage: BTreeMap<String, i64>,
    /// The most that one node's pods have used of each device that it did not list.
    #[prost(btree_map = "string, int64", tag = "5")]
    pub unlisted_devices: BTreeMap<String, i64>,
}

/// The failures of a group that has given no node since. Times are in Unix milliseconds.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Trial {
    /// The first.
    #[prost(int64, tag = "1")]
    pub since: i64,
    /// The latest.
    #[prost(int64, tag = "2")]
    pub failed_at: i64,
    /// When the node was ordered that last failed to come.
    #[prost(int64, tag = "3")]
    pub ordered_at: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Unbuilt {
    #[prost(int64, tag = "1")]
    pub since: i64,
    #[prost(uint32, tag = "2")]
    pub replicas: u32,
    /// Whether the provision time has passed, and the group was backed off for it.
    #[prost(bool, tag = "3")]
    pub overdue: bool,
}

/// See [`rests`]. Times are in Unix milliseconds.
#[derive(Clone, PartialEq, Message)]
struct Rest {
    /// The time of the latest strike, and the start of the rest.
    #[prost(int64, tag = "1")]
    struck_at: i64,
    #[prost(uint32, tag = "2")]
    strikes: u32,
    #[prost(string, tag = "3")]
    cause: String,
    /// When a failure was put down to chance. No second one is.
    #[prost(int64, optional, tag = "4")]
    excused_at: Option<i64>,
    #[prost(int64, tag = "5")]
    forgotten_at: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Drain {
    /// The digest of its operation's id.
    #[prost(fixed64, tag = "1")]
    pub operation: u64,
    /// A digest of the shapes of the node's pods, with their numbers.
    #[prost(fixed64, tag = "2")]
    pub load: u64,
    /// Sorted: the digest of each pod's workload or, if it has none, its shape. A successor's shape
    /// is often another, by the labels that its controller and its binding give it.
    #[prost(fixed64, repeated, tag = "3")]
    pub owners: Vec<u64>,
    /// How many pods the cluster had, without those that belong to a node.
    #[prost(uint64, tag = "4")]
    pub cluster_pods: u64,
    #[prost(int64, tag = "5")]
    pub began_at: i64,
    #[prost(int64, optional, tag = "6")]
    pub ended_at: Option<i64>,
    /// Whether a node had to be bought for one of its pods, or `found_no_room` is set.
    #[prost(bool, tag = "7")]
    pub was_undone: bool,
    /// If its pods took a buffer's room on a node of some group: the digest of that group's id.
    #[prost(fixed64, optional, tag = "8")]
    pub took_room_in: Option<u64>,
    /// Whether the actuator stopped it, because a pod had no room elsewhere.
    #[prost(bool, tag = "9")]
    pub found_no_room: bool,
}

impl Memory {
    pub(crate) fn read(cluster: &Cluster, bytes: &[u8]) -> Self {
        let body = bytes.strip_prefix(HEADER).unwrap_or_default();
        let mut memory = Self::decode(body).unwrap_or_default();
        if !std::mem::replace(&mut memory.has_no_older_tags, true) {
            memory.read_older_tags(cluster, body);
        }
        memory
    }

    /// A new group of the same name must not inherit the failures of one that has gone.
    pub(crate) fn forget_departed_groups(&mut self, cluster: &Cluster) {
        let has_gone = |id: &String, _: &mut _| !cluster.groups().contains_key(id);
        for (id, _) in self.groups.extract_if(.., has_gone) {
            self.rests.remove(&Subject::Growth(&id).key());
            self.rests.remove(&Subject::Shrink(&id).key());
        }
    }

    pub(crate) fn group(&mut self, group: &Group) -> &mut GroupRecord {
        self.groups.entry(group.id.clone()).or_default()
    }

    /// At most [`MAX_MEMORY_BYTES`]. Samples give way first, those of the largest groups before
    /// the others: a group with members can be sampled again.
    pub(crate) fn write(mut self, cluster: &Cluster) -> Vec<u8> {
        let room = MAX_MEMORY_BYTES - HEADER.len();
        let mut excess = self.encoded_len().saturating_sub(room);
        if excess > 0 {
            let mut records: Vec<_> = self.groups.iter_mut().collect();
            records.sort_by_key(|(id, _)| Reverse(cluster.groups().get(*id).map(|x| x.replicas)));
            for (_, record) in records {
                if excess > 0 {
                    excess = excess.saturating_sub(std::mem::take(&mut record.sample).len());
                }
            }
            while self.encoded_len() > room {
                self = self.smaller();
            }
        }
        let mut bytes = HEADER.to_vec();
        bytes.extend(self.encode_to_vec());
        bytes
    }

    /// Forgets half of whichever part frees the most, so that one swollen part costs no other.
    fn smaller(self) -> Self {
        let cuts: [fn(&mut Self); 11] = [
            |x| halve(&mut x.notices),
            |x| halve(&mut x.zones_down),
            |x| halve(&mut x.groups),
            |x| halve(&mut x.unneeded_since),
            |x| halve(&mut x.steered_since),
            |x| halve(&mut x.rests),
            |x| halve(&mut x.drains),
            |x| halve(&mut x.shelved_timers),
            |x| halve(&mut x.starving_limits),
            |x| halve(&mut x.bookings),
            |x| x.last_search = None,
        ];
        let after = |cut: fn(&mut Self)| {
            let mut rest = self.clone();
            cut(&mut rest);
            rest
        };
        let smallest = cuts.into_iter().map(after).min_by_key(Self::encoded_len);
        // If no cut helps, all is forgotten, so that the caller's loop always ends.
        smallest
            .filter(|rest| rest.encoded_len() < self.encoded_len())
            .unwrap_or_default()
    }
}

/// Keeps every second entry, and so none of one.
fn halve<C: Default + IntoIterator + FromIterator<C::Item>>(part: &mut C) {
    *part = std::mem::take(part)
        .into_iter()
        .skip(1)
        .step_by(2)
        .collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swollen_part_is_cut_to_fit_and_the_timers_stay() {
        fn many<V: Default>() -> BTreeMap<u64, V> {
            (1..80_000).map(|key| (key, V::default())).collect()
        }
        let swellings: [fn(&mut Memory); 5] = [
            |x| x.bookings = many(),
            |x| x.rests = many(),
            |x| x.shelved_timers = many(),
            |x| x.starving_limits = vec!["q".repeat(MAX_MEMORY_BYTES)],
            |x| x.last_search.get_or_insert_default().nodes = many(),
        ];
        for swell in swellings {
            let mut memory = Memory::default();
            memory.unneeded_since.insert(1, 2);
            swell(&mut memory);
            assert!(memory.encoded_len() > MAX_MEMORY_BYTES);
            let bytes = memory.write(&Cluster::default());
            assert!(bytes.len() <= MAX_MEMORY_BYTES);
            assert_eq!(
                Memory::read(&Cluster::default(), &bytes).unneeded_since,
                [(1, 2)].into()
            );
        }
    }
}
