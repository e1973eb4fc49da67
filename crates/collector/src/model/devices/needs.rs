//! The devices that a pod needs where it is placed, or that its successor would.

use std::cmp::Reverse;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{DeviceChoice, DeviceClaim, DeviceRequest, Owner, Pod, Shape, Taint};
use plimsoll_proto::words::brief;

use super::Devices;
use crate::convert::device_claim::{Allocation, ClaimUse, MOST_REQUESTS, Wants};

/// With a class's name, the extended resource that every class serves.
const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";
/// Kubernetes' own limit on a claim's pods.
const MOST_CONSUMERS: usize = 256;
/// What an engine that does not know claims is told.
const CLAIMS: &str = "a DRA resource claim";

enum Obstacle {
    Unplaceable(String),
    Unmodelled(String),
}

impl Devices {
    /// Sets the shape's claims, and its `unmodelled` unless it has one.
    pub(crate) fn resolve_pod(&self, pod: &Pod, shape: &mut Shape, cluster: &Cluster) {
        let uses = self.uses.get(&pod.id).map_or(&[][..], Vec::as_slice);
        self.resolve(uses, shape, |used| match pod.is_bound() {
            true => self.of_successor(used, pod, cluster),
            false => self.of_waiting(used, &pod.id),
        });
    }

    /// The same for a pod that does not exist yet.
    pub(crate) fn resolve_future(&self, uses: &[ClaimUse], shape: &mut Shape) {
        self.resolve(uses, shape, |used| match used.template.is_empty() {
            true => self.of_waiting(used, ""),
            false => self.of_template(used),
        });
    }

    fn resolve(
        &self,
        uses: &[ClaimUse],
        shape: &mut Shape,
        need: impl Fn(&ClaimUse) -> Result<DeviceClaim, Obstacle>,
    ) {
        (shape.claims, shape.unmodelled_is_claims) = (self.of_resources(shape), false);
        if uses.is_empty() {
            return;
        }
        let mut unmodelled = self.blindness.clone();
        let mut claims: Vec<DeviceClaim> = Vec::new();
        for used in uses.iter().filter(|_| self.blindness.is_none()) {
            let name = brief(&used.name, 80);
            match need(used) {
                Ok(claim)
                    if !claim.shared_as.is_empty()
                        && claims.iter().any(|x| x.shared_as == claim.shared_as) => {}
                Ok(claim) => claims.push(DeviceClaim { name, ..claim }),
                Err(Obstacle::Unplaceable(why)) => {
                    shape.unplaceable = format!("its resource claim {name} {why}")
                }
                Err(Obstacle::Unmodelled(what)) => {
                    unmodelled = Some(format!("in its resource claim {name}, {what}"))
                }
            }
        }
        if claims.iter().map(|x| x.requests.len()).sum::<usize>() > MOST_REQUESTS {
            unmodelled = Some(format!("over {MOST_REQUESTS} requests for devices"));
        }
        if unmodelled.is_none() {
            // In the scheduler's order, on which admin access depends.
            shape.claims.splice(..0, claims);
        }
        if shape.unmodelled.is_empty() {
            shape.unmodelled_is_claims = unmodelled.is_none();
            shape.unmodelled = unmodelled.unwrap_or(CLAIMS.into());
        }
    }

    fn of_template(&self, used: &ClaimUse) -> Result<DeviceClaim, Obstacle> {
        let missing = || {
            Obstacle::Unplaceable(format!(
                "needs the template {}, which does not exist",
                used.template
            ))
        };
        self.of_wants(self.templates.get(&used.template).ok_or_else(missing)?)
    }

    fn of_waiting(&self, used: &ClaimUse, pod: &str) -> Result<DeviceClaim, Obstacle> {
        let unplaceable = |why: &str| Err(Obstacle::Unplaceable(why.into()));
        let Some(claim) = self.claims.get(&used.claim) else {
            return match used.template.is_empty() {
                true => unplaceable("does not exist"),
                false => self
                    .of_template(used)
                    .and(unplaceable("has not been made yet")),
            };
        };
        match &claim.allocation {
            _ if claim.is_deleting => unplaceable("is being deleted"),
            Some(x) if x.pods.len() >= MOST_CONSUMERS && !x.pods.iter().any(|x| x == pod) => {
                unplaceable("has as many pods as it may")
            }
            Some(allocation) => Ok(kept(allocation)),
            None => self.of_claim(used, &claim.wants),
        }
    }

