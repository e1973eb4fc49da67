//! A machine that could go, as far as it alone tells, and the method by which it would.

use plimsoll_proto::rules::{GroupPolicy, Ledger, Veto, worth};
use plimsoll_proto::v1::{DeleteMark, Machine, Price, RemovalCause};
use plimsoll_proto::{Cluster, PodRow};

use super::usage::Usage;
use crate::digest::digest;
use crate::round::Round;
use crate::survey::{GroupView, Member};

/// One ground for removing a machine. No field has a default, so a new method must settle each.
pub(crate) struct Method {
    /// Whether the member is one for this method. A veto keeps it from the later methods too.
    pub applies: fn(&mut Round, &GroupView, &Member) -> Result<bool, Veto>,
    /// Whether it also works while scale-down is off, or the cluster is unhealthy.
    pub is_cleanup: bool,
    /// Whether the node must be below its utilisation threshold.
    pub needs_low_usage: bool,
    /// Whether a node stays if drains of nodes like it were undone by purchases.
    pub heeds_undone_drains: bool,
    pub pods: Pods,
    pub wait: Wait,
    /// The cause that is reported, given whether the group is still above its maximum.
    pub cause: fn(&Candidate, bool) -> Result<RemovalCause, Veto>,
    /// The cause in words.
    pub why: fn(&Cluster, &Candidate) -> String,
}

/// What a method does about a machine's pods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pods {
    /// The machine runs none, so no drain rule or work limit holds it.
    NothingToDrain,
    /// The drain rules apply, but the pods serve nobody where they are.
    NeedNoRoom,
    /// The drain rules apply, and the pods must fit on nodes that stay.
    NeedRoom,
}

/// What a machine waits for once it is found unneeded.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// It goes at once, and is never reported as unneeded.
    Nothing,
    /// The delays after a scale-up, a removal and a failure.
    Delays,
    /// Those delays, and a timer of its own: its milliseconds, and the setting for them.
    Timer(fn(&GroupPolicy) -> (i64, &'static str)),
}

pub(crate) struct Candidate<'a> {
    pub view: &'a GroupView<'a>,
    pub member: &'a Member<'a>,
    /// Its group's place in the survey, and its own in the group.
    pub group: usize,
    pub index: usize,
    pub method: &'static Method,
    /// Its method's place among all methods.
    pub rank: usize,
    /// Zero unless the method needs it to be low.
    pub usage: Usage,
    /// Whether it may go however busy it is, because an idle node of its group cannot.
    pub goes_for_an_idle_node: bool,
    /// Set if `--consolidate` may remove it, however busy it is.
    pub price: Option<Price>,
    /// The pods that a drain would evict.
    pub pods: Vec<&'a PodRow>,
    /// Names its timer.
    pub key: u64,
    /// Since when it has been unneeded, if it was so at the last decision.
    pub since: Option<i64>,
    /// Since when it has been steered, with `--steer`.
    pub steered_since: Option<i64>,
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
    pub(crate) fn skips_timers(&self) -> bool {
        matches!(self.method.wait, Wait::Nothing)
    }

    /// The fleet could do without a steered node all that time, so it counts toward the unneeded time.
    pub(crate) fn idle_since(&self) -> Option<i64> {
        self.since.into_iter().chain(self.steered_since).min()
    }

    pub(crate) fn is_rival(&self) -> bool {
        is_rival(self.member.machine)
    }

    /// Those that have been unneeded for longest keep their turn, so that timers can run out.
    /// Then come those with the fewest pods for their size.
    pub(crate) fn order(&self) -> impl Ord + use<> {
        self.order_before(i64::MAX)
    }

    /// The order as it was before the timers of this time began.
    pub(crate) fn order_before(&self, time: i64) -> impl Ord + use<> {
        let is_marked = self.member.machine.mark() == DeleteMark::Person;
        let usage = (self.usage.fraction * 1e6) as i64;
        let first = (
            !is_marked,
            !self.is_rival(),
            self.rank,
            !self.pods.is_empty(),
        );
        let size = self.member.node.map_or(0, |node| worth(&node.capacity));
        let evictions = (self.pods.len() as f64 / size.max(1) as f64 * 1e9) as i64;
        (
            first,
            self.since.filter(|x| *x < time).unwrap_or(i64::MAX),
            evictions,
            usage,
            self.key,
        )
    }

    /// Being above the maximum excuses a busy node only until enough others have gone.
    pub(crate) fn cause(&self, ledger: &Ledger) -> Result<RemovalCause, Veto> {
        let (bounds, account) = ledger.open_account(self.view.group)?;
        let above_max = account.least > bounds.max;
        if self.is_too_busy(above_max) {
            return Err(self.usage.too_high().into());
        }
        (self.method.cause)(self, above_max)
    }

    pub(crate) fn is_too_busy(&self, above_max: bool) -> bool {
        !(self.usage.is_low() || above_max || self.goes_for_an_idle_node)
    }

    pub(crate) fn why(&self, cluster: &Cluster, cause: RemovalCause) -> String {
        if cause != RemovalCause::AboveMax {
            return (self.method.why)(cluster, self);
        }
        let group = self.view.group;
        let max = group.bounds.map_or(0, |bounds| bounds.max);
        format!("{} is above its maximum of {max}", group.name)
    }
}
