//! Whether an engine that asks for deltas answers them as it does the full snapshot.

use plimsoll_proto::v1::{Decision, Delta, Situation, Snapshot};
use plimsoll_proto::words::duration;
use tonic::{Code, Status};

use super::contract::{Rule, difference};
use super::{Call, Decides, Finding, Report};
use crate::show::text::{cause, label};

/// When the user's own cluster is asked about: at once, and after the usual timers have run out.
const DELAYS_MS: [i64; 2] = [0, 3_600_000];

/// Sends the snapshot that got `expected` as a delta that changes nothing, and as one that brings
/// everything. The first shows an engine that reads only what the request has, and the second one that
/// applies only part of a delta. Tells how the first answer that differs does.
pub async fn compare(
    engine: &impl Decides,
    call: Call,
    full: &Situation,
    expected: &Decision,
) -> Result<Option<String>, Status> {
    if expected.held_revision != full.revision {
        return Ok(None);
    }
    let whole = full.snapshot.clone().unwrap_or_default();
    for (about, base, changed) in [
        ("changes nothing", whole.clone(), None),
        (
            "brings everything",
            Snapshot::with_default_policy(),
            Some(whole),
        ),
    ] {
        let base_revision = format!("{}-before-it-{about}", full.revision).replace(' ', "-");
        let first = Situation {
            revision: base_revision.clone(),
            snapshot: Some(base),
            ..full.clone()
        };
        if engine.decide(call, first).await?.held_revision != base_revision {
            continue;
        }
        let second = Situation {
            base_revision,
            snapshot: None,
            delta: Some(Delta {
                changed,
                removed: None,
            }),
            ..full.clone()
        };
        let answer = match engine.decide(call, second).await {
            Err(status) if status.code() == Code::FailedPrecondition => continue,
            answer => answer?,
        };
        if let Some(field) = difference(expected, &answer) {
            return Ok(Some(format!(
                "{call:?}: the full snapshot and a delta that {about} differ in {field}; an engine that reads `snapshot` must leave `held_revision` empty"
            )));
        }
    }
    Ok(None)
}

/// A rule about the user's own labels or names shows only on the user's own cluster.
pub async fn on_files(engine: &impl Decides, snapshot: Snapshot, began: i64) -> Report {
    let mut report = Report {
        name: "your-files",
        about: "the same answers with and without deltas",
        findings: Vec::new(),
        scales_less: None,
    };
    let mut situation = Situation {
        revision: format!("files-{:x}", fastrand::u64(..)),
        snapshot: Some(snapshot),
        ..Situation::default()
    };
    for delay in DELAYS_MS {
        situation.now_unix_ms = began.saturating_add(delay);
        let (rule, message) = match both_calls(engine, &mut situation).await {
            Ok(None) => continue,
            Ok(Some(text)) => (Rule::Deltas, text),
            Err(x) => (Rule::Answers, format!("{}: {}", label(x.code()), cause(&x))),
        };
        report.findings.push(Finding {
            rule,
            is_unsafe: rule.is_safety(),
            after: duration(delay),
            message,
        });
        break;
    }
    report
}

async fn both_calls(
    engine: &impl Decides,
    situation: &mut Situation,
) -> Result<Option<String>, Status> {
    for call in [Call::ScaleUp, Call::ScaleDown] {
        let decision = engine.decide(call, situation.clone()).await?;
        if let Some(text) = compare(engine, call, situation, &decision).await? {
            return Ok(Some(text));
        }
        situation.memory = decision.memory;
    }
    Ok(None)
}
