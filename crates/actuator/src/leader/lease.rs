//! Leader election on Cluster Autoscaler's Lease, by compare-and-swap. Expiry is timed on our own
//! monotonic clock, from when the Lease was last seen to change, so clocks need not agree.

use std::time::Duration;

use plimsoll_proto::keys::LED_ANNOTATION;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::api::live::Live;
use crate::api::{Cause, Fault, Object, Objects, Tenure};
use crate::observe::Trouble;
use crate::settings::Election;
use crate::state::Process;

/// A standby looks at least this often, so that a released Lease is taken at once.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// The identity under which Plimsoll last took the Lease. Cluster Autoscaler leaves annotations as
/// they are, so a holder of another name is not Plimsoll.
const HOLDER_ANNOTATION: &str = "plimsoll.io/holder";

pub(crate) struct Lease<'a> {
    process: &'a Process,
    leases: Objects,
    election: Election,
    /// The spec as last seen, and when it was first seen so.
    seen: Option<(Value, Instant)>,
    /// The `acquireTime` that we wrote. A process of the same name, before a restart, wrote another.
    acquired: Option<String>,
    /// Whether Plimsoll had held the Lease before we took it. Another autoscaler keeps no journal.
    pub had_holder: bool,
}

impl<'a> Lease<'a> {
    pub(crate) fn new(process: &'a Process, election: Election) -> Self {
        Self {
            leases: process.api.leases(),
            process,
            election,
            seen: None,
            acquired: None,
            had_holder: false,
        }
    }

    /// Waits for the Lease. Gives `None` if, while another holds it, `gives_up` says so. That is
    /// told when the Lease was last seen to change.
    pub(crate) async fn acquire(&mut self, gives_up: impl Fn(Instant) -> bool) -> Option<Tenure> {
        let tenure = Tenure::default();
        loop {
            match (self.hold(&tenure).await, &self.seen) {
                (Some(true), _) => return Some(tenure),
                (Some(false), Some((_, changed))) if gives_up(*changed) => return None,
                _ => sleep(self.election.retry_period.min(LOOK_PERIOD)).await,
            }
        }
    }

    /// Renews the Lease, and returns once it is lost.
    pub(crate) async fn keep(&mut self, tenure: &Tenure) {
        let mut pause = self.election.retry_period;
        while let Some(end) = tenure.end() {
            let renewal = async {
                sleep(pause).await;
                timeout(self.election.renew_deadline / 3, self.hold(tenure)).await
            };
            pause = match timeout_at(end, renewal).await {
                Ok(Ok(Some(true))) => self.election.retry_period,
                Ok(Ok(None) | Err(_)) => self.election.retry_period.min(LOOK_PERIOD) / 2,
                Ok(Ok(Some(false))) | Err(_) => break,
            };
        }
        tenure.extend_to(Instant::now());
    }

    pub(crate) async fn release(&mut self) {
        let release = || async {
            let Some(mut lease) = self.leases.get(&self.election.lease).await? else {
                return Ok(());
            };
            if self.is_ours(&lease) {
                lease.data["spec"]["holderIdentity"] = json!("");
                lease.data["spec"]["leaseDurationSeconds"] = json!(1);
                self.leases.put(&lease).await?;
            }
            Ok(())
        };
        if !matches!(
            timeout(Duration::from_secs(2), self.process.api.retry(release)).await,
            Ok(Ok(()))
        ) {
            tracing::warn!("the Lease could not be released, and will expire");
        }
    }

    /// Takes or renews the Lease if that is allowed. `None` if the API server did not tell.
    async fn hold(&mut self, tenure: &Tenure) -> Option<bool> {
        let started = Instant::now();
        match self.try_hold().await {
            Ok(held) => {
                self.process.observer.clear_problem(Trouble::Lease);
                if held {
                    tenure.extend_to(started + self.election.renew_deadline);
                }
                Some(held)
            }
            Err(fault) if fault.cause == Cause::Conflict => None,
            Err(fault) => {
                self.process.observer.set_problem(Trouble::Lease, fault);
                None
            }
        }
    }

