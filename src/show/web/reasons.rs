//! Pending pods and kept nodes, by reason.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use plimsoll_actuator::explain::NO_REASON;
use plimsoll_proto::v1::{Reason, ReasonCode, SubjectKind};

use super::look::Look;
use super::parts::{Links, address, card, prose};
use crate::show::text::{Wording, count, label, until};

/// A scheduler that runs has looked at a pod long before this.
const SCHEDULER_PATIENCE_MS: i64 = 20_000;

/// How much of a list is shown.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub reasons: usize,
    /// Of each reason.
    pub subjects: usize,
}

impl Cut {
    pub(crate) const LONG: Self = Self {
        reasons: 200,
        subjects: 100,
    };

    fn of(links: Links) -> Self {
        match links {
            Links::None => Self::LONG,
            Links::Live => Self {
                reasons: 6,
                subjects: 6,
            },
        }
    }
}

/// Whether a pod with this reason waits for a person, or for a group to recover.
fn is_stuck(reason: &Reason, now: i64) -> bool {
    use ReasonCode::*;
    let since = Wording::of(reason).since_unix_ms;
    if since.is_some_and(|since| now.saturating_sub(since) > SCHEDULER_PATIENCE_MS) {
        return true;
    }
    let passes = matches!(
        reason.code(),
        ScalingUp
            | NodeOnItsWay
            | FitsExistingNode
            | AwaitingScheduler
            | PodTooYoung
            | Gated
            | Expendable
            | ConsumesRequest
    );
    reason.kind() == SubjectKind::Pod && !passes && reason.message != NO_REASON
}

pub(crate) fn subjects<'a>(reasons: impl IntoIterator<Item = &'a Reason>) -> usize {
    reasons
        .into_iter()
        .map(|reason| reason.subjects.len())
        .sum()
}

pub(crate) fn heading(code: ReasonCode) -> String {
    match code {
        ReasonCode::Unspecified => "other".into(),
        ReasonCode::Utilized => "in use".into(),
        ReasonCode::WaitingUnneeded => "unneeded, on a timer".into(),
        ReasonCode::PodBudget => "held by a disruption budget".into(),
        ReasonCode::LocalVolume => "holds a local volume".into(),
        ReasonCode::WorkloadNotReady => "too few replicas are Ready".into(),
        ReasonCode::GroupAtMin => "group at its minimum".into(),
        ReasonCode::Parallelism => "waiting for a turn".into(),
        code => label(code),
    }
}

/// The answer, then what would change it, and when.
pub(crate) fn in_words(reason: &Reason, now: i64) -> Markup {
    let words = Wording::of(reason);
    html! {
        p.answer { (prose(&words.answer)) }
        @if !words.details.is_empty() { ul.details { @for detail in &words.details { li { (prose(detail)) } } } }
        @if let Some(age) = words.age(now) { p.next { span { "Waits" } (age) } }
        @for (index, remedy) in words.remedies.iter().enumerate() {
            p.next { span { @if index == 0 { "Next" } @else { "or" } } span { (prose(remedy)) } }
        }
        @if let Some(end) = words.ends_unix_ms { p.next { span { "Ends" } (until(end, now)) } }
    }
}

/// `rest` leads to more.
pub(crate) fn list(
    reasons: &[&Reason],
    cut: Cut,
    now: i64,
    links: Links,
    rest: Option<&str>,
) -> Markup {
    let more = |number: usize, what: &str| {
        html! {
            @if number > 0 {
                @let text = format!("and {}", count(number, &format!("more {what}")));
                @if let Some(rest) = rest { a.more href=(rest) { (text) } } @else { span.more { (text) } }
            }
        }
    };
    html! {
        @for reason in reasons.iter().take(cut.reasons) {
            div.reason.stuck[is_stuck(reason, now)] data-key=(reason.code().as_str_name()) {
                (in_words(reason, now))
                p.names {
                    @for id in reason.subjects.iter().take(cut.subjects) { (links.to(reason.kind(), id)) " " }
                    (more(reason.subjects.len().saturating_sub(cut.subjects), &label(reason.kind())))
                }
            }
        }
        (more(reasons.len().saturating_sub(cut.reasons), "reason"))
    }
}

impl Look {
    /// Those that need a person come first.
    pub(crate) fn pending(&self) -> Vec<&Reason> {
        let mut reasons = Vec::from_iter(self.about(SubjectKind::Pod));
        reasons.sort_by_key(|x| {
            (
                !is_stuck(x, self.status.now_unix_ms),
                Reverse(x.subjects.len()),
            )
        });
        reasons
    }

    pub(crate) fn stuck_pods(&self) -> usize {
        let now = self.status.now_unix_ms;
        subjects(self.about(SubjectKind::Pod).filter(|x| is_stuck(x, now)))
    }

    /// Why groups, buffers and requests stand as they do, if any has a reason.
    pub fn others_card(&self) -> Markup {
        let kinds = [
            SubjectKind::Request,
            SubjectKind::Buffer,
            SubjectKind::Group,
        ];
        let reasons = Vec::from_iter(kinds.into_iter().flat_map(|kind| self.about(kind)));
        let content = list(
            &reasons,
            Cut::LONG,
            self.status.now_unix_ms,
            Links::None,
            None,
        );
        html! { @if !reasons.is_empty() { (card("Groups, buffers and requests", content)) } }
    }

    pub fn pending_card(&self, title: &str, links: Links) -> Markup {
        let (reasons, rest) = (
            self.pending(),
            (links == Links::Live).then_some("list?kind=pod"),
        );
        card(
            title,
            html! {
                @if reasons.is_empty() { p.empty { "Every pod has a node." } }
                (list(&reasons, Cut::of(links), self.status.now_unix_ms, links, rest))
            },
        )
    }

    pub fn nodes_card(&self, links: Links) -> Markup {
        let mut by_code: BTreeMap<ReasonCode, Vec<&Reason>> = BTreeMap::new();
        for reason in self.about(SubjectKind::Node) {
            by_code.entry(reason.code()).or_default().push(reason);
        }
        let mut by_code = Vec::from_iter(by_code);
        by_code.sort_by_cached_key(|(_, reasons)| Reverse(subjects(reasons.iter().copied())));
        let (all, now) = (
            subjects(self.about(SubjectKind::Node)),
            self.status.now_unix_ms,
        );
        card(
            "Why each node stays",
            html! {
                @for reason in self.about(SubjectKind::Unspecified) { div.reason.stuck { (in_words(reason, now)) } }
                @if by_code.is_empty() { p.empty { "No node has a reason of its own." } }
                @for (code, reasons) in &by_code {
                    @let nodes = subjects(reasons.iter().copied());
                    @let rest = address("list", &[("kind", "node"), ("code", code.as_str_name())]);
                    details.share data-key=(code.as_str_name()) {
                        summary {
                            span { (heading(*code)) }
                            svg aria-hidden="true" { rect height="100%" rx="3" width={ (100 * nodes / all.max(1)) "%" } {} }
                            b { (nodes) }
                        }
                        (list(reasons, Cut::of(links), now, links, (links == Links::Live).then_some(&rest)))
                    }
                }
            },
        )
    }
}
