//! What a simulated cluster has, uses and costs over time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_proto::v1::GroupStatus;
use plimsoll_proto::words::short_name;
use plimsoll_sim::resources::{self, Amounts, GIB, UNIT};
use plimsoll_sim::{Kind, Object, Shape, View, Write};

use super::risk::Risk;
use super::usage::{Bill, GroupBill, Usage, Utilisation};
use crate::show::text::Series;

/// Cores and GiB.
type Size = [f64; 2];

#[derive(Clone, Debug, Default)]
pub struct Meter {
    start: Duration,
    /// Of each group's new machines.
    sizes: BTreeMap<String, Size>,
    /// By name: each Machine that has not failed, and each Node without one. The group, if any, and the size.
    hosts: BTreeMap<String, (Option<String>, Size)>,
    groups: BTreeMap<String, GroupMeter>,
    capacity: [Series; 2],
    requested: [Series; 2],
    evictions: usize,
    risk: Risk,
}

#[derive(Clone, Debug, Default)]
struct GroupMeter {
    machines: Series,
    cores: Series,
    price: Series,
    /// What its machines with prices of their own cost beyond that.
    surcharge: Series,
    spot: bool,
    estimated: bool,
}

impl GroupMeter {
    fn hourly(&self) -> Series {
        let plain = (self.machines).combine(&self.price, |machines, price| machines * price);
        plain.combine(&self.surcharge, |plain, more| plain + more)
    }
}

fn size(amounts: &Amounts) -> Size {
    [("cpu", UNIT), ("memory", GIB)]
        .map(|(name, unit)| amounts.get(name).map_or(0.0, |x| *x as f64 / unit as f64))
}

fn takes_room(pod: &Object) -> bool {
    pod.is_active() && pod.node_name().is_some()
}

impl Meter {
    pub fn begin(view: View<'_>, shapes: &BTreeMap<String, Shape>, start: Duration) -> Self {
        let sizes = shapes
            .iter()
            .map(|(name, x)| (name.clone(), size(&x.capacity)));
        let mut meter = Self {
            start,
            sizes: sizes.collect(),
            risk: Risk::begin(view),
            ..Self::default()
        };
        let owned: BTreeSet<_> = view.all_machines().filter_map(Object::node_name).collect();
        for machine in view.all_machines().filter(|x| x.phase() != "Failed") {
            meter.add_host(0.0, machine, view.group_of(machine), view.node_of(machine));
        }
        for node in view.nodes().filter(|node| !owned.contains(node.name())) {
            meter.add_host(0.0, node, None, Some(node));
        }
        for pod in view.pods().filter(|pod| takes_room(pod)) {
            meter.count_pod(0.0, pod, 1.0);
        }
        meter
    }

    pub fn see(&mut self, write: &Write, view: View<'_>) {
        let (at, object) = (
            write.at.saturating_sub(self.start).as_secs_f64(),
            &write.object,
        );
        self.risk.see(write, view);
        let is_machine = write.kind == view.flavor.machine();
        if write.kind == Kind::POD {
            self.evictions += usize::from(write.is_eviction && !object.is_node_agent());
            match (
                write.before.as_ref().filter(|x| takes_room(x)),
                !write.is_gone && takes_room(object),
            ) {
                (Some(before), false) => self.count_pod(at, before, -1.0),
                (None, true) => self.count_pod(at, object, 1.0),
                _ => {}
            }
        } else if !is_machine && write.kind != Kind::NODE {
        } else if write.is_gone || object.phase() == "Failed" {
            // A Machine is paid for until it is gone, even if its Node goes first.
            let is_its_own = |(group, _): &(Option<String>, Size)| is_machine || group.is_none();
            if self.hosts.get(object.name()).is_some_and(is_its_own)
                && let Some((group, size)) = self.hosts.remove(object.name())
            {
                self.count_host(at, group, size, -1.0);
            }
        } else if write.before.is_none() && !self.hosts.contains_key(object.name()) {
            let group = is_machine.then(|| view.group_of(object)).flatten();
            self.add_host(at, object, group, (!is_machine).then_some(object));
        }
    }

