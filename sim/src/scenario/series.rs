//! A workload's replicas over time, from outside the Timeline.

use std::{collections::BTreeMap, time::Duration};

use super::{Action, MAX_REPLICAS, Scenario, Step, Target, field::Field, field::LONGEST};

const SCALABLE: [&str; 4] = ["Deployment", "StatefulSet", "ReplicaSet", "Job"];

/// One entry of `spec.series`. What it says of the workload stands in for what the file does not.
#[derive(Clone, Debug)]
pub struct SeriesFile {
    /// Where the Timeline has it.
    pub field: String,
    pub file: String,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl SeriesFile {
    pub(super) fn read(field: &Field<'_>) -> Result<Self, String> {
        field.only(&["file", "kind", "namespace", "name"])?;
        let name = |key| field.optional(key).map(|x| x.name()).transpose();
        Ok(Self {
            field: field.path.clone(),
            file: field.required("file")?.text()?,
            kind: name("kind")?,
            namespace: name("namespace")?,
            name: name("name")?,
        })
    }
}

/// By the time in milliseconds, from any zero.
pub type Replicas = BTreeMap<i64, usize>;

impl Scenario {
    /// The workloads in the manifests that have this name.
    pub fn workloads_named(
        &self,
        kind: Option<&str>,
        namespace: Option<&str>,
        name: &str,
    ) -> Vec<Target> {
        let is_meant =
            |x: &str| SCALABLE.contains(&x) && kind.is_none_or(|kind| kind.eq_ignore_ascii_case(x));
        let all = self
            .objects
            .kinds()
            .filter(|x| is_meant(&x.name))
            .flat_map(|x| self.objects.all(x));
        let named = all.filter(|x| {
            x.name() == name && namespace.is_none_or(|namespace| namespace == x.namespace())
        });
        named
            .map(|x| Target {
                kind: x.kind_name().into(),
                name: name.into(),
                namespace: Some(x.namespace().into()),
            })
            .collect()
    }

    /// Adds a step for each change. `start` is the time that becomes zero, and no later than any sample.
    pub fn follow(
        &mut self,
        series: &BTreeMap<Target, Replicas>,
        start: i64,
    ) -> Result<(), String> {
        let last = series
            .values()
            .flat_map(|x| x.keys().copied())
            .fold(start, i64::max);
        let since_start = |time: i64| Duration::from_millis(time.abs_diff(start));
        if since_start(last) > LONGEST {
            let hours = since_start(last).as_secs() / 3600;
            return Err(format!(
                "its times span {hours}h, and at most 744h are played"
            ));
        }
        for (target, samples) in series {
            let mut before = None;
            for (&time, &replicas) in samples {
                if replicas > MAX_REPLICAS {
                    return Err(format!(
                        "{target} has {replicas} replicas, and at most {MAX_REPLICAS} are played"
                    ));
                }
                // The last is kept, so that the play lasts as long as the series.
                if before.replace(replicas) != Some(replicas) || time == last {
                    let action = Action::Scale(target.clone(), replicas);
                    self.steps.push(Step {
                        at: since_start(time),
                        action,
                        field: "spec.series".into(),
                        is_told: time == last,
                    });
                }
            }
        }
        self.steps.sort_by_key(|step| step.at);
        Ok(())
    }
}
