//! Limits do not vanish by accident: once a ClusterAutoscaler that was obeyed is deleted, and the
//! flags are looser, no new work starts until the operator resumes or makes a new one.

use std::time::Duration;

use super::{Judge, Promise, horizon, rules::Measure};
use crate::{Kind, Role, View, Write, object::items};

#[derive(Default)]
pub(super) struct LimitLog {
    /// When the present ClusterAutoscaler was last edited.
    edited: Duration,
    /// Whether the autoscaler has started work that it must have judged by that version.
    is_obeyed: bool,
    /// When it was deleted, if new work is to wait.
    pub lost: Option<Duration>,
}

impl Judge {
    pub(super) fn check_lost_limits(&mut self, write: &Write) {
        if write.kind == Kind::CLUSTER_AUTOSCALER && write.object.name() == "default" {
            let is_lost = write.is_gone && self.limits.is_obeyed && self.was_stricter(write);
            self.limits = LimitLog {
                edited: write.at,
                is_obeyed: false,
                lost: is_lost.then_some(write.at),
            };
        }
        let Some(work) = self
            .work_in(write)
            .filter(|_| write.author.role == Role::Autoscaler)
        else {
            return;
        };
        let began = self
            .operations
            .start_of(&work)
            .unwrap_or(Duration::MAX)
            .min(horizon(write));
        self.limits.is_obeyed |= self.limits.edited <= began;
        if self.limits.lost.is_some_and(|lost| lost < began) {
            let message = format!("{work} after the ClusterAutoscaler was deleted");
            self.report(Promise::DataStays, message);
        }
    }

    fn was_stricter(&self, deletion: &Write) -> bool {
        let mut objects = self.objects.only(&[]);
        objects.insert(&deletion.kind, deletion.object.clone());
        let before = View {
            flavor: self.flavor,
            objects: &objects,
        };
        let gpus = items(&deletion.object["spec"]["resourceLimits"]["gpus"]).iter();
        let gpus = gpus.filter_map(|x| Some(Measure::Gpus(x["type"].as_str()?.into())));
        let mut measures = [Measure::Nodes, Measure::Cores, Measure::Memory]
            .into_iter()
            .chain(gpus);
        measures.any(|measure| {
            let [old, new] = [before, self.view()].map(|view| self.rules.limit(view, &measure));
            new.start() < old.start() || new.end() > old.end()
        })
    }
}
