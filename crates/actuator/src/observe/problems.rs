//! The actuator's own problems.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_proto::v1::Problem;
use plimsoll_proto::words::printable;

use super::Observer;

/// What a problem concerns. Each has at most one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trouble {
    Collector,
    DeletionCosts,
    Engine,
    History,
    Holds,
    Journal,
    Lease,
    LostJournal,
    Memory,
    OtherAutoscaler,
    Recording,
    Shares,
    Sweep,
    Sync,
    Takeover,
}

impl Trouble {
    /// The status shows these, and people's scripts rely on them.
    fn id(self) -> &'static str {
        match self {
            Self::Collector => "collector",
            Self::DeletionCosts => "deletion costs",
            Self::Engine => "engine",
            Self::History => "history",
            Self::Holds => "holds",
            Self::Journal => "journal",
            Self::Lease => "lease",
            Self::LostJournal => "lost journal",
            Self::Memory => "memory",
            Self::OtherAutoscaler => "other autoscaler",
            Self::Recording => "recording",
            Self::Shares => "shares",
            Self::Sweep => "sweep",
            Self::Sync => "sync",
            Self::Takeover => "takeover",
        }
    }
}

#[derive(Default)]
pub(super) struct Problems(BTreeMap<Trouble, Standing>);

struct Standing {
    message: String,
    /// When a problem that has been mended stops being shown, in Unix milliseconds.
    lapses: Option<i64>,
}

impl Problems {
    fn at(&mut self, now: i64) -> &mut BTreeMap<Trouble, Standing> {
        (self.0).retain(|_, problem| problem.lapses.is_none_or(|end| now < end));
        &mut self.0
    }
}

impl Observer {
    /// Records a problem, and logs it unless it is the one already recorded.
    pub(crate) fn set_problem(&self, about: Trouble, message: impl ToString) {
        let message = printable(&message.to_string());
        let problem = Standing {
            message: message.clone(),
            lapses: None,
        };
        let before = self.problems.lock().at(self.now()).insert(about, problem);
        if before.is_none_or(|before| before.message != message) {
            tracing::warn!(about = about.id(), "{message}");
        }
    }

    /// For a problem that is mended at once, but that a person should still get to see.
    pub(crate) fn clear_problem_after(&self, about: Trouble, time: Duration) {
        let end = self.now().saturating_add(time.as_millis() as i64);
        if let Some(problem) = self.problems.lock().0.get_mut(&about) {
            problem.lapses.get_or_insert(end);
        }
    }

    pub(crate) fn clear_problem(&self, about: Trouble) {
        if self.problems.lock().0.remove(&about).is_some() {
            tracing::info!(about = about.id(), "working again");
        }
    }

    pub(crate) fn problem(&self, about: Trouble) -> Option<String> {
        Some(
            self.problems
                .lock()
                .at(self.now())
                .get(&about)?
                .message
                .clone(),
        )
    }

    pub(crate) fn problems(&self) -> Vec<Problem> {
        let shown = |(about, problem): (&Trouble, &Standing)| Problem {
            id: format!("actuator/{}", about.id()),
            message: problem.message.clone(),
            ..Problem::default()
        };
        self.problems
            .lock()
            .at(self.now())
            .iter()
            .map(shown)
            .collect()
    }
}
