//! A ProvisioningRequest is told that it is provisioned only while Ready nodes have room for it, and
//! no verdict is taken back.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{Judge, Promise, horizon};
use crate::{
    Kind, Object, Write,
    control::{
        filters::{Host, Need},
        scheduler::hosts,
    },
    object::{items, merged, text},
    resources,
};

/// How late a status may be written, after a refusal.
const STATUS_DELAY: Duration = Duration::from_secs(35);

#[derive(Default)]
pub(super) struct RoomLog {
    /// By the pod's UID.
    bound_at: BTreeMap<String, Duration>,
    node_lost_at: Option<Duration>,
}

fn holds(request: &Object, condition: &str) -> bool {
    request
        .condition(condition)
        .is_some_and(|x| x["status"] == "True")
}

impl Judge {
    pub(super) fn check_requests(&mut self, write: &Write) {
        let (object, before) = (&write.object, write.before.as_ref());
        if write.kind == Kind::POD
            && object.node_name().is_some()
            && before.is_none_or(|x| x.node_name().is_none())
        {
            self.room.bound_at.insert(object.uid().into(), write.at);
        }
        if write.kind == Kind::POD && write.is_gone {
            self.room.bound_at.remove(object.uid());
        }
        if write.kind == Kind::NODE
            && before.is_some_and(Object::is_ready)
            && (write.is_gone || !object.is_ready())
        {
            self.room.node_lost_at = Some(write.at);
        }
        let Some(before) = before.filter(|_| write.kind == Kind::REQUEST && !write.is_gone) else {
            return;
        };
        let name = object.name();
        let verdicts = ["Provisioned", "Failed", "BookingExpired"];
        if verdicts
            .iter()
            .any(|x| holds(before, x) && !holds(object, x))
            || holds(object, "Provisioned") && holds(object, "Failed")
        {
            self.report(
                Promise::Once,
                format!("request {name} had its verdict changed"),
            );
        }
        let decided_after = horizon(write).saturating_sub(STATUS_DELAY);
        if holds(object, "Provisioned")
            && !holds(before, "Provisioned")
            && self.room.node_lost_at < Some(decided_after)
            && !self.has_room_for(object, decided_after)
        {
            self.report(
                Promise::Reasons,
                format!("request {name} was provisioned without room"),
            );
        }
    }

    pub(super) fn was_bound_since(&self, pod: &Object, since: Duration) -> bool {
        self.room.bound_at.get(pod.uid()) >= Some(&since)
    }

    /// Each set is judged alone, by requests and node selectors. Pods that were bound after the
    /// autoscaler may have decided take no room.
    fn has_room_for(&self, request: &Object, decided_after: Duration) -> bool {
        let is_news = |pod: &Object| self.was_bound_since(pod, decided_after);
        let mut objects = self.objects.clone();
        // Pods of a negative priority may be counted on to yield.
        for pod in self
            .view()
            .pods()
            .filter(|x| x.priority() < 0 || is_news(x))
        {
            objects.remove(&Kind::POD, pod);
        }
        items(&request["spec"]["podSets"]).iter().all(|set| {
            let Some(spec) = self.pod_spec_of(request, set) else {
                return true;
            };
            let (requests, mut left) = (
                resources::requests(&spec),
                set["count"].as_u64().unwrap_or(0),
            );
            let need = Need::new(&spec, &requests);
            for mut host in hosts(&objects) {
                while left > 0 && host.node.is_ready() && host.takes(&need) {
                    host.free.add(&requests, -1);
                    left -= 1;
                }
            }
            left == 0
        })
    }

    /// It tolerates every taint, since the pods that come may have tolerations that their template lacks.
    fn pod_spec_of(&self, request: &Object, set: &Value) -> Option<Value> {
        let name = text(&set["podTemplateRef"]["name"]);
        let template = (self.objects).get(&Kind::POD_TEMPLATE, request.namespace(), name)?;
        let tolerant = json!({"tolerations": [{"operator": "Exists"}]});
        Some(merged(template["template"]["spec"].clone(), &tolerant))
    }

    /// Whether a request holds a booking, one of whose pods the node would take.
    pub(super) fn may_be_booked(&self, node: &Object) -> bool {
        let host = Host::new(node, &self.objects);
        let is_booked = |x: &&Object| holds(x, "Provisioned") && !holds(x, "BookingExpired");
        self.objects
            .all(&Kind::REQUEST)
            .filter(is_booked)
            .any(|request| {
                let sets = items(&request["spec"]["podSets"]).iter();
                let mut specs = sets.filter_map(|set| self.pod_spec_of(request, set));
                specs.any(|spec| host.takes(&Need::new(&spec, &resources::requests(&spec))))
            })
    }

    pub(super) fn require_requests_answered(&mut self) {
        let is_unanswered = |x: &&Object| {
            holds(x, "Accepted")
                && x.condition("Provisioned")
                    .is_none_or(|x| x["reason"] == "CapacityIsOnItsWay")
        };
        for request in Vec::from_iter(
            self.objects
                .all(&Kind::REQUEST)
                .filter(is_unanswered)
                .cloned(),
        ) {
            self.report(
                Promise::Reasons,
                format!("request {} has no lasting answer", request.name()),
            );
        }
    }
}
