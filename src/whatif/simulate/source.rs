//! A scenario from users' files, with notes on all that it makes nothing of.

use plimsoll_collector::{Settings, ignored_objects};
use plimsoll_proto::v1::Problem;
use plimsoll_sim::scenario::{Blame, Document, Scenario, applied};

use super::series;
use crate::whatif::files::{self, Purpose};

const MOST_NOTED: usize = 20;

/// The scenario that these documents make together.
pub fn scenario(mut documents: Vec<files::Document>) -> anyhow::Result<Scenario> {
    let gaps = files::fill_gaps(&mut documents, Purpose::Simulate);
    let (places, slips) = (files::Places::of(&documents), files::slips(&documents));
    let named = |document: &files::Document| Document {
        origin: document.id(),
        value: document.value.clone(),
    };
    let blame = Blame::new(move |object, cause| places.blame(object, cause));
    let mut scenario = Scenario::blaming(documents.iter().map(named).collect(), blame.clone())?;
    let timeline = documents.iter().find(|x| x.kind() == "Timeline");
    timeline.map_or(Ok(()), |timeline| series::follow(&mut scenario, timeline))?;
    let settings = Settings {
        namespace: scenario.namespace.clone(),
        ..Settings::default()
    };
    let values = documents.iter().map(|document| &document.value);
    let ignored = ignored_objects(values.clone().chain(values.flat_map(applied)), &settings);
    let notes = &mut scenario.notes;
    notes.extend(gaps);
    notes.extend(slips.iter().map(|(object, why)| blame.on(object, why)));
    notes.extend(notes_on(&ignored, &blame));
    Ok(scenario)
}

pub(super) fn notes_on(problems: &[Problem], blame: &Blame) -> Vec<String> {
    let noted = problems.iter().take(MOST_NOTED);
    let mut notes: Vec<_> = noted.map(|x| blame.on(&x.id, &x.message)).collect();
    if let more @ 1.. = problems.len() - notes.len() {
        notes.push(format!(
            "and {more} more, which `plimsoll plan --all` lists"
        ));
    }
    notes
}
