//! What is amiss in a cluster, for the headline of the dashboard and of a plan.

use plimsoll_proto::v1::{Pause, ReasonCode, SubjectKind};
use plimsoll_proto::words::amount;

use super::look::Look;
use super::reasons::subjects;
use crate::show::text::{Headline, Tone, count, pause_in_words};

const MOST_LIMITS: usize = 4;

impl Look {
    /// What keeps Plimsoll from acting, which bears on every pod, node and group.
    pub fn stops(&self) -> Vec<Headline> {
        let status = &self.status;
        let mut stops = Vec::new();
        if !status.waiting_for.is_empty() {
            let text = format!("No new work starts: {}", status.waiting_for);
            stops.push(Headline::new(Tone::Bad, text));
        }
        let unhealthy = (self.about(SubjectKind::Unspecified))
            .find(|reason| reason.code() == ReasonCode::ClusterUnhealthy);
        stops.extend(
            unhealthy
                .map(|x| Headline::new(Tone::Bad, x.message.replacen("scaling", "Scaling", 1))),
        );
        stops.extend(status.paused.then(|| self.pause()));
        stops
    }

    fn pause(&self) -> Headline {
        let mut pause: Pause = self.status.pause.clone().unwrap_or_default();
        let reason = Some(std::mem::take(&mut pause.reason)).filter(|x| !x.is_empty());
        let held = self
            .about(SubjectKind::Pod)
            .filter(|x| x.code() == ReasonCode::Halted);
        let waiting = match subjects(held) {
            0 => None,
            1 => Some("1 pod waits because of the pause.".into()),
            pods => Some(format!("{pods} pods wait because of the pause.")),
        };
        Headline::new(Tone::Warning, pause_in_words(&pause).trim_end_matches('.'))
            .with(waiting)
            .with(reason.map(|reason| format!("Reason: {reason}")))
    }

    fn full_limits(&self) -> Option<String> {
        let full = Vec::from_iter(
            self.limits()
                .filter(|(_, x, max)| x.promised >= *max && x.promised > 0),
        );
        let named = full.iter().take(MOST_LIMITS).map(|(name, limit, max)| {
            let shown = |value| amount(&limit.resource, value);
            format!("{name}, {} of {}", shown(limit.promised), shown(*max))
        });
        let named = Vec::from_iter(named).join("; ");
        match full.len() {
            0 => None,
            1 => Some(format!("A limit is reached: {named}")),
            limits => Some(format!("{limits} limits are reached: {named}")),
        }
    }

    /// The gravest comes first.
    pub fn concerns(&self) -> Vec<Headline> {
        let status = &self.status;
        let some =
            |number: usize, words: &dyn Fn(usize) -> String| (number > 0).then(|| words(number));
        let unhealthy = status
            .groups
            .iter()
            .map(|x| x.unhealthy.max(0) as usize)
            .sum();
        let warnings = [
            some(self.stuck_pods(), &|pods| {
                format!("No node is coming for {}", count(pods, "pod"))
            }),
            self.full_limits(),
            some(unhealthy, &|machines| count(machines, "unhealthy machine")),
            some(status.problems.len(), &|problems| {
                format!("{} to look at", count(problems, "problem"))
            }),
        ];
        let warnings = warnings
            .into_iter()
            .flatten()
            .map(|text| Headline::new(Tone::Warning, text));
        let dry_run = (status.dry_run)
            .then(|| Headline::new(Tone::Strong, "This is a dry run, which writes nothing"));
        self.stops()
            .into_iter()
            .chain(warnings)
            .chain(dry_run)
            .collect()
    }
}
