//! The changes that a timeline makes. Each works on a real control plane as it does in memory.

use std::{fmt, time::Duration};

use serde_json::{Value, json};

use super::Scenario;
use crate::{Error, Outcome, Stage, object::text, server::BUILT_IN};

/// From a termination notice to the end of the instance, as on AWS.
pub(super) const NOTICE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Step {
    /// Since the autoscaler's start. Steps at zero come before it.
    pub at: Duration,
    pub action: Action,
    /// Where the Timeline has it, such as `spec.steps[2].scale`.
    pub field: String,
    /// False for those of a series, which would drown all else.
    pub is_told: bool,
}

#[derive(Clone, Debug)]
pub enum Action {
    Scale(Target, usize),
    Apply(Value),
    /// A JSON merge patch.
    Patch(Target, Value),
    Delete(Target),
    FailMachine(String),
    StopNode(String),
    StartNode(String),
    /// How a group's boots end from now on.
    Cloud(String, Outcome),
    /// A termination notice for a node.
    Interrupt(String),
    /// The same for so many nodes of a group, or all.
    InterruptGroup(String, Option<usize>),
    /// The instances end whose notice has run out.
    TakeBack,
    FailZone(String),
    RestoreZone(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub kind: String,
    pub name: String,
    /// Needed only if the name is found in several namespaces.
    pub namespace: Option<String>,
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.name)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scale(target, replicas) => write!(out, "{target} is scaled to {replicas}"),
            Self::Apply(new) => write!(
                out,
                "{} {} is applied",
                text(&new["kind"]),
                text(&new["metadata"]["name"])
            ),
            Self::Patch(target, _) => write!(out, "{target} is edited"),
            Self::Delete(target) => write!(out, "{target} is deleted"),
            Self::FailMachine(name) => write!(out, "Machine {name} fails"),
            Self::StopNode(name) => write!(out, "Node {name} stops answering"),
            Self::StartNode(name) => write!(out, "Node {name} answers again"),
            Self::Interrupt(name) => write!(out, "Node {name} gets a termination notice"),
            Self::InterruptGroup(group, None) => {
                write!(out, "all nodes of {group} get a termination notice")
            }
            Self::InterruptGroup(group, Some(nodes)) => write!(
                out,
                "{group} gets a termination notice for {nodes} of its nodes"
            ),
            Self::TakeBack => write!(out, "the cloud takes those instances back"),
            Self::FailZone(zone) => write!(out, "zone {zone} goes down"),
            Self::RestoreZone(zone) => write!(out, "zone {zone} is back"),
            Self::Cloud(group, Outcome::Joins) => write!(out, "new machines of {group} join again"),
            Self::Cloud(group, Outcome::OutOfQuota) => write!(out, "{group} runs out of quota"),
            Self::Cloud(group, Outcome::NeverJoins) => {
                write!(out, "new machines of {group} stop joining")
            }
        }
    }
}

impl Scenario {
    /// Makes one change, now.
    pub async fn act(&self, stage: &Stage, action: &Action) -> Result<(), Error> {
        let patch = async |target, patch: &Value| {
            stage
                .api
                .patch(&self.locate(stage, target).await?, patch)
                .await
                .map(drop)
        };
        match action {
            Action::Scale(target, count) if target.kind == "Job" => {
                patch(target, &json!({"spec": {"parallelism": count}})).await
            }
            Action::Scale(target, count) => {
                let scale = self.locate(stage, target).await? + "/scale";
                stage
                    .api
                    .patch(&scale, &json!({"spec": {"replicas": count}}))
                    .await
                    .map(drop)
            }
            Action::Apply(manifest) => stage.api.apply(manifest).await.map(drop),
            Action::Patch(target, with) => patch(target, with).await,
            Action::Delete(target) => {
                let path = self.locate(stage, target).await?;
                stage
                    .api
                    .delete_with(&path, &json!({"propagationPolicy": "Background"}))
                    .await
            }
            Action::FailMachine(name) => stage.fail_machine(name).await,
            Action::StopNode(name) | Action::StartNode(name) | Action::Interrupt(name)
                if stage.look(|view| view.objects.node(name).is_none()) =>
            {
                Err(Error::Missing(format!("Node {name}")))
            }
            Action::StopNode(name) => stage.set_node_ready(name, false).await,
            Action::StartNode(name) => stage.set_node_ready(name, true).await,
            Action::Interrupt(name) => stage.reclaim(name).await,
            Action::InterruptGroup(group, nodes) => {
                stage.reclaim_in(group, nodes.unwrap_or(usize::MAX)).await
            }
            Action::TakeBack => stage.take_back(NOTICE).await,
            Action::FailZone(zone) => stage.set_zone_up(zone, false).await,
            Action::RestoreZone(zone) => stage.set_zone_up(zone, true).await,
            Action::Cloud(group, outcome) => {
                stage.reshape(group, |shape| shape.outcome = *outcome);
                Ok(())
            }
        }
    }

    /// The Machine that this would delete, if it is named as the stand-in names them and is not there.
    pub(super) fn absent_machine<'a>(&self, stage: &Stage, action: &'a Action) -> Option<&'a str> {
        let Action::Delete(Target { kind, name, .. }) = action else {
            return None;
        };
        let (group, serial) = name.rsplit_once('-').filter(|_| kind == "Machine")?;
        let is_absent = stage.look(|view| {
            view.group(group).is_some() && view.all_machines().all(|x| x.name() != name)
        });
        (is_absent && serial.parse::<u64>().is_ok()).then_some(name)
    }

    /// The URL path of the one object that a target names.
    async fn locate(&self, stage: &Stage, target: &Target) -> Result<String, Error> {
        let kind = BUILT_IN
            .iter()
            .chain(&self.kinds)
            .find(|kind| kind.name == target.kind);
        let kind = kind.ok_or_else(|| Error::Missing(format!("kind {}", target.kind)))?;
        let query = format!("fieldSelector=metadata.name%3D{}", target.name);
        match stage
            .api
            .list(
                kind,
                target.namespace.as_deref().unwrap_or_default(),
                &query,
            )
            .await?
            .as_slice()
        {
            [] => Err(Error::Missing(target.to_string())),
            [only] => Ok(only.path()),
            _ => Err(Error::Invalid(format!(
                "{target} is in several namespaces: name one"
            ))),
        }
    }
}
