//! What lives as long as the process, leading or not.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_proto::v1::{
    DecisionSummary, Outcome, Reason, ReasonCode, ReplacementStatus, Savings, Verdict,
};
use plimsoll_proto::words::brief;
use tonic::transport::Channel;

use super::view::View;
use crate::api::Api;
use crate::guard::MAX_OPERATIONS;
use crate::observe::{Call, KEPT, Observer};
use crate::settings::{Links, Settings};

pub(crate) struct Process {
    pub settings: Settings,
    /// Its writes are bound by no Lease. A term has its own.
    pub api: Api,
    pub collector: Channel,
    pub engine: Channel,
    pub observer: Arc<Observer>,
    pub view: View,
    pub latest: Mutex<Latest>,
}

/// The latest answers, decisions and outcomes, kept for the status and the reports.
#[derive(Default)]
pub(crate) struct Latest {
    pub lease_holder: String,
    pub scale_up: Answer,
    pub scale_down: Answer,
    /// The nodes that will go once their timers end.
    pub unneeded: Vec<String>,
    /// How many nodes are steered.
    pub steered: usize,
    pub savings: Option<Savings>,
    pub decisions: VecDeque<DecisionSummary>,
    /// The latest, and all that the engine has yet to be told of.
    pub outcomes: VecDeque<Outcome>,
    /// Those that have ended.
    pub replacements: VecDeque<ReplacementStatus>,
}

/// The engine's latest answer to one of the two calls.
#[derive(Default)]
pub(crate) struct Answer {
    pub reasons: Vec<Reason>,
    pub verdicts: Vec<Verdict>,
}

impl Process {
    pub(crate) fn new(settings: Settings, links: Links) -> Self {
        let observer = Arc::new(Observer::new(&settings));
        let api = Api::new(&settings, &links, observer.clone());
        Self {
            view: View::new(api.random()),
            settings,
            api,
            collector: links.collector,
            engine: links.engine,
            observer,
            latest: Mutex::default(),
        }
    }

    pub(crate) fn now(&self) -> i64 {
        self.observer.now()
    }
}

impl Latest {
    /// Names the namespaces for which the engine does less than they ask, if there are any.
    pub(crate) fn over_share(&self) -> Option<String> {
        let reasons = self.scale_up.reasons.iter().chain(&self.scale_down.reasons);
        let over = reasons.filter(|x| x.code() == ReasonCode::OverShare);
        let names = BTreeSet::from_iter(over.filter_map(|x| x.names.get("namespace")));
        let names = Vec::from_iter(names.into_iter().map(String::as_str)).join(", ");
        (!names.is_empty()).then(|| {
            format!(
                "these namespaces ask for more than their share, and `plimsoll explain` tells of what: {}",
                brief(&names, 300)
            )
        })
    }

    pub(crate) fn add_outcome(&mut self, outcome: Outcome) {
        // No more can end between two decisions than were in flight.
        if self.outcomes.len() == KEPT + MAX_OPERATIONS {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back(outcome);
    }

    /// The engine has answered a request with this many of the oldest outcomes.
    pub(crate) fn note_told(&mut self, outcomes: usize) {
        let excess = self.outcomes.len().saturating_sub(KEPT);
        self.outcomes.drain(..excess.min(outcomes));
    }

    /// Those that have ended, and then these.
    pub(crate) fn replacements_and(
        &self,
        in_flight: Vec<ReplacementStatus>,
    ) -> Vec<ReplacementStatus> {
        self.replacements.iter().cloned().chain(in_flight).collect()
    }

    pub(crate) fn answer(&mut self, call: Call) -> &mut Answer {
        match call {
            Call::ScaleUp => &mut self.scale_up,
            Call::ScaleDown => &mut self.scale_down,
        }
    }
}

pub(crate) fn with_details(reasons: &[Reason]) -> impl Iterator<Item = &Reason> {
    reasons
        .iter()
        .flat_map(|reason| std::iter::once(reason).chain(&reason.details))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_stays_until_the_engine_has_been_told_of_it() {
        let mut latest = Latest::default();
        for ended_unix_ms in 0..300 {
            latest.add_outcome(Outcome {
                ended_unix_ms,
                ..Outcome::default()
            });
        }
        let oldest_after = |told| {
            latest.note_told(told);
            latest.outcomes[0].ended_unix_ms
        };
        assert_eq!([0, 50, 250].map(oldest_after), [0, 50, 200]);
    }
}
