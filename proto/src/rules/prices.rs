//! What machines cost.

use std::collections::BTreeMap;

use super::gpu_count;
use crate::contract::keys::{INSTANCE_TYPE_LABEL, ZONE_LABEL};
use crate::contract::v1::{Bill, Expander, Group, Machine, Price};
use crate::contract::words::brief;
use crate::snapshot::Cluster;

/// Millionths of a US dollar for an hour. They are the fallbacks of Cluster Autoscaler's
/// `cloudprovider/gce/gce_price_info.go`.
const CORE: i128 = 33_174;
const GIB: i128 = 4_446;
const GPU: i128 = 700_000;
const SPOT_PERCENT: i128 = 40;
/// In the currency. With it, the bill of a million machines still fits in an `i64`.
const MOST_PRICE: f64 = 1e6;

/// Reads a price such as `0.384` as millionths.
pub fn parse_price(text: &str) -> Result<i64, String> {
    let is_legal = |price: &f64| *price == 0.0 || (1e-6..=MOST_PRICE).contains(price);
    let price = text.trim().parse().ok().filter(is_legal).ok_or_else(|| {
        format!(
            "\"{}\" is not a price; write a number such as 0.384, up to {MOST_PRICE}, with a decimal point and no currency",
            brief(text, 40)
        )
    })?;
    Ok((price * 1e6).round() as i64)
}

/// What these resources would cost on demand. It also serves to weigh pods against each other.
pub fn worth(resources: &BTreeMap<String, i64>) -> i64 {
    let amount = |name: &str| resources.get(name).copied().unwrap_or(0);
    worth_of(amount("cpu"), amount("memory"), gpu_count(resources))
}

pub fn worth_of(millicores: i64, bytes: i64, gpus: i64) -> i64 {
    let [cpu, memory, gpus] = [millicores, bytes, gpus].map(|x| i128::from(x.max(0)));
    let micros = cpu * CORE / 1000 + ((memory * GIB) >> 30) + gpus * GPU;
    micros.min(MOST_PRICE as i128 * 1_000_000) as i64
}

/// A key of the policy's table of prices. The zone may be empty.
pub fn price_key(instance_type: &str, is_spot: bool, zone: &str) -> String {
    let market = if is_spot { "/spot" } else { "" };
    let place = if zone.is_empty() { "" } else { "@" };
    format!("{instance_type}{market}{place}{zone}").to_lowercase()
}

/// What the table of prices tells machines apart by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Article<'a> {
    instance_type: Option<&'a str>,
    is_spot: bool,
    zone: Option<&'a str>,
}

impl<'a> Article<'a> {
    /// The group's next machine.
    pub(super) fn of_group(group: &'a Group) -> Self {
        let label = |key| {
            let implied = group.implied.iter().map(|x| &x.labels);
            let mut labels = implied.chain(group.template.iter().map(|x| &x.labels));
            labels.find_map(|x| x.get(key)).map(String::as_str)
        };
        Self {
            instance_type: label(INSTANCE_TYPE_LABEL),
            is_spot: group.spot,
            zone: label(ZONE_LABEL),
        }
    }

    /// One of the group's machines, given its next.
    pub(super) fn of_machine(self, cluster: &'a Cluster, machine: &'a Machine) -> Self {
        let label = |key| Some(cluster.node_of(machine)?.labels.get(key)?.as_str());
        let stated = Some(machine.own_type.as_str()).filter(|x| !x.is_empty());
        // Cluster API may have deleted the template that it was made from.
        let shown = || {
            label(INSTANCE_TYPE_LABEL).filter(|_| machine.outdated && self.instance_type.is_some())
        };
        Self {
            instance_type: stated.or_else(shown).or(self.instance_type),
            is_spot: machine.own_spot.unwrap_or(self.is_spot),
            zone: label(ZONE_LABEL).or(self.zone),
        }
    }

    /// Those under which it may be listed, the most exact first.
    pub(super) fn keys(self) -> impl DoubleEndedIterator<Item = String> {
        let zones = self.zone.into_iter().chain([""]);
        zones.filter_map(move |zone| Some(price_key(self.instance_type?, self.is_spot, zone)))
    }

    fn listed(self, cluster: &Cluster) -> Option<i64> {
        let prices = Some(&cluster.policy().prices).filter(|x| !x.is_empty())?;
        self.keys().find_map(|key| prices.get(&key).copied())
    }
}

fn given(micros: i64) -> Price {
    Price {
        hourly_micros: micros.clamp(0, MOST_PRICE as i64 * 1_000_000),
        estimated: false,
    }
}

fn estimate(capacity: &BTreeMap<String, i64>, is_spot: bool) -> Price {
    let percent = if is_spot { SPOT_PERCENT } else { 100 };
    Price {
        hourly_micros: (i128::from(worth(capacity)) * percent / 100) as i64,
        estimated: true,
    }
}

