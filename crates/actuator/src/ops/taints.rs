//! Closing a node for removal, reopening it, the soft taint, and an operator's order.

use plimsoll_proto::keys::{
    self, CANDIDATE_TAINT, CORDON_ANNOTATION, DRAIN_ANNOTATION, REMOVAL_ANNOTATION, REMOVAL_TAINT,
    RETIRING_TAINT,
};
use plimsoll_proto::v1::{DrainOrder, Node, Taint};
use serde_json::{Value, json};

use crate::api::Object;
use crate::api::live::Live;

/// What an autoscaler may have put on a live node, in the form that the shared rules read.
pub(super) fn state(live: &Object) -> Node {
    let key = |taint: &Value| Taint {
        key: taint["key"].as_str().unwrap_or_default().into(),
        ..Taint::default()
    };
    Node {
        taints: live.items("/spec/taints").iter().map(key).collect(),
        cordoned: live.data["spec"]["unschedulable"] == true,
        scale_down_disabled: keys::is_scale_down_disabled(|key| live.annotation(key)),
        updating: keys::is_updating(|key| live.annotation(key)),
        claimed: live.annotation(REMOVAL_ANNOTATION).is_some(),
        cordon_is_ours: live.annotation(CORDON_ANNOTATION).is_some(),
        drain_order: keys::drain_order(live.annotation(DRAIN_ANNOTATION)).into(),
        ..Node::default()
    }
}

/// The patch that taints and cordons a node. The same write says that both are ours, so they can
/// be told from a person's without the journal.
pub(super) fn close(live: &Object, stamp: &str, cordon: bool, now: i64) -> Option<Value> {
    let node = state(live);
    if live.annotation(REMOVAL_ANNOTATION) == Some(stamp)
        || node.scale_down_disabled && !node.is_forced()
    {
        return None;
    }
    let cordon_is_ours = if node.cordoned {
        node.cordon_goes_with_taint()
    } else {
        cordon
    };
    let mut patch = json!({
        "metadata": {"annotations": {REMOVAL_ANNOTATION: stamp, CORDON_ANNOTATION: cordon_is_ours.then_some("true")}},
        "spec": {},
    });
    // An inherited taint keeps its time.
    if !(node.claimed && node.has_taint(REMOVAL_TAINT)) {
        patch["spec"]["taints"] = json!(with(live, REMOVAL_TAINT, "NoSchedule", now));
    }
    if cordon_is_ours {
        patch["spec"]["unschedulable"] = json!(true);
    }
    Some(patch)
}

/// A time by which we had closed the node, in Unix milliseconds. The taint's value is in whole seconds.
pub(super) fn closed_at(node: &Node) -> Option<i64> {
    let taint = node.taints.iter().find(|taint| taint.key == REMOVAL_TAINT);
    let seconds: i64 = taint.filter(|_| node.claimed)?.value.parse().ok()?;
    Some(seconds.saturating_add(1).saturating_mul(1000))
}

/// The patch that undoes [`close`], or Cluster Autoscaler's like of it. While the Machine Config
/// Operator is at work the cordon is its own, so the node is left for the sweep.
pub(super) fn reopen(live: &Object) -> Option<Value> {
    let node = state(live);
    if !node.is_closed() || node.updating {
        return None;
    }
    let mut patch = json!({
        "metadata": {"annotations": {REMOVAL_ANNOTATION: null, CORDON_ANNOTATION: null}},
        "spec": {"taints": without(live, REMOVAL_TAINT)},
    });
    if node.cordon_goes_with_taint() {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    Some(patch)
}

pub(super) fn soft_taint(live: &Object, wanted: bool, now: i64) -> Option<Value> {
    set(live, (CANDIDATE_TAINT, "PreferNoSchedule"), wanted, now)
}

pub(super) fn retiring_taint(live: &Object, wanted: bool, now: i64) -> Option<Value> {
    set(live, (RETIRING_TAINT, "NoSchedule"), wanted, now)
}

fn set(live: &Object, (key, effect): (&str, &str), wanted: bool, now: i64) -> Option<Value> {
    let taints = match (state(live).has_taint(key), wanted) {
        (false, true) => with(live, key, effect, now),
        (true, false) => without(live, key),
        _ => return None,
    };
    Some(json!({"spec": {"taints": taints}}))
}

/// The patch that gives a node an order or takes it back, and with it the taint.
pub(crate) fn order(live: &Object, order: DrainOrder, now: i64) -> Option<Value> {
    let value = match order {
        DrainOrder::Unspecified => None,
        DrainOrder::Drain => Some("true"),
        DrainOrder::Force => Some("force"),
    };
    let taints = retiring_taint(live, value.is_some(), now);
    let mut patch = taints.or((live.annotation(DRAIN_ANNOTATION) != value).then(|| json!({})))?;
    patch["metadata"] = json!({"annotations": {DRAIN_ANNOTATION: value}});
    Some(patch)
}

fn without(live: &Object, key: &str) -> Vec<Value> {
    live.items("/spec/taints")
        .iter()
        .filter(|taint| taint["key"] != key)
        .cloned()
        .collect()
}

fn with(live: &Object, key: &str, effect: &str, now: i64) -> Vec<Value> {
    let mut taints = without(live, key);
    taints.push(json!({"key": key, "value": (now / 1000).to_string(), "effect": effect}));
    taints
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(annotations: Value, spec: Value) -> Object {
        serde_json::from_value(
            json!({"metadata": {"name": "n", "annotations": annotations}, "spec": spec}),
        )
        .unwrap()
    }

    #[test]
    fn a_persons_cordon_is_not_claimed_and_not_lifted() {
        let closed = close(
            &node(json!({}), json!({"unschedulable": true})),
            "op",
            true,
            0,
        )
        .unwrap();
        assert_eq!(
            closed["metadata"]["annotations"][CORDON_ANNOTATION],
            Value::Null
        );

        let spec =
            json!({"unschedulable": true, "taints": [{"key": "theirs"}, {"key": REMOVAL_TAINT}]});
        let reopened = reopen(&node(json!({REMOVAL_ANNOTATION: "op"}), spec)).unwrap();
        assert_eq!(reopened["spec"], json!({"taints": [{"key": "theirs"}]}));
    }

    #[test]
    fn cluster_autoscalers_taint_goes_with_its_cordon() {
        let spec = json!({"unschedulable": true, "taints": [{"key": REMOVAL_TAINT}]});
        let reopened = reopen(&node(json!({}), spec)).unwrap();
        assert_eq!(
            reopened["spec"],
            json!({"taints": [], "unschedulable": null})
        );
    }
}