    fn of_successor(
        &self,
        used: &ClaimUse,
        pod: &Pod,
        cluster: &Cluster,
    ) -> Result<DeviceClaim, Obstacle> {
        let claim = self.claims.get(&used.claim);
        let Some((claim, allocation)) = claim.and_then(|x| Some((x, x.allocation.as_ref()?)))
        else {
            return Err(Obstacle::Unmodelled("devices that are not known".into()));
        };
        let leaves_too = |id: &String| {
            let is_movable = |x: &Shape| {
                x.drain
                    .as_ref()
                    .is_some_and(|x| !matches!(x.owner(), Owner::DaemonSet | Owner::Mirror))
            };
            let other = cluster.pod(id).filter(|x| x.node() == pod.node);
            *id == pod.id
                || other
                    .and_then(|x| cluster.shape(x.shape))
                    .is_some_and(is_movable)
        };
        let is_local = allocation
            .nodes
            .iter()
            .flat_map(|x| &x.terms)
            .any(|x| !x.fields.is_empty());
        if !used.template.is_empty() {
            self.of_template(used)
        } else if claim.is_deleting {
            Err(Obstacle::Unplaceable("is being deleted".into()))
        } else if is_local && allocation.ends_with_pods && allocation.pods.iter().all(leaves_too) {
            self.of_claim(used, &claim.wants)
        } else {
            Ok(kept(allocation))
        }
    }

    fn of_claim(&self, used: &ClaimUse, wants: &Wants) -> Result<DeviceClaim, Obstacle> {
        let shared_as = if used.template.is_empty() {
            used.claim.clone()
        } else {
            String::new()
        };
        Ok(DeviceClaim {
            shared_as,
            ..self.of_wants(wants)?
        })
    }

    fn of_wants(&self, wants: &Wants) -> Result<DeviceClaim, Obstacle> {
        if let Some(what) = &wants.unmodelled {
            return Err(Obstacle::Unmodelled(what.clone()));
        }
        let request = |choices: &Vec<(String, DeviceChoice)>| {
            let choices = choices
                .iter()
                .map(|(class, choice)| self.with_class(class, choice));
            Ok(DeviceRequest {
                choices: choices.collect::<Result<_, _>>()?,
            })
        };
        Ok(DeviceClaim {
            requests: wants
                .requests
                .iter()
                .map(request)
                .collect::<Result<_, _>>()?,
            constraints: wants.constraints.clone(),
            ..DeviceClaim::default()
        })
    }

    fn with_class(&self, class: &str, choice: &DeviceChoice) -> Result<DeviceChoice, Obstacle> {
        let missing = || {
            Obstacle::Unplaceable(format!(
                "needs the DeviceClass {}, which does not exist",
                brief(class, 80)
            ))
        };
        let selectors = [
            &self.classes.get(class).ok_or_else(missing)?.selectors[..],
            &choice.selectors,
        ]
        .concat();
        let refusal = selectors.iter().find_map(|x| self.selectors.refusal(x.id));
        let is_untolerated = |taint: &Taint| !choice.tolerations.iter().any(|x| x.tolerates(taint));
        let rules = self.inventory.rules.values();
        let barring = rules.filter(|x| x.pool.is_empty() && x.taint.iter().any(is_untolerated));
        match refusal {
            Some(why) => Err(Obstacle::Unmodelled(format!("a selector that {why}"))),
            None => Ok(DeviceChoice {
                selectors,
                barred: barring.map(|x| x.devices.clone()).collect(),
                ..choice.clone()
            }),
        }
    }

    /// A claim for each extended resource that a class serves. Of several classes, the newest does.
    fn of_resources(&self, shape: &Shape) -> Vec<DeviceClaim> {
        if self.classes.is_empty() || self.blindness.is_some() {
            return Vec::new();
        }
        let claim = |(resource, count): (&String, &i64)| {
            let serving = self
                .classes
                .iter()
                .filter(|(_, class)| class.resource == *resource);
            let newest = serving.min_by_key(|(_, class)| Reverse(class.created_ms));
            let class = resource
                .strip_prefix(CLASS_RESOURCE)
                .or(newest.map(|x| x.0.as_str()))?;
            let choice = DeviceChoice {
                name: resource.clone(),
                count: (*count).min(i32::MAX.into()) as i32,
                ..DeviceChoice::default()
            };
            Some(DeviceClaim {
                name: resource.clone(),
                requests: vec![DeviceRequest {
                    choices: vec![self.with_class(class, &choice).ok()?],
                }],
                resource: resource.clone(),
                ..DeviceClaim::default()
            })
        };
        let extended = shape
            .requests
            .iter()
            .filter(|(name, count)| **count > 0 && name.contains('/'));
        extended.filter_map(claim).collect()
    }
}

fn kept(allocation: &Allocation) -> DeviceClaim {
    DeviceClaim {
        nodes: allocation.nodes.clone(),
        ..DeviceClaim::default()
    }
}
