//! A machine that could go, as far as it alone tells.

use plimsoll_proto::v1::{DeleteMark, Machine, Pod, RemovalCause};
use plimsoll_proto::{Cluster, rules, words};

use super::usage::Usage;
use crate::digest::digest;
use crate::round::count;
use crate::survey::{GroupView, Member};

/// On what grounds a machine could go, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grounds {
    Failed,
    NeverJoined,
    /// It is still booting, and its group is above its maximum.
    Surplus,
    /// Its kubelet has been unready for the configured time, so its pods need no room.
    Dead,
    /// Its node has been deleted.
    Lost,
    /// Its node is unready, but its pods may be running.
    Unready,
    Idle,
}

pub(crate) struct Candidate<'a> {
    pub view: &'a GroupView<'a>,
    pub member: &'a Member<'a>,
    /// Its group's place in the survey, and its own in the group.
    pub group: usize,
    pub index: usize,
    pub grounds: Grounds,
    pub usage: Usage,
    /// Whether it may go however busy it is, because an idle node of its group cannot.
    pub stands_in: bool,
    /// The pods that a drain would evict.
    pub pods: Vec<&'a Pod>,
    /// Names its timer.
    pub key: u64,
    /// Since when it has been unneeded, if it was so at the last decision.
    pub since: Option<i64>,
}

/// Whether a controller might take the machine in place of a healthy one that is marked.
pub(crate) fn is_rival(machine: &Machine) -> bool {
    machine.mark() != DeleteMark::Unspecified || machine.broken || machine.node.is_empty()
}

/// Names a member's timer.
pub(crate) fn timer_key(member: &Member) -> u64 {
    digest(&member.machine.id) ^ member.node.map_or(0, |x| digest(&x.uid).rotate_left(1))
}

impl Candidate<'_> {
    /// Whether it runs nothing and never will, or is not wanted to. No timer or delay holds it.
    pub(crate) fn skips_timers(&self) -> bool {
        self.grounds <= Grounds::Surplus
    }

    pub(crate) fn is_rival(&self) -> bool {
        is_rival(self.member.machine)
    }

    /// Those that have been unneeded for longest keep their turn, so that timers can run out.
    pub(crate) fn order(&self) -> impl Ord + use<> {
        let is_marked = self.member.machine.mark() == DeleteMark::Person;
        let usage = (self.usage.fraction * 1e6) as i64;
        let first = (
            !is_marked,
            !self.is_rival(),
            self.grounds,
            !self.pods.is_empty(),
        );
        (first, self.since.unwrap_or(i64::MAX), usage, self.key)
    }

    pub(crate) fn why(&self, cluster: &Cluster, cause: RemovalCause) -> String {
        let (machine, group) = (self.member.machine, self.view.group);
        match (cause, self.grounds) {
            (RemovalCause::AboveMax, _) => {
                let max = group.bounds.map_or(0, |bounds| bounds.max);
                format!("{} is above its maximum of {max}", group.name)
            }
            (_, Grounds::Failed) if machine.error.is_empty() => "the machine has failed".into(),
            (_, Grounds::Failed) => format!(
                "the machine has failed: {}",
                words::brief(&machine.error, 160)
            ),
            (_, Grounds::NeverJoined) => "no node came within the provision time".into(),
            (_, Grounds::Lost) => "its node was deleted, and did not come back".into(),
            (_, Grounds::Dead | Grounds::Unready) => {
                "its node has been unready for too long".into()
            }
            _ if self.stands_in && !self.usage.is_low() => format!(
                "{} has an idle node that cannot go before this one, and there is room elsewhere for {}",
                group.name,
                count(self.pods.len(), "pod")
            ),
            _ if self.pods.is_empty() => "no pod needs its node".into(),
            _ => format!(
                "{}, and {}",
                self.usage.in_words(),
                self.fate_of_pods(cluster)
            ),
        }
    }

    /// No room is sought for expendable pods, so none is claimed.
    fn fate_of_pods(&self, cluster: &Cluster) -> String {
        let shapes = self.pods.iter().filter_map(|pod| cluster.shape(pod.shape));
        let expendable = shapes.filter(|x| rules::is_expendable(cluster, x)).count();
        let homeless = format!(
            "no room is kept for {}",
            count(expendable, "expendable pod")
        );
        match self.pods.len() - expendable {
            0 => homeless,
            moved if expendable == 0 => {
                format!("there is room elsewhere for {}", count(moved, "pod"))
            }
            moved => format!(
                "there is room elsewhere for {}; {homeless}",
                count(moved, "pod")
            ),
        }
    }
}