/// The price of the group's next machine. `remembered` is the capacity to go by if the group
/// declares none and has no node.
pub fn price_of(
    cluster: &Cluster,
    group: &Group,
    remembered: Option<&BTreeMap<String, i64>>,
) -> Option<Price> {
    if group.price_is_unreadable {
        return None;
    }
    let listed = || Article::of_group(group).listed(cluster);
    if let Some(micros) = group.hourly_price_micros.or_else(listed) {
        return Some(given(micros));
    }
    let current = cluster.members(&group.id).filter(|x| !x.outdated);
    let nodes = current.filter_map(|x| Some(&cluster.node_of(x)?.capacity));
    let declared = group.template.iter().map(|x| &x.capacity);
    let mut known = declared.chain(nodes).chain(remembered);
    let capacity = known.find(|x| x.contains_key("cpu") && x.contains_key("memory"))?;
    Some(estimate(capacity, group.spot))
}

/// What a machine costs by its own type, market and zone.
pub fn price_of_machine(cluster: &Cluster, machine: &Machine) -> Option<Price> {
    let group = cluster.group_of(machine)?;
    own_price(cluster, group, machine).or_else(|| price_of(cluster, group, None))
}

/// `None` if nothing sets it apart from its group's next. An annotation prices only the group's present type.
pub fn own_price(cluster: &Cluster, group: &Group, machine: &Machine) -> Option<Price> {
    let is_older = machine.outdated || machine.own_spot.is_some();
    if !is_older && cluster.policy().prices.is_empty() {
        return None;
    }
    let next = Article::of_group(group);
    let own = next.of_machine(cluster, machine);
    let is_annotated = group.hourly_price_micros.is_some() || group.price_is_unreadable;
    let is_of_that_type = (own.instance_type, own.is_spot) == (next.instance_type, next.is_spot);
    if is_annotated && is_of_that_type || own == next && !is_older {
        return None;
    }
    let node = cluster.node_of(machine).filter(|_| is_older);
    (own.listed(cluster).map(given)).or_else(|| Some(estimate(&node?.capacity, own.is_spot)))
}

/// Whether prices decide anything.
pub fn goes_by_price(cluster: &Cluster) -> bool {
    cluster.scale_down_policy().consolidate
        || (cluster.scale_up_policy().expanders()).any(|x| x == Expander::Price)
}

/// Each Machine of a group counts from its creation until it is gone, unless it has failed.
pub fn bill(cluster: &Cluster) -> Bill {
    bill_for(cluster, |group| {
        cluster.members(&group.id).filter(|x| !x.failed).count() as i32
    })
}

/// What the groups would cost with this many machines each.
pub fn bill_for(cluster: &Cluster, machines: impl Fn(&Group) -> i32) -> Bill {
    let mut bill = Bill::default();
    for group in cluster.groups().values() {
        let machines = machines(group);
        let members = cluster.members(&group.id).filter(|x| !x.failed);
        let own = members.filter_map(|machine| own_price(cluster, group, machine));
        let own = Vec::from_iter(own.take(machines.max(0) as usize));
        own.iter().for_each(|price| bill.add(Some(*price), 1));
        bill.add(price_of(cluster, group, None), machines - own.len() as i32);
    }
    bill
}

impl Bill {
    fn add(&mut self, price: Option<Price>, machines: i32) {
        let Some(price) = price else {
            self.unpriced_machines = self.unpriced_machines.saturating_add(machines);
            return;
        };
        let sum = match price.estimated {
            true => &mut self.estimated_micros,
            false => &mut self.given_micros,
        };
        *sum = sum.saturating_add(price.hourly_micros.saturating_mul(machines.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::v1::{ImpliedNode, Node, NodeTemplate, Snapshot};

    #[test]
    fn a_price_is_read_exactly_or_not_at_all() {
        for (text, micros) in [
            ("0.384", 384_000),
            (" 4\n", 4_000_000),
            ("0", 0),
            ("1e-05", 10),
            (".5", 500_000),
        ] {
            assert_eq!(parse_price(text), Ok(micros));
        }
        for text in [
            "",
            "0,384",
            "$1",
            "1 USD",
            "-1",
            "NaN",
            "inf",
            "1e7",
            "0.0000001",
        ] {
            assert!(parse_price(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_annotation_comes_first_then_the_table_then_an_estimate() {
        let price = |edit: fn(&mut Group)| {
            let mut snapshot = Snapshot::with_default_policy();
            snapshot.policy_mut().prices = [("standard_d4".into(), 200_000)].into();
            let group = snapshot.add_group("a", 0, 0..=1);
            group.template = Some(NodeTemplate {
                capacity: Node::of_size(4000, 16 << 30).capacity,
                ..NodeTemplate::default()
            });
            group.implied = Some(ImpliedNode {
                labels: [(INSTANCE_TYPE_LABEL.into(), "Standard_D4".into())].into(),
                ..ImpliedNode::default()
            });
            edit(group);
            let cluster = Cluster::from(snapshot);
            price_of(&cluster, &cluster.groups()["a"], None).map(|x| (x.hourly_micros, x.estimated))
        };
        assert_eq!(price(|x| x.hourly_price_micros = Some(7)), Some((7, false)));
        assert_eq!(price(|_| ()), Some((200_000, false)));
        assert_eq!(price(|x| x.implied = None), Some((203_832, true)));
        assert_eq!(price(|x| x.spot = true), Some((81_532, true)));
        assert_eq!(price(|x| x.price_is_unreadable = true), None);
        assert_eq!(price(|x| (x.implied, x.template) = (None, None)), None);
    }
}
