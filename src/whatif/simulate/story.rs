//! Follows the cluster's writes and the actuator's decisions, and keeps what a person wants to hear.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use plimsoll_proto::{
    Step,
    keys::REMOVAL_TAINT,
    v1::{DecisionSummary, Ending, Outcome, ReplacementStatus, Resize},
    words::short_name,
};
use plimsoll_sim::{Flavor, Kind, Object, Role, View, Write};

use super::report::{Event, Sample, Waits};
use crate::show::text::{Series, names};

/// Like events this close together are told as one.
const TOGETHER: Duration = Duration::from_secs(2);

/// A sentence about some names, in the singular and the plural.
type Phrase = (&'static str, &'static str);
const READY: Phrase = ("is ready", "are ready");
const GONE: Phrase = ("is gone", "are gone");
const FAILED: Phrase = ("has failed", "have failed");
const REMOVED: Phrase = ("is to be removed", "are to be removed");
const UNMARKED: Phrase = (
    "has its delete mark taken off",
    "have their delete marks taken off",
);
const REOPENED: Phrase = ("is open to pods again", "are open to pods again");
const NOT_REMOVED: Phrase = ("stays after all", "stay after all");
const NOT_RESIZED: Phrase = ("is not resized after all", "are not resized after all");
const EVICTED: Phrase = ("is evicted", "are evicted");
const SURGED: Phrase = ("gets a second replica", "get a second replica each");
const PUT_BACK: Phrase = ("is back at one replica", "are back at one replica");
const REQUESTS: [(&str, Phrase); 3] = [
    ("Provisioned", ("is provisioned", "are provisioned")),
    (
        "Failed",
        (
            "is not provisioned, and has failed",
            "are not provisioned, and have failed",
        ),
    ),
    (
        "BookingExpired",
        ("has its booking ended", "have their bookings ended"),
    ),
];
const NOT_REPLACED: Phrase = ("is not replaced after all", "are not replaced after all");

struct Entry {
    at: Duration,
    names: Vec<String>,
    phrase: Phrase,
    why: String,
}

pub struct Story {
    flavor: Flavor,
    start: Duration,
    entries: Vec<Entry>,
    samples: Vec<Sample>,
    /// The Machines, and the Nodes that had none at the start or came without one.
    hosts: BTreeSet<String>,
    pending_since: BTreeMap<String, Duration>,
    waits: Vec<Duration>,
    decisions: Vec<DecisionSummary>,
    outcomes: Vec<Outcome>,
    /// The ids of the replacements that were given up.
    given_up: BTreeSet<String>,
    /// When anything that is told or counted last happened.
    pub last_change: Duration,
}

impl Story {
    pub fn begin(view: View<'_>, start: Duration) -> Self {
        let with_machine: BTreeSet<_> = view.all_machines().filter_map(Object::node_name).collect();
        let hosts = view.all_machines().chain(
            view.nodes()
                .filter(|node| !with_machine.contains(node.name())),
        );
        let mut story = Self {
            flavor: view.flavor,
            start,
            entries: Vec::new(),
            samples: Vec::new(),
            hosts: hosts.map(|host| host.name().into()).collect(),
            pending_since: view
                .pending_pods()
                .map(|pod| (pod.uid().into(), Duration::ZERO))
                .collect(),
            waits: Vec::new(),
            decisions: Vec::new(),
            outcomes: Vec::new(),
            given_up: BTreeSet::new(),
            last_change: Duration::ZERO,
        };
        story.sample(Duration::ZERO);
        story
    }

    pub fn see(&mut self, write: &Write) {
        let (at, object, flavor) = (
            write.at.saturating_sub(self.start),
            &write.object,
            self.flavor,
        );
        let became = |state: &dyn Fn(&Object) -> bool| {
            state(object) && write.before.as_ref().is_some_and(|before| !state(before))
        };
        let is_ours = write.author.role == Role::Autoscaler;
        let (is_machine, is_node) = (write.kind == flavor.machine(), write.kind == Kind::NODE);
        let phrase = match () {
            () if is_machine && write.is_gone => Some(GONE),
            () if is_machine && became(&|machine| machine.phase() == "Failed") => Some(FAILED),
            () if is_machine && is_ours && became(&|machine| !flavor.is_marked(machine)) => {
                Some(UNMARKED)
            }
            () if is_node && is_ours && became(&|node| !node.has_taint(REMOVAL_TAINT)) => {
                Some(REOPENED)
            }
            () if is_ours && write.kind == Kind::DEPLOYMENT => Some(if object.replicas() > 1 {
                SURGED
            } else {
                PUT_BACK
            }),
            () if write.kind == Kind::REQUEST => {
                let holds =
                    |name, x: &Object| x.condition(name).is_some_and(|x| x["status"] == "True");
                let news = REQUESTS
                    .into_iter()
                    .find(|(name, _)| became(&|x| holds(*name, x)));
                news.map(|(_, phrase)| phrase)
            }
            () if is_node && became(&Object::is_ready) => Some(READY),
            () => Some(EVICTED).filter(|_| write.is_eviction && !object.is_node_agent()),
        };
        if let Some(phrase) = phrase {
            self.tell(at, object.name(), phrase, "");
        }
        // A new Node has its Machine's name, so the two count once.
        if (is_machine || is_node) && write.is_gone {
            self.hosts.remove(object.name());
        } else if (is_machine || is_node) && write.before.is_none() {
            self.hosts.insert(object.name().into());
        } else if write.kind != Kind::POD {
            return;
        } else if !write.is_gone && object.is_active() && object.node_name().is_none() {
            // Until the scheduler has given up on a pod, it is only passing through.
            if object.condition("PodScheduled").is_some() {
                self.pending_since.entry(object.uid().into()).or_insert(at);
            }
        } else if let Some(since) = self.pending_since.remove(object.uid()) {
            self.waits.push(at - since);
        }
        self.sample(at);
    }

