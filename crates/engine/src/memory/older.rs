//! Reads the rests and trials of a memory that was stored before they had one form.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use prost::Message;

use super::rests::MOST_DOUBLINGS;
use super::{Memory, Rest, Subject, Trial};

/// The tags of [`Memory`] that are no longer written.
#[derive(Clone, PartialEq, Message)]
struct OlderMemory {
    #[prost(btree_map = "string, message", tag = "1")]
    groups: BTreeMap<String, OlderGroup>,
    /// By the digest of a machine's id.
    #[prost(btree_map = "fixed64, message", tag = "3")]
    failed_removals: BTreeMap<u64, FailedRemoval>,
    /// When each replacement was given up, by its key.
    #[prost(btree_map = "fixed64, int64", tag = "21")]
    failed_moves: BTreeMap<u64, i64>,
}

#[derive(Clone, PartialEq, Message)]
struct OlderGroup {
    #[prost(message, optional, tag = "9")]
    growth: Option<Backoff>,
    #[prost(message, optional, tag = "21")]
    shrink: Option<Backoff>,
}

#[derive(Clone, PartialEq, Message)]
struct Backoff {
    #[prost(int64, tag = "1")]
    until: i64,
    #[prost(int64, tag = "2")]
    length_ms: i64,
    #[prost(int64, tag = "3")]
    failed_at: i64,
    #[prost(string, tag = "4")]
    cause: String,
    #[prost(int64, optional, tag = "5")]
    ordered_at: Option<i64>,
    #[prost(bool, tag = "6")]
    has_delivered: bool,
    #[prost(int64, optional, tag = "7")]
    first_failed_at: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
struct FailedRemoval {
    #[prost(int64, tag = "1")]
    at: i64,
    #[prost(uint32, tag = "2")]
    failures: u32,
    #[prost(uint32, tag = "3")]
    abandoned: u32,
}

impl Memory {
    /// `body` is what this memory was decoded from.
    pub(super) fn read_older_tags(&mut self, cluster: &Cluster, body: &[u8]) {
        let older = OlderMemory::decode(body).unwrap_or_default();
        for (id, OlderGroup { growth, shrink }) in older.groups {
            let unproven = growth.as_ref().filter(|x| !x.has_delivered);
            self.groups.entry(id.clone()).or_default().trial = unproven.map(|x| Trial {
                since: x.first_failed_at.unwrap_or(x.failed_at),
                failed_at: x.failed_at,
                ordered_at: x.ordered_at.unwrap_or(x.failed_at),
            });
            let rests = [
                (Subject::Growth(&id), growth),
                (Subject::Shrink(&id), shrink),
            ];
            for (subject, old) in rests.into_iter().filter_map(|x| Some((x.0, x.1?))) {
                let terms = subject.terms(cluster);
                let shorter = (0..MOST_DOUBLINGS).take_while(|x| terms.length(*x) < old.length_ms);
                let strikes = shorter.count() as u32;
                // The rest ends when it would have, even if the settings have changed.
                let at = old.until.saturating_sub(terms.length(strikes));
                let rest = Rest {
                    cause: old.cause,
                    ..rest(cluster, subject, at, strikes)
                };
                self.rests.insert(subject.key(), rest);
            }
        }
        for (key, old) in older.failed_removals {
            let strikes = old.failures.saturating_add(old.abandoned.saturating_sub(1));
            let rest = Rest {
                excused_at: (old.abandoned > 0).then_some(old.at),
                ..rest(cluster, Subject::Removal(""), old.at, strikes)
            };
            self.rests.insert(key, rest);
        }
        for (key, at) in older.failed_moves {
            (self.rests).insert(key, rest(cluster, Subject::Move(key), at, 1));
        }
    }
}

fn rest(cluster: &Cluster, subject: Subject, struck_at: i64, strikes: u32) -> Rest {
    Rest {
        struck_at,
        strikes,
        forgotten_at: subject.terms(cluster).forgotten_at(struck_at, strikes),
        ..Rest::default()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Group, Snapshot};

    use super::super::HEADER;
    use super::*;

    #[test]
    fn each_older_rest_ends_when_it_would_have() {
        const AT: i64 = 1_800_000_000_000;
        let minutes = |minutes: i64| Some(AT + minutes * 60_000);
        let backoff = |length: i64| Backoff {
            until: AT + length * 60_000,
            length_ms: length * 60_000,
            failed_at: AT,
            ..Backoff::default()
        };
        let group = OlderGroup {
            growth: Some(backoff(20)),
            shrink: Some(backoff(5)),
        };
        let removal = FailedRemoval {
            at: AT,
            failures: 1,
            abandoned: 2,
        };
        let older = OlderMemory {
            groups: [("a".into(), group)].into(),
            failed_removals: [(Subject::Removal("a-0").key(), removal)].into(),
            failed_moves: [(7, AT)].into(),
        };
        let cluster = Cluster::from(Snapshot::with_default_policy());
        let first = Memory::read(&cluster, &[HEADER, &older.encode_to_vec()].concat());
        let memory = Memory::read(&cluster, &first.write(&cluster));

        let group = Group {
            id: "a".into(),
            ..Group::default()
        };
        let reasons = [
            memory.rest_from_growing(&cluster, &group, AT),
            memory.rest_from_shrinking(&cluster, &group, AT),
            memory.rest_from_removal(&cluster, "a-0", false, AT),
            memory.check_move(&cluster, 7, AT).err().map(|x| *x),
        ];
        let ends = reasons.map(|reason| reason?.until_unix_ms);
        assert_eq!(ends, [20, 5, 12, 24 * 60].map(minutes));
        assert_eq!(memory.groups["a"].trial.map(|x| x.since), Some(AT));
    }
}
