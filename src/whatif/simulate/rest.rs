//! Tells a cluster that goes round in circles from one that is only slow, or whose machines fail.
//! Only the first breaks the promise of rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use plimsoll_proto::keys::REMOVAL_TAINT;
use plimsoll_sim::{Flavor, Kind, Object, Role, Shape, View, Write};

/// The autoscaler is in a loop once it has gone back on itself this often about one object.
const REVERSALS: usize = 3;

#[derive(Default)]
pub struct Unrest {
    /// How long each group's machines take to be of use.
    start_times: BTreeMap<String, Duration>,
    /// When each new Machine was made, by UID.
    births: BTreeMap<String, Duration>,
    /// The groups whose last resize was a decrease.
    shrunk: BTreeSet<String>,
    /// When each reversal took place, since the last change of demand and the last fault.
    reversals: BTreeMap<String, Vec<Duration>>,
    last_failure: Option<Duration>,
}

impl Unrest {
    pub fn new(shapes: &BTreeMap<String, Shape>) -> Self {
        let start_time = |(name, shape): (&String, &Shape)| {
            let tainted = shape.startup_taint.iter().map(|(_, time)| *time);
            let after_boot = tainted.fold(shape.gpu_driver.max(shape.warm_up), Duration::max);
            (name.clone(), shape.boot + after_boot)
        };
        Self {
            start_times: shapes.iter().map(start_time).collect(),
            ..Self::default()
        }
    }

    pub fn see(&mut self, write: &Write, view: View<'_>) {
        let pod_ends = write.kind == Kind::POD && became(write, |pod| pod.phase() == "Succeeded");
        let machine_fails = write.kind == view.flavor.machine() && self.fails(write, view);
        if machine_fails {
            self.last_failure = Some(write.at);
        }
        if machine_fails || pod_ends || write.author.role == Role::Person {
            self.reversals.clear();
        } else if let Some(what) = self.reversal(write, view.flavor) {
            self.reversals.entry(what).or_default().push(write.at);
        }
    }

    /// Whether the Machine turns Failed, or goes before it has started.
    fn fails(&mut self, write: &Write, view: View<'_>) -> bool {
        let machine = &write.object;
        if write.before.is_none() {
            self.births.insert(machine.uid().into(), write.at);
        }
        let is_young = || {
            let start_time = self.start_times.get(view.group_of(machine)?.name())?;
            Some(write.at < *self.births.get(machine.uid())? + *start_time)
        };
        became(write, |machine| machine.phase() == "Failed")
            || (write.starts_deletion()
                && (machine.node_name().is_none() || is_young() == Some(true)))
    }

    fn reversal(&mut self, write: &Write, flavor: Flavor) -> Option<String> {
        let before = write
            .before
            .as_ref()
            .filter(|_| write.author.role == Role::Autoscaler)?;
        let (after, name) = (&write.object, write.object.name());
        if write.kind == Kind::NODE {
            let is_reopened = became(write, |node| !node.has_taint(REMOVAL_TAINT));
            return is_reopened.then(|| format!("node {name} was closed and opened again"));
        }
        if ![flavor.machine_set(), flavor.machine_deployment()].contains(&write.kind) {
            return None;
        }
        if after.replicas() < before.replicas() {
            self.shrunk.insert(name.into());
        }
        let grows_back = after.replicas() > before.replicas() && self.shrunk.remove(name);
        grows_back.then(|| format!("{name} shrank and grew again"))
    }

    /// The loops that have run since a time on the stage's clock, in words.
    pub fn loops_since(&self, since: Duration) -> Vec<String> {
        let told = self.reversals.iter().filter_map(|(what, times)| {
            let count = times.iter().filter(|at| **at >= since).count();
            (count >= REVERSALS).then(|| format!("writes go on: {what} {count} times"))
        });
        told.collect()
    }

    pub fn has_failures_since(&self, since: Duration) -> bool {
        self.last_failure >= Some(since)
    }
}

fn became(write: &Write, state: impl Fn(&Object) -> bool) -> bool {
    state(&write.object) && write.before.as_ref().is_some_and(|before| !state(before))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use plimsoll_sim::{Api, Clock, Server, Stage, manifest};
    use serde_json::json;

    use super::*;

    /// What is made of an autoscaler that buys a node and drops it, every 20 minutes.
    async fn churn(boot_minutes: u64, is_asked: bool) -> (Vec<String>, bool) {
        let (flavor, clock) = (
            Flavor::MachineApi,
            Clock::starting_at(jiff::Timestamp::UNIX_EPOCH),
        );
        let server = Server::new(clock, flavor.kinds());
        let cloud = server.link("cloud", Role::Controller, 0).client();
        let stage = Stage::start(cloud, flavor, clock).await.unwrap();
        let shape = Shape::default().boot(Duration::from_secs(60 * boot_minutes));
        let unrest = Arc::new(Mutex::new(Unrest::new(
            &[("a".into(), shape.clone())].into(),
        )));
        let group = manifest::Group::new("a", 0).shape(shape);
        let group = stage.add_group(&group).await.unwrap().path();
        let observer = Arc::clone(&unrest);
        server.observe(move |write, objects| {
            observer
                .lock()
                .unwrap()
                .see(write, View { flavor, objects })
        });
        let autoscaler = Api(server.link("plimsoll", Role::Autoscaler, 0).client());
        for turn in 1..=8 {
            if is_asked {
                let demand =
                    manifest::object(&Kind::CONFIG_MAP, "default", &format!("turn-{turn}"));
                Api(server.client("person")).create(&demand).await.unwrap();
            }
            let resize = json!({"spec": {"replicas": turn % 2}});
            autoscaler.patch(&group, &resize).await.unwrap();
            tokio::time::sleep(Duration::from_secs(600)).await;
        }
        let unrest = unrest.lock().unwrap();
        assert_eq!(unrest.loops_since(clock.elapsed() / 2), [""; 0]);
        (
            unrest.loops_since(Duration::ZERO),
            unrest.has_failures_since(Duration::ZERO),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn only_churn_without_a_cause_is_a_loop() {
        let told = "writes go on: a shrank and grew again 3 times";
        assert_eq!(churn(1, false).await, (vec![told.into()], false));
        assert_eq!(churn(1, true).await, (vec![], false));
        assert_eq!(churn(11, false).await, (vec![], true));
    }
}