    /// The first price that is heard for a group holds from the start.
    pub fn hear(&mut self, at: Duration, groups: &[GroupStatus]) {
        for (status, price) in groups.iter().filter_map(|x| Some((x, x.price?))) {
            let group = self
                .groups
                .entry(short_name(&status.id).into())
                .or_default();
            let at = group.price.last().map_or(0.0, |_| at.as_secs_f64());
            group.price.set(at, price.hourly_micros as f64 / 1e6);
            let own = status
                .own_prices
                .values()
                .filter(|x| x.estimated == price.estimated);
            group.surcharge.set(
                at,
                own.map(|x| (x.hourly_micros - price.hourly_micros) as f64 / 1e6)
                    .sum(),
            );
            (group.estimated, group.spot) = (price.estimated, status.spot);
        }
    }

    fn add_host(&mut self, at: f64, host: &Object, group: Option<&Object>, node: Option<&Object>) {
        let seen = node.map(|node| size(&resources::amounts(&node["status"]["capacity"])));
        let size = seen
            .or_else(|| self.sizes.get(group?.name()).copied())
            .unwrap_or_default();
        let group = group.map(|group| group.name().to_owned());
        self.hosts.insert(host.name().into(), (group.clone(), size));
        self.count_host(at, group, size, 1.0);
    }

    fn count_host(&mut self, at: f64, group: Option<String>, size: Size, sign: f64) {
        for (total, amount) in self.capacity.iter_mut().zip(size) {
            total.add(at, sign * amount);
        }
        if let Some(group) = group.map(|name| self.groups.entry(name).or_default()) {
            group.machines.add(at, sign);
            group.cores.add(at, sign * size[0]);
        }
    }

    fn count_pod(&mut self, at: f64, pod: &Object, sign: f64) {
        let requests = size(pod.requests());
        for (total, amount) in self.requested.iter_mut().zip(requests) {
            total.add(at, sign * amount);
        }
    }

    /// The hourly bill of the groups whose prices are estimates, or of the others.
    pub fn hourly(&self, estimated: bool) -> Series {
        let groups = self.groups.values().filter(|x| x.estimated == estimated);
        groups.fold(Series::default(), |sum, x| {
            sum.combine(&x.hourly(), |a, b| a + b)
        })
    }

    /// Up to `end` seconds. The cluster stays as it was last seen.
    pub fn usage(&self, end: f64) -> Usage {
        let bill = |(name, group): (&String, &GroupMeter)| GroupBill {
            name: name.clone(),
            node_hours: group.machines.hours(end),
            core_hours: group.cores.hours(end),
            cost: group.price.last().map(|_| group.hourly().hours(end)),
            estimated: group.estimated,
        };
        let groups = Vec::from_iter(self.groups.iter().map(bill).filter(|x| x.node_hours > 0.0));
        let sum = |estimated: bool| {
            let alike = groups.iter().filter(|x| x.estimated == estimated);
            alike
                .filter_map(|x| x.cost)
                .fold(0.0, |sum, cost| sum + cost)
        };
        let [cpu, memory] = [0, 1].map(|resource| match self.capacity[resource].hours(end) {
            0.0 => 0.0,
            whole => self.requested[resource].hours(end) / whole,
        });
        let core_hours = |spot_only: bool| {
            self.groups
                .values()
                .filter(|x| x.spot || !spot_only)
                .fold(0.0, |sum, x| sum + x.cores.hours(end))
        };
        Usage {
            risk: Risk {
                spot_share: core_hours(true) / core_hours(false).max(f64::MIN_POSITIVE),
                ..self.risk.clone()
            },
            core_hours: self.capacity[0].hours(end),
            utilisation: Utilisation { cpu, memory },
            evictions: self.evictions,
            bill: Bill {
                given: sum(false),
                estimated: sum(true),
                given_hourly: self.hourly(false).last().unwrap_or(0.0),
                estimated_hourly: self.hourly(true).last().unwrap_or(0.0),
                groups,
            },
        }
    }
}
