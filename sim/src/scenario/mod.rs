//! A cluster and what happens to it, from ordinary manifests and one `Timeline`.

mod admit;
mod blame;
mod dump;
mod field;
mod platform;
mod series;
mod shapes;
mod step;
mod timeline;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{Timestamp, Zoned, tz::TimeZone};
use serde_json::Value;

use crate::{
    Error, Flavor, Kind, Object, Objects, Server, Shape, Stage, View, manifest, object::text,
};
pub use blame::Blame;
pub use series::{Replicas, SeriesFile};
pub use step::{Action, Step, Target};
pub use timeline::applied;

/// The most replicas of one group or workload.
const MAX_REPLICAS: usize = 50_000;
const LEAD: Duration = Duration::from_secs(10);
/// When a scenario starts whose manifests carry no time: 2026-01-01.
const EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);
const PRIORITY_TABLE: &str = "cluster-autoscaler-priority-expander";

/// One manifest, and where it came from, as an error should name it.
pub struct Document {
    pub origin: String,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    /// Empty without a Timeline.
    pub name: String,
    pub description: String,
    pub flavor: Flavor,
    /// Where the autoscaler runs: beside the first group, unless the priority table is elsewhere.
    pub namespace: String,
    /// The timeline's, or else the latest time in the manifests, so that a dump goes on from where it was taken.
    pub start: Timestamp,
    /// That of the timeline's start, if it has one.
    pub zone: Option<TimeZone>,
    /// How long before `start` the scene is set, so that the timeline's times are those of the clock.
    pub lead: Duration,
    /// For the autoscaler.
    pub flags: Vec<String>,
    /// How long to play. `None` means until the cluster rests.
    pub duration: Option<Duration>,
    pub shapes: BTreeMap<String, Shape>,
    /// The files that the Timeline names. See [`Self::follow`].
    pub series: Vec<SeriesFile>,
    /// In order of time.
    pub steps: Vec<Step>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
    pub blame: Blame,
    /// The origin of the Timeline.
    timeline: Option<String>,
    objects: Objects,
    kinds: Vec<Kind>,
}

impl Scenario {
    pub fn new(documents: Vec<Document>) -> Result<Self, Error> {
        Self::blaming(documents, Blame::default())
    }