    pub fn announce(&mut self, at: Duration, sentence: String) {
        self.tell(at, &sentence, ("", ""), "");
    }

    /// Takes the actuator's latest decisions, some of which it has heard before.
    pub fn hear(&mut self, decisions: Vec<DecisionSummary>, start_unix_ms: i64) {
        let heard = std::mem::take(&mut self.decisions);
        for decision in decisions
            .iter()
            .filter(|decision| !heard.contains(decision))
        {
            let at = since(start_unix_ms, decision.at_unix_ms);
            for (step, verdict) in (decision.plan.iter()).flat_map(|x| x.judged(&decision.verdicts))
            {
                let name = short_name(step.subject());
                match step {
                    _ if !verdict.is_accepted() => {
                        let words = format!("the guard refuses: {}", verdict.step);
                        self.tell(at, &words, ("", ""), &verdict.message);
                    }
                    Step::Resize(Resize { from, to, why, .. }) => {
                        let verb = if to > from { "grows" } else { "shrinks" };
                        self.tell(
                            at,
                            &format!("{name} {verb} from {from} to {to}"),
                            ("", ""),
                            why,
                        );
                    }
                    Step::Removal(removal) => self.tell(at, name, REMOVED, &removal.why),
                    Step::Annotation(_) | Step::Replacement(_) => {
                        self.tell(at, &verdict.step, ("", ""), step.why())
                    }
                }
            }
        }
        self.decisions = decisions;
    }

    /// Tells of the operations that came to nothing. The others show in the cluster.
    pub fn hear_outcomes(&mut self, outcomes: Vec<Outcome>, start_unix_ms: i64) {
        let heard = std::mem::take(&mut self.outcomes);
        for outcome in outcomes
            .iter()
            .filter(|outcome| outcome.ending() != Ending::Done && !heard.contains(outcome))
        {
            let operation = outcome.operation.clone().unwrap_or_default();
            let (subject, phrase) = if operation.is_removal() {
                (operation.machine, NOT_REMOVED)
            } else {
                (operation.group, NOT_RESIZED)
            };
            self.tell(
                since(start_unix_ms, outcome.ended_unix_ms),
                short_name(&subject),
                phrase,
                &outcome.message,
            );
        }
        self.outcomes = outcomes;
    }

    pub fn hear_replacements(&mut self, replacements: &[ReplacementStatus], start_unix_ms: i64) {
        for replacement in replacements.iter().filter(|x| !x.message.is_empty()) {
            let is_news = self.given_up.insert(replacement.id.clone());
            let at = since(start_unix_ms, replacement.ended_unix_ms());
            for machine in replacement.machines.iter().filter(|_| is_news) {
                self.tell(at, short_name(machine), NOT_REPLACED, &replacement.message);
            }
        }
    }

    fn tell(&mut self, at: Duration, name: &str, phrase: Phrase, why: &str) {
        self.last_change = self.last_change.max(at);
        let is_like = |entry: &&mut Entry| {
            !phrase.0.is_empty()
                && entry.phrase == phrase
                && entry.why == why
                && entry.at.abs_diff(at) < TOGETHER
        };
        match self.entries.iter_mut().rev().take(8).find(is_like) {
            Some(entry) => entry.names.push(name.into()),
            None => self.entries.push(Entry {
                at,
                names: vec![name.into()],
                phrase,
                why: why.into(),
            }),
        }
    }

    fn sample(&mut self, at: Duration) {
        let sample = Sample {
            at: at.as_secs_f64(),
            nodes: self.hosts.len(),
            pending_pods: self.pending_since.len(),
        };
        if self.samples.last().is_some_and(|last| {
            Sample {
                at: sample.at,
                ..*last
            } == sample
        }) {
            return;
        }
        self.samples.pop_if(|last| last.at == sample.at);
        self.samples.push(sample);
        self.last_change = self.last_change.max(at);
    }

    pub fn events(&self) -> Vec<Event> {
        let event = |entry: &Entry| {
            let phrase = if entry.names.len() == 1 {
                entry.phrase.0
            } else {
                entry.phrase.1
            };
            let what = format!("{} {phrase}", names(entry.names.iter().map(String::as_str)))
                .trim_end()
                .into();
            Event {
                at: entry.at.as_secs_f64(),
                what,
                why: entry.why.clone(),
            }
        };
        let mut events: Vec<_> = self.entries.iter().map(event).collect();
        events.sort_by(|a, b| a.at.total_cmp(&b.at));
        events
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.clone()
    }

    pub fn node_hours(&self, end: Duration) -> f64 {
        let nodes = self.samples.iter().map(|x| (x.at, x.nodes as f64));
        Series::from_iter(nodes).hours(end.as_secs_f64())
    }

    pub fn waits(&self) -> Waits {
        Waits {
            ended: self.waits.iter().map(Duration::as_secs_f64).collect(),
            since: self
                .pending_since
                .values()
                .map(Duration::as_secs_f64)
                .collect(),
        }
    }
}

fn since(start_unix_ms: i64, unix_ms: i64) -> Duration {
    Duration::from_millis(
        unix_ms
            .saturating_sub(start_unix_ms)
            .try_into()
            .unwrap_or(0),
    )
}
