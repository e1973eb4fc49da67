//! Which groups are similar enough to share growth. The comparison follows Cluster Autoscaler's
//! `processors/nodegroupset/compare_nodegroups.go`.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Expander, ScaleUpPolicy};

use super::offer::{Offer, compared};
use crate::survey::Template;
use crate::work::{MATCH, Work};

/// Zones differ a little in price.
const PRICE_TOLERANCE: f64 = 0.05;

/// The other groups that are similar to one.
pub(crate) fn peers(
    policy: &ScaleUpPolicy,
    offers: &[Offer],
    group: usize,
    work: &mut Work,
) -> Vec<usize> {
    let offer = &offers[group];
    let Some(template) = offer
        .view
        .template
        .as_ref()
        .filter(|_| policy.balance_similar_groups)
    else {
        return Vec::new();
    };
    let mut peers: Vec<usize> = (0..offers.len()).collect();
    peers.retain(|peer| *peer != group && offers[*peer].family == offer.family);
    work.charge(offers.len() + peers.len() * 5 * MATCH);
    // Balance gives way to the price expander: a dearer twin gets no share.
    let by_price = policy.expanders().any(|x| x == Expander::Price);
    let price = |offer: &Offer| offer.view.price.map(|x| (x.estimated, x.hourly_micros));
    let is_no_dearer = |peer: &Offer| match (price(peer), price(offer)) {
        (Some((a, theirs)), Some((b, ours))) => {
            a == b && theirs as f64 <= ours as f64 * (1.0 + PRICE_TOLERANCE)
        }
        (theirs, ours) => theirs == ours,
    };
    peers.retain(|peer| !by_price || is_no_dearer(&offers[*peer]));
    peers.retain(|peer| {
        let other = offers[*peer].view.template.as_ref();
        other.is_some_and(|other| is_similar(policy, template, other))
    });
    peers
}

fn is_similar(policy: &ScaleUpPolicy, a: &Template, b: &Template) -> bool {
    if !policy.balancing_labels.is_empty() {
        let mut keys = policy.balancing_labels.iter();
        return keys.all(|key| a.node.labels.contains_key(key));
    }
    let (a, b) = (compared(policy, a), compared(policy, b));
    let of_capacity = |name: &str| {
        if name == "memory" {
            policy.memory_difference_ratio
        } else {
            0.0
        }
    };
    are_close(&a.node.capacity, &b.node.capacity, of_capacity)
        && are_close(&a.node.allocatable, &b.node.allocatable, |_| {
            policy.allocatable_difference_ratio
        })
        && are_close(&a.free, &b.free, |_| policy.free_difference_ratio)
}

/// A resource that is absent counts as zero.
fn are_close(
    a: &BTreeMap<String, i64>,
    b: &BTreeMap<String, i64>,
    tolerance: impl Fn(&str) -> f64,
) -> bool {
    a.keys().chain(b.keys()).all(|name| {
        let [a, b] = [a, b].map(|amounts| amounts.get(name).map_or(0, |x| (*x).max(0)));
        a.abs_diff(b) as f64 <= tolerance(name) * a.max(b) as f64
    })
}
