//! What one namespace asks for costs no other its service.

use serde_json::json;

use super::{Judge, Promise};
use crate::{
    Kind, Object,
    control::{
        filters::{Need, feasible},
        scheduler::hosts,
    },
    object::{merged, text},
};

impl Judge {
    pub(super) fn is_greedy(&self, object: &Object) -> bool {
        self.greedy.as_deref() == Some(object.namespace())
    }

    pub(super) fn note_passed_over(&mut self, subject: &Object, why: &str) {
        if !self.is_greedy(subject) {
            let (kind, name) = (subject.kind_name(), subject.name());
            self.report(
                Promise::TenantsApart,
                format!("{kind} {name} is passed over: {why}"),
            );
        }
    }

    pub(super) fn require_buffers_served(&mut self, healthy: &[&str]) {
        let buffers = self.objects.all(&Kind::BUFFER);
        let unserved = buffers.filter(|x| !self.is_greedy(x)).find_map(|buffer| {
            let pod = self.pod_of(buffer).filter(|pod| !self.has_room_now(pod))?;
            let group = healthy.iter().find(|group| self.could_serve(group, &pod))?;
            Some(format!(
                "buffer {} has no room, though {group} could serve it",
                buffer.name()
            ))
        });
        if let Some(message) = unserved {
            self.report(Promise::TenantsApart, message);
        }
    }

    /// `None` for a buffer that follows a workload.
    fn pod_of(&self, buffer: &Object) -> Option<Object> {
        let name = text(&buffer["spec"]["podTemplateRef"]["name"]);
        self.pod_from(buffer.namespace(), name)
    }

    /// The pod of a PodTemplate.
    pub(super) fn pod_from(&self, namespace: &str, name: &str) -> Option<Object> {
        let template = self.objects.get(&Kind::POD_TEMPLATE, namespace, name)?;
        let identity =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace}});
        Some(merged(template["template"].clone(), &identity).into())
    }

    fn has_room_now(&self, pod: &Object) -> bool {
        let (view, mut objects) = (self.view(), self.objects.clone());
        for expendable in view.pods().filter(|x| self.rules.is_expendable(view, x)) {
            objects.remove(&Kind::POD, expendable);
        }
        !feasible(&objects, &hosts(&objects), pod, &Need::of(pod)).is_empty()
    }
}
