//! The limits of the ClusterAutoscaler that was last obeyed, so that deleting it lifts none by accident.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Policy, Problem, SettingsObject};
use plimsoll_proto::words::{amount, brief};
use serde::{Deserialize, Serialize};

/// As it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Obeyed {
    name: String,
    uid: String,
    /// The minimum and the maximum of each resource.
    limits: Ranges,
    scale_down: bool,
    /// Whether it is gone, and an operator has resumed or the flags have been as strict. The record
    /// stays, to tell that to a standby which still remembers the object.
    let_go: bool,
}

type Ranges = BTreeMap<String, (i64, Option<i64>)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LastSettings {
    pub obeyed: Option<Obeyed>,
    /// What went with the object, in words. No new work starts while there is any.
    lifted: Vec<String>,
}

impl LastSettings {
    pub(crate) fn note(&mut self, policy: &Policy) {
        self.lifted.clear();
        match (&policy.cluster_autoscaler, &mut self.obeyed) {
            (Some(object), obeyed) if policy.halted.is_empty() => {
                *obeyed = Some(Obeyed::new(object, policy));
            }
            (None, Some(obeyed)) if !obeyed.let_go => {
                self.lifted = obeyed.lifted_by(policy);
                obeyed.let_go = self.lifted.is_empty();
            }
            // An invalid object halts scaling by itself, and its last valid limits are kept in mind.
            _ => {}
        }
    }

    /// Joins an earlier leader's record with what this process has seen, perhaps as a standby.
    pub(crate) fn adopt(&mut self, stored: Option<Obeyed>, policy: &Policy) {
        self.obeyed = match (self.obeyed.take(), stored) {
            (Some(own), Some(stored)) if own.uid == stored.uid => Some(Obeyed {
                let_go: own.let_go || stored.let_go,
                ..own
            }),
            (Some(own), Some(stored)) if own.let_go && !stored.let_go => Some(stored),
            (own, stored) => own.or(stored),
        };
        self.note(policy);
    }

    /// An operator accepts the flags. Gives the limits that end with that.
    pub(crate) fn let_go(&mut self) -> Vec<String> {
        if let Some(obeyed) = &mut self.obeyed {
            obeyed.let_go |= !self.lifted.is_empty();
        }
        std::mem::take(&mut self.lifted)
    }

    /// Why no new work may start, if that is so.
    pub(crate) fn problem(&self) -> Option<Problem> {
        let obeyed = self.obeyed.as_ref().filter(|_| !self.lifted.is_empty())?;
        Some(Problem {
            id: format!("ClusterAutoscaler/{}", obeyed.name),
            message: format!(
                "it was deleted, and the flags are looser than it was ({}); create it again, put those limits in the flags, or run `plimsoll resume` to go on without them",
                brief(&self.lifted.join(", "), 300)
            ),
            ..Problem::default()
        })
    }
}

impl Obeyed {
    fn new(object: &SettingsObject, policy: &Policy) -> Self {
        Self {
            name: object.name.clone(),
            uid: object.uid.clone(),
            limits: ranges(policy),
            scale_down: scales_down(policy),
            let_go: false,
        }
    }

    /// Each way in which the policy is looser.
    fn lifted_by(&self, policy: &Policy) -> Vec<String> {
        let (now, mut lifted) = (ranges(policy), Vec::new());
        for (resource, &(min, max)) in &self.limits {
            let (new_min, new_max) = now.get(resource).copied().unwrap_or_default();
            if new_min < min {
                lifted.push(format!("{resource} at least {}", amount(resource, min)));
            }
            if let Some(max) = max.filter(|max| new_max.is_none_or(|new| new > *max)) {
                lifted.push(format!("{resource} at most {}", amount(resource, max)));
            }
        }
        if !self.scale_down && scales_down(policy) {
            lifted.push("scale-down off".into());
        }
        lifted
    }
}

fn ranges(policy: &Policy) -> Ranges {
    let ranges = policy.limits.iter().flat_map(|limits| limits.ranges());
    ranges.map(|(name, x)| (name, (x.min, x.max))).collect()
}

fn scales_down(policy: &Policy) -> bool {
    policy.scale_down.as_ref().is_some_and(|x| x.enabled)
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::default_policy;
    use plimsoll_proto::v1::Range;

    use super::*;

    fn flags(gpus: Option<(i64, i64)>) -> Policy {
        let mut policy = default_policy();
        let range = gpus.map(|(min, max)| {
            (
                "t4".into(),
                Range {
                    min,
                    max: Some(max),
                },
            )
        });
        policy.limits.get_or_insert_default().gpus.extend(range);
        policy
    }

    /// Has seen an object with this UID and a limit on GPUs, and then these flags alone.
    fn after_deletion(uid: &str, flags_then: &Policy) -> LastSettings {
        let mut policy = flags(Some((2, 8)));
        policy.cluster_autoscaler = Some(SettingsObject {
            name: "default".into(),
            uid: uid.into(),
        });
        let mut last = LastSettings::default();
        last.note(&policy);
        last.note(flags_then);
        last
    }

    #[test]
    fn only_what_is_looser_is_lifted() {
        let (least, most) = ("gpu/t4 at least 2", "gpu/t4 at most 8");
        for (gpus, lifted) in [
            (None, vec![least, most]),
            (Some((1, 8)), vec![least]),
            (Some((2, 9)), vec![most]),
            (Some((2, 8)), vec![]),
            (Some((3, 7)), vec![]),
        ] {
            assert_eq!(after_deletion("a", &flags(gpus)).lifted, lifted);
        }
    }

    #[test]
    fn a_standby_heeds_a_resume_only_for_the_object_that_it_remembers() {
        let loose = flags(None);
        for (resumed, holds) in [("a", false), ("earlier", true)] {
            let mut leader = after_deletion(resumed, &loose);
            leader.let_go();
            let mut standby = after_deletion("a", &loose);
            standby.adopt(leader.obeyed, &loose);
            assert_eq!(standby.problem().is_some(), holds);
        }
    }
}
