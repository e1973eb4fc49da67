//! Reads the files of a Timeline's `series`, and has the scenario follow them.

mod prometheus;
mod table;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use plimsoll_collector::Sheet;
use plimsoll_proto::words::brief;
use plimsoll_sim::scenario::{Replicas, Scenario, SeriesFile, Target};

use crate::show::text::names;
use crate::whatif::files::{Document, Error};

const MOST_BYTES: u64 = 64 << 20;
/// In all files together. A month of 100 workloads at five minutes has fewer.
const MOST_SAMPLES: usize = 1_000_000;

/// A workload, as far as a file names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

/// What one file holds.
#[derive(Default)]
struct Samples {
    series: BTreeMap<Name, Replicas>,
    /// With those of earlier files.
    count: usize,
    /// The earliest time, also of an empty cell or an earlier file.
    start: Option<i64>,
}

impl Samples {
    /// A value with a fraction is an average, and is rounded up.
    fn add(&mut self, name: &Name, time: i64, value: &str) -> Result<(), String> {
        self.start = Some(self.start.map_or(time, |start| start.min(time)));
        if matches!(value, "" | "NaN" | "null") {
            return Ok(());
        }
        let number = value.parse::<f64>().ok().filter(|x| (0.0..1e9).contains(x));
        let replicas =
            number.ok_or_else(|| format!("\"{}\" is no number of replicas", brief(value, 40)))?;
        self.count += 1;
        if self.count > MOST_SAMPLES {
            return Err(format!("the series have more than {MOST_SAMPLES} samples"));
        }
        let series = match self.series.get_mut(name) {
            Some(series) => series,
            None => self.series.entry(name.clone()).or_default(),
        };
        insert(series, time, replicas.ceil() as usize)
    }
}

fn insert(series: &mut Replicas, time: i64, replicas: usize) -> Result<(), String> {
    match series.insert(time, replicas) {
        Some(other) if other != replicas => Err(format!(
            "one workload has both {other} and {replicas} replicas at one time"
        )),
        _ => Ok(()),
    }
}

pub(super) fn follow(scenario: &mut Scenario, timeline: &Document) -> Result<(), Error> {
    let (mut all, mut samples) = (BTreeMap::<Target, Replicas>::new(), Samples::default());
    for entry in scenario.series.clone() {
        let blame = |why: String| {
            timeline.error(
                &format!("{}.file", entry.field),
                format!("{}: {why}", entry.file),
            )
        };
        let folder = Path::new(&timeline.file).parent().unwrap_or(Path::new(""));
        read(&folder.join(&entry.file), &mut samples).map_err(blame)?;
        let unknown = assign(
            scenario,
            &entry,
            std::mem::take(&mut samples.series),
            &mut all,
        )
        .map_err(blame)?;
        if !unknown.is_empty() {
            let unknown = names(unknown.iter().map(String::as_str));
            scenario.notes.push(
                blame(format!(
                    "left out, since the manifests lack them: {unknown}"
                ))
                .to_string(),
            );
        }
    }
    scenario
        .follow(&all, samples.start.unwrap_or(0))
        .map_err(|why| timeline.error("spec.series", why))
}

fn read(path: &Path, samples: &mut Samples) -> Result<(), String> {
    let text = Sheet::text(
        File::open(path).map_err(|error| error.to_string())?,
        MOST_BYTES,
    )?;

    match text.trim_start().starts_with(['{', '[']) {
        true => prometheus::read(&text, samples)?,
        false => table::read(&Sheet::parse(&text)?, samples)?,
    }
    if samples.series.is_empty() {
        return Err("has no samples".into());
    }
    Ok(())
}

/// Gives each series to its workload, and returns the names of those that have none.
fn assign(
    scenario: &Scenario,
    entry: &SeriesFile,
    series: BTreeMap<Name, Replicas>,
    all: &mut BTreeMap<Target, Replicas>,
) -> Result<Vec<String>, String> {
    let (mut unknown, total) = (Vec::new(), series.len());
    if entry.name.is_some() && total > 1 {
        return Err(format!(
            "has {total} series, so the Timeline can give it no name"
        ));
    }
    for (own, replicas) in series {
        let name = entry
            .name
            .as_ref()
            .or(own.name.as_ref())
            .ok_or("does not name its workload; give the entry a name")?;
        let (kind, namespace) = (
            entry.kind.as_ref().or(own.kind.as_ref()),
            entry.namespace.as_ref().or(own.namespace.as_ref()),
        );
        let mut targets = scenario.workloads_named(
            kind.map(String::as_str),
            namespace.map(String::as_str),
            name,
        );
        match targets.pop() {
            None => unknown.push(brief(name, 80)),
            Some(target) if targets.is_empty() => {
                let series = all.entry(target).or_default();
                (replicas.into_iter()).try_for_each(|(time, x)| {
                    insert(series, time, x).map_err(|why| format!("{name}: {why}"))
                })?;
            }
            Some(_) => {
                return Err(format!(
                    "several workloads are named {name}; give its kind and namespace"
                ));
            }
        }
    }
    if unknown.len() == total {
        return Err(format!(
            "the manifests have no workload named {}",
            names(unknown.iter().map(String::as_str))
        ));
    }
    Ok(unknown)
}