    pub fn blaming(documents: Vec<Document>, blame: Blame) -> Result<Self, Error> {
        let is_timeline = |document: &Document| {
            document.value["kind"] == "Timeline"
                || text(&document.value["apiVersion"]).starts_with("sim.plimsoll.io/")
        };
        let (timelines, manifests): (Vec<_>, Vec<_>) = documents.into_iter().partition(is_timeline);
        let wrong =
            |document: &Document, cause: String| Error::Invalid(blame.on(&document.origin, &cause));
        if let Some(second) = timelines.get(1) {
            return Err(wrong(second, "a scenario has only one Timeline".into()));
        }
        let mut objects = Objects::default();
        for document in &manifests {
            admit::add(&mut objects, &document.value).map_err(|cause| wrong(document, cause))?;
        }
        let has_groups = |flavor: &Flavor| {
            View {
                flavor: *flavor,
                objects: &objects,
            }
            .groups()
            .next()
            .is_some()
        };
        let flavor = Flavor::ALL.into_iter().find(has_groups);
        let flavor = flavor.ok_or_else(|| no_group(&manifests, &blame))?;
        let mut notes = dump::leave_out_other_groups(&mut objects, flavor);
        dump::link_machines(&mut objects, flavor);
        notes.extend(dump::supply_controllers(&mut objects));
        let (view, mut shapes) = (
            View {
                flavor,
                objects: &objects,
            },
            BTreeMap::new(),
        );
        let models = shapes::Models::new(view);
        for group in view.groups() {
            if shapes
                .insert(group.name().to_owned(), shapes::infer(view, group, &models))
                .is_some()
            {
                let (kind, name) = (text(&group["kind"]), group.name());
                let cause = format!(
                    "metadata.name: two groups are named {name}: simulate one cluster at a time"
                );
                let id = format!("{kind}/{}/{name}", group.namespace());
                return Err(Error::Invalid(blame.on(&id, &cause)));
            }
        }
        // A group that a step adds is like its manifest too.
        let mut later = objects.clone();
        for manifest in timelines.iter().flat_map(|x| applied(&x.value)) {
            let object = Object::from(admit::as_served(manifest));
            later.insert(&object.kind(), object);
        }
        let later = View {
            flavor,
            objects: &later,
        };
        for group in later.groups() {
            (shapes.entry(group.name().into()))
                .or_insert_with(|| shapes::infer(later, group, &models));
        }
        let read = |document: &Document| {
            timeline::read(&document.value, &mut shapes).map_err(|cause| wrong(document, cause))
        };
        let timeline = timelines.first().map(read).transpose()?.unwrap_or_default();
        for (name, shape) in &mut shapes {
            for (resource, amount, words) in [
                ("cpu", 4000, "4 CPUs"),
                ("memory", 16 * crate::resources::GIB, "16Gi of memory"),
            ] {
                if !shape.capacity.contains_key(resource) {
                    shape.capacity.insert(resource.into(), amount);
                    notes.push(format!(
                        "nothing says how large the nodes of {name} are, so they get {words}"
                    ));
                }
            }
        }
        for class in objects.all(&Kind::DEVICE_CLASS) {
            let note = |name| {
                format!(
                    "DeviceClass {} serves {name}, which the scheduler here gives only from device plugins",
                    class.name()
                )
            };
            notes.extend(class["spec"]["extendedResourceName"].as_str().map(note));
        }
        let latest = dump::latest_time(&objects);
        let start = timeline.start.as_ref().map(Zoned::timestamp);
        if let (Some(document), Some(latest)) = (timelines.first(), latest)
            && start.is_some_and(|start| start < latest)
        {
            return Err(wrong(
                document,
                format!("spec.start: is before {latest}, which the manifests have reached"),
            ));
        }
        let home = view.groups().next().map_or("", Object::namespace);
        let tables = later.objects.all(&Kind::CONFIG_MAP);
        let namespace = (tables.filter(|map| map.name() == PRIORITY_TABLE))
            .map(Object::namespace)
            .min_by_key(|namespace| *namespace != home)
            .unwrap_or(home)
            .into();
        Ok(Self {
            kinds: kinds(flavor, &objects, &timeline.steps, &shapes),
            series: timeline.series,
            name: timeline.name,
            description: timeline.description,
            flavor,
            namespace,
            lead: start.map_or(Duration::ZERO, |_| LEAD),
            start: start.or(latest).unwrap_or(EPOCH),
            zone: timeline.start.map(|start| start.time_zone().clone()),
            flags: timeline.flags,
            duration: timeline.duration,
            shapes,
            steps: timeline.steps,
            notes,
            blame,
            timeline: timelines.first().map(|timeline| timeline.origin.clone()),
            objects,
        })
    }

    /// The cause, led by the place of the Timeline if there is one.
    pub fn blame_timeline(&self, cause: &str) -> String {
        match &self.timeline {
            Some(origin) => self.blame.on(origin, cause),
            None => cause.into(),
        }
    }

    /// The kinds that a control plane must serve.
    pub fn kinds(&self) -> Vec<Kind> {
        self.kinds.clone()
    }

    /// Overwrites a field, such as `/scaleDown/enabled`, wherever the spec of a ClusterAutoscaler has it, now
    /// and in later steps. `None` takes it out.
    pub fn overrule_autoscalers(&mut self, field: &str, value: Option<Value>) {
        let (parent, key) = field.rsplit_once('/').unwrap_or_default();
        let overrule = |object: &mut Value| {
            let parent = object.pointer_mut(&format!("/spec{parent}"));
            if let Some(parent) = parent.and_then(Value::as_object_mut)
                && parent.remove(key).is_some()
            {
                parent.extend(value.clone().map(|value| (key.into(), value)));
            }
        };
        let kind = Kind::CLUSTER_AUTOSCALER;
        for mut object in Vec::from_iter(self.objects.all(&kind).map(Object::to_value)) {
            overrule(&mut object);
            self.objects.insert(&kind, object.into());
        }
        for step in &mut self.steps {
            match &mut step.action {
                Action::Apply(object) if object["kind"] == *kind.name => overrule(object),
                Action::Patch(target, patch) if target.kind == kind.name => overrule(patch),
                _ => {}
            }
        }
    }

    fn manifests(&self) -> impl Iterator<Item = &Object> {
        // Pods take their priority from classes that are already there.
        let is_first = |kind: &&Kind| [Kind::NAMESPACE, Kind::PRIORITY_CLASS].contains(kind);
        let (first, rest): (Vec<_>, Vec<_>) = self.objects.kinds().partition(is_first);
        first
            .into_iter()
            .chain(rest)
            .flat_map(|kind| self.objects.all(kind))
    }

