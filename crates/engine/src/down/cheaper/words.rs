//! Moves, and why a node has none, in words.

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Price, Reason, ReasonCode};
use plimsoll_proto::{Cluster, PodRow};

use super::search::{least_saving, least_share};
use super::window::Move;
use crate::round::count;
use crate::survey::Survey;

impl Move {
    /// Such as "replacing 2 nodes with 1 of b saves 3.00 an hour (75%), and moves 4 pods".
    pub(super) fn in_words(&self, survey: &Survey, saves: &str) -> String {
        let old = count(self.candidates.len(), "node");
        let new = self
            .nodes
            .iter()
            .map(|(group, n)| format!("{n} of {}", survey.groups[*group].group.name));
        let deed = match Vec::from_iter(new).join(" and ") {
            new if new.is_empty() => format!("removing {old}"),
            new => format!("replacing {old} with {new}"),
        };
        let percent = self.saving as f64 * 100.0 / self.old_price as f64;
        let (saving, pods) = (self.price(self.saving), count(self.evictions, "pod"));
        format!(
            "{deed}, which moves {pods}, {saves} {saving} an hour ({}%)",
            (percent + 1e-9).floor()
        )
    }

    fn price(&self, hourly_micros: i64) -> Price {
        Price {
            hourly_micros,
            estimated: self.estimated,
        }
    }

    pub(super) fn hindered_by(&self, survey: &Survey, obstacle: Reason) -> Reason {
        let message = format!(
            "{}, but {}",
            self.in_words(survey, "would save"),
            obstacle.message
        );
        Reason {
            message,
            ..obstacle
        }
        .with_number("hourly_saving_micros", self.saving)
    }

    pub(super) fn check_saving(&self, cluster: &Cluster) -> Result<(), Veto> {
        let least = least_saving(cluster, self.old_price, self.estimated);
        if self.saving >= least {
            return Ok(());
        }
        let percent = (least_share(cluster, self.estimated) * 1e4).round() / 100.0;
        let message = format!(
            "the least that would do is {} ({percent}%)",
            self.price(least)
        );
        let remedy = match self.estimated {
            true => "Give the groups prices; estimates are too rough for small savings.",
            false => "Lower --consolidation-min-saving.",
        };
        let reason = Reason::new(ReasonCode::NothingCheaper, message).with_remedy(remedy);
        Err(reason.with_number("least_saving_micros", least).into())
    }
}

pub(super) fn nothing_cheaper(price: Price) -> Reason {
    let message = format!("it costs {price} an hour, and nothing cheaper was found for its pods");
    Reason::new(ReasonCode::NothingCheaper, message)
        .with_remedy("Lower its pods' requests, or add a group of cheaper or smaller machines.")
        .with_number("hourly_price_micros", price.hourly_micros)
}

pub(super) fn another_goes_first() -> Reason {
    Reason::new(
        ReasonCode::Parallelism,
        "it waits its turn: a move that is worth more goes first",
    )
    .with_remedy("It is judged again once that has been made.")
}

pub(super) fn not_searched() -> Reason {
    let message = "it is busy, and the search for cheaper nodes has not come to it";
    Reason::new(ReasonCode::NothingCheaper, message).with_remedy(
        "The most wasteful nodes are looked at in each decision, and the others in turn.",
    )
}

pub(super) fn job_runs(pod: &PodRow) -> Reason {
    let message = format!(
        "pod {} is a Job's, and would lose its work in a move",
        pod.id
    );
    Reason::new(ReasonCode::PodMustComplete, message)
        .with_remedy("It ends when the pod does.")
        .with_name("pod", &pod.id)
}