    async fn try_hold(&mut self) -> Result<bool, Fault> {
        let (process, stored) = (self.process, self.leases.get(&self.election.lease).await?);
        let now = jiff::Timestamp::from_millisecond(process.now()).unwrap_or_default();
        let now = format!("{now:.6}");
        let mut lease = stored.clone().unwrap_or_else(|| {
            let kind =
                kube::api::ApiResource::erase::<k8s_openapi::api::coordination::v1::Lease>(&());
            Object::new(&self.election.lease, &kind)
        });
        let mut spec = lease.data["spec"].as_object().cloned().unwrap_or_default();
        if !self.is_ours(&lease) {
            self.had_holder |= lease.annotation(LED_ANNOTATION).is_some();
            self.report_another_autoscaler(&lease);
            if !self.is_free(stored.as_ref()) {
                return Ok(false);
            }
            let annotations = lease.metadata.annotations.get_or_insert_default();
            annotations.insert(LED_ANNOTATION.into(), "true".into());
            annotations.insert(HOLDER_ANNOTATION.into(), process.settings.identity.clone());
            let transitions = spec.get("leaseTransitions").and_then(Value::as_i64);
            spec.insert(
                "leaseTransitions".into(),
                json!(transitions.map_or(0, |n| (n + 1) % i64::from(i32::MAX))),
            );
            spec.insert("holderIdentity".into(), json!(process.settings.identity));
            spec.insert("acquireTime".into(), json!(now));
            self.acquired = Some(now.clone());
        }
        let seconds = self.election.duration.as_secs_f64().ceil() as i32;
        spec.insert("leaseDurationSeconds".into(), json!(seconds));
        spec.insert("renewTime".into(), json!(now));
        lease.data = json!({"spec": spec});
        self.leases.put(&lease).await?;
        self.seen = None;
        process.observer.clear_problem(Trouble::OtherAutoscaler);
        process
            .latest
            .lock()
            .lease_holder
            .clone_from(&process.settings.identity);
        Ok(true)
    }

    fn report_another_autoscaler(&self, lease: &Object) {
        let (holder, observer) = (lease.text("/spec/holderIdentity"), &self.process.observer);
        let is_plimsoll = match lease.annotation(HOLDER_ANNOTATION) {
            Some(ours) => ours == holder,
            None => lease.annotation(LED_ANNOTATION).is_some(),
        };
        if holder.is_empty() || is_plimsoll {
            return observer.clear_problem(Trouble::OtherAutoscaler);
        }
        let message = format!(
            "Cluster Autoscaler holds the Lease, as {holder}. Until it stops, ScalingPolicies, \
             pauses and Plimsoll's other protections do not hold"
        );
        observer.set_problem(Trouble::OtherAutoscaler, message);
    }

    fn is_ours(&self, lease: &Object) -> bool {
        lease.text("/spec/holderIdentity") == self.process.settings.identity
            && self.acquired.as_deref() == Some(lease.text("/spec/acquireTime"))
    }

    /// Whether the holder has let go, or has not renewed for as long as it asked. A Lease that
    /// vanishes is waited out too, since its holder may not have noticed.
    fn is_free(&mut self, stored: Option<&Object>) -> bool {
        if let Some(spec) = stored.map(|lease| &lease.data["spec"])
            && self.seen.as_ref().is_none_or(|(seen, _)| seen != spec)
        {
            self.seen = Some((spec.clone(), Instant::now()));
        }
        let Some((spec, since)) = &self.seen else {
            return true;
        };
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let mut latest = self.process.latest.lock();
        if latest.lease_holder != holder {
            latest.lease_holder = holder.into();
            tracing::info!(?holder, "the Lease has a new holder");
        }
        let asked = spec["leaseDurationSeconds"]
            .as_u64()
            .map_or(self.election.duration, Duration::from_secs);
        holder.is_empty() || since.elapsed() >= asked
    }
}