    /// Puts the manifests in memory just as they are, as a dump needs. Call before [`Self::set_scene`].
    pub fn load(&self, server: &Server) {
        self.manifests()
            .for_each(|object| server.load(object.to_value()));
    }

    /// Creates the manifests through the API, on any control plane. Call before [`Self::set_scene`].
    pub async fn create(&self, stage: &Stage) -> Result<(), Error> {
        self.give_shapes(stage);
        let namespaces: BTreeSet<_> = self
            .manifests()
            .map(Object::namespace)
            .filter(|name| !name.is_empty())
            .collect();
        for name in namespaces {
            stage
                .api
                .apply(&manifest::object(&Kind::NAMESPACE, "", name))
                .await?;
        }
        for object in self.manifests() {
            stage.api.apply(object).await?;
        }
        Ok(())
    }

    fn give_shapes(&self, stage: &Stage) {
        for (name, shape) in &self.shapes {
            stage.reshape(name, |old| *old = shape.clone());
        }
    }

    /// Boots the groups at once, lets the pods find their nodes, and takes the steps at time zero.
    pub async fn set_scene(&self, stage: &Stage) -> Result<(), Error> {
        self.give_shapes(stage);
        stage.hurry(true);
        stage.settle().await;
        stage.hurry(false);
        for step in self.steps.iter().take_while(|step| step.at.is_zero()) {
            self.take(stage, step).await?;
        }
        stage.settle().await;
        Ok(())
    }

    /// Takes each later step at its time, counted from this call, and tells `announce` of it first.
    pub async fn play(&self, stage: &Stage, mut announce: impl FnMut(&Step)) -> Result<(), Error> {
        self.narrate(stage, |step, _| announce(step)).await
    }

    /// As [`Self::play`], and `tell` also gets what the step comes to, in words.
    pub async fn narrate(
        &self,
        stage: &Stage,
        mut tell: impl FnMut(&Step, String),
    ) -> Result<(), Error> {
        let start = tokio::time::Instant::now();
        for step in self.steps.iter().filter(|step| !step.at.is_zero()) {
            tokio::time::sleep_until(start + step.at).await;
            if let Some(name) = self.absent_machine(stage, &step.action) {
                tell(step, format!("there is no Machine {name} to delete"));
                continue;
            }
            if step.is_told {
                tell(step, step.action.to_string());
            }
            self.take(stage, step).await?;
        }
        Ok(())
    }

    async fn take(&self, stage: &Stage, step: &Step) -> Result<(), Error> {
        self.act(stage, &step.action).await.map_err(|error| {
            let Step {
                at, action, field, ..
            } = step;
            let cause = format!("{field}: the step at {at:?} ({action}): {error}");
            Error::Invalid(self.blame_timeline(&cause))
        })
    }
}

fn kinds(
    flavor: Flavor,
    objects: &Objects,
    steps: &[Step],
    shapes: &BTreeMap<String, Shape>,
) -> Vec<Kind> {
    let applied = steps.iter().filter_map(|step| match &step.action {
        Action::Apply(manifest) => Some(Object::from(manifest.clone()).kind()),
        _ => None,
    });
    let mut kinds = flavor.kinds();
    kinds.extend(objects.kinds().cloned().chain(applied));
    let has_devices = shapes.values().any(|shape| !shape.devices.is_empty());
    if has_devices || kinds.iter().any(|kind| Kind::DRA.contains(kind)) {
        kinds.extend(Kind::DRA);
    }
    kinds
}

/// Names a group that cannot be played, if that is why there is none.
fn no_group(manifests: &[Document], blame: &Blame) -> Error {
    let is_group = |x: &&Document| {
        matches!(
            text(&x.value["kind"]),
            "MachineSet" | "MachineDeployment" | "MachinePool"
        )
    };
    let is_foreign = |x: &&Document| {
        let kind = Kind::new(text(&x.value["apiVersion"]), text(&x.value["kind"]));
        Flavor::ALL
            .iter()
            .all(|flavor| !flavor.kinds().contains(&kind))
    };
    let Some(group) = manifests.iter().filter(is_group).find(is_foreign) else {
        return Error::Missing(
            "MachineSet or MachineDeployment of Machine API or Cluster API to scale".into(),
        );
    };
    let cause = format!(
        "apiVersion: a {} of {} is not simulated, and there is no other group; MachineSets and MachineDeployments of {} are",
        text(&group.value["kind"]),
        text(&group.value["apiVersion"]),
        Flavor::ALL.map(Flavor::api_version).join(", ")
    );
    Error::Invalid(blame.on(&group.origin, &cause))
}
