//! The saved answer of a Prometheus range query.

use std::collections::BTreeMap;

use plimsoll_proto::words::brief;
use serde::Deserialize;

use super::{Name, Samples};

/// The labels that name a workload, in kube-state-metrics and in its usual recording rules, with its kind.
const LABELS: [(&str, Option<&str>); 7] = [
    ("deployment", Some("Deployment")),
    ("statefulset", Some("StatefulSet")),
    ("replicaset", Some("ReplicaSet")),
    ("job_name", Some("Job")),
    ("workload", None),
    ("horizontalpodautoscaler", None),
    ("name", None),
];

#[derive(Deserialize)]
struct Answer {
    error: Option<String>,
    data: Option<Data>,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    /// Each has its time in seconds.
    values: Option<Vec<(f64, String)>>,
}

pub(super) fn read(text: &str, samples: &mut Samples) -> Result<(), String> {
    let answer: Answer =
        serde_json::from_str(text).map_err(|why| format!("is no answer of Prometheus: {why}"))?;
    if let Some(error) = answer.error {
        return Err(format!(
            "Prometheus refused the query: {}",
            brief(&error, 300)
        ));
    }
    let data = answer
        .data
        .ok_or("is no answer of Prometheus: it has no data")?;
    for (place, Series { metric, values }) in data.result.into_iter().enumerate() {
        let named = LABELS
            .iter()
            .find_map(|(label, kind)| Some((metric.get(*label)?, *kind)));
        let name = Name {
            kind: named.and_then(|(_, kind)| kind).map(String::from),
            // Prometheus moves a label aside if the scraped pod has one of that name.
            namespace: metric
                .get("exported_namespace")
                .or(metric.get("namespace"))
                .cloned(),
            name: named.map(|(name, _)| name.clone()),
        };
        for (seconds, value) in
            values.ok_or("is the answer of an instant query; use /api/v1/query_range")?
        {
            let added = samples.add(&name, (seconds * 1e3).round() as i64, &value);
            added.map_err(|why| format!("data.result[{place}]: {why}"))?;
        }
    }
    Ok(())
}
