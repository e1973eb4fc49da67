use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Api, Clock, Error, Flavor, Kind, Link, Object, Objects, Shape, Undrained, View,
    cloud::{self, Cloud, Shared},
    lock::lock,
    manifest::{self, Group},
    mirror::{self, Mirror},
};

/// The machine controllers, the cloud and the kubelets of one cluster. Dropping it stops them.
pub struct Stage {
    pub api: Api,
    pub flavor: Flavor,
    pub clock: Clock,
    copy: watch::Sender<Objects>,
    shared: Arc<Mutex<Shared>>,
    _tasks: JoinSet<()>,
}

impl Stage {
    /// Starts on an API server that already serves the flavor's kinds, and creates [`manifest::NAMESPACE`].
    pub async fn start(client: kube::Client, flavor: Flavor, clock: Clock) -> Result<Self, Error> {
        Self::start_with(Api(client), Mirror::default(), (flavor, clock), &[]).await
    }

    /// As [`Self::start`], on a server in memory, with more kinds of the machine API, such as its pools.
    pub async fn in_memory(
        link: &Link,
        flavor: Flavor,
        clock: Clock,
        more: &[Kind],
    ) -> Result<Self, Error> {
        let mirror = Mirror {
            link: Some(link.clone()),
            ..Mirror::default()
        };
        Self::start_with(Api(link.client()), mirror, (flavor, clock), more).await
    }

    async fn start_with(
        api: Api,
        mirror: Mirror,
        (flavor, clock): (Flavor, Clock),
        more: &[Kind],
    ) -> Result<Self, Error> {
        api.apply(&manifest::object(&Kind::NAMESPACE, "", manifest::NAMESPACE))
            .await?;
        let (shared, mut tasks) = (Arc::default(), JoinSet::new());
        for kind in [&flavor.kinds(), more, &[Kind::NODE, Kind::POD]].concat() {
            let version = mirror::load(&api, &kind, &mirror).await?;
            tasks.spawn(mirror::follow(api.clone(), kind, mirror.clone(), version));
        }
        let copy = mirror.objects.clone();
        tasks.spawn(Cloud::new(api.clone(), flavor, clock, Arc::clone(&shared)).run(mirror));
        Ok(Self {
            api,
            flavor,
            clock,
            copy,
            shared,
            _tasks: tasks,
        })
    }

    /// While on, machines and pods start and stop at once: for setting a scene. It starts off.
    pub fn hurry(&self, on: bool) {
        self.direct(|shared| shared.hurry = on);
    }

    /// From now on, a MachineDeployment whose template is edited replaces its Machines one by one.
    pub fn let_rollouts_run(&self) {
        self.direct(|shared| shared.rolls_out = true);
    }

    pub(crate) fn direct(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = lock(&self.shared);
        change(&mut shared);
        shared.is_all_due = true;
        drop(shared);
        self.copy.send_modify(|_| {});
    }

    /// Changes what a group's machines turn out to be from now on, starting from [`Shape::default`].
    pub fn reshape(&self, group: &str, change: impl FnOnce(&mut Shape)) {
        self.direct(|shared| change(shared.shapes.entry(group.into()).or_default()));
    }

    /// Whether some group's new machines do not join.
    pub fn has_failing_group(&self) -> bool {
        lock(&self.shared)
            .shapes
            .values()
            .any(|shape| shape.outcome != crate::Outcome::Joins)
    }

    /// Whether something will happen by itself: a boot, a driver, the end of a taint, or a pod's
    /// start or end.
    pub fn is_waiting(&self) -> bool {
        lock(&self.shared).is_waiting
    }

    /// Creates a group. Its machines then boot in the background.
    pub async fn add_group(&self, group: &Group) -> Result<Object, Error> {
        self.reshape(&group.name, |shape| *shape = group.shape.clone());
        self.api.create(&group.manifest(self.flavor)).await
    }

    /// Stops a node's kubelet, or starts it again. Until then, its pods cannot finish terminating.
    pub async fn set_node_ready(&self, name: &str, ready: bool) -> Result<(), Error> {
        let wanted = if ready { "True" } else { "Unknown" };
        let is_so = |node: &Object| {
            node.name() == name
                && node
                    .condition("Ready")
                    .is_some_and(|x| x["status"] == wanted)
        };
        // Writing it again would move the time of the last transition.
        if self.look(|view| view.nodes().any(is_so)) {
            return Ok(());
        }
        let status = cloud::ready_condition(&self.clock, wanted);
        let path = format!("{}/status", Kind::NODE.path("", name));
        self.api
            .patch(&path, &json!({"status": status}))
            .await
            .map(drop)
    }

    /// A Machine's instance vanishes: its node stops, and it turns Failed on the APIs that report that.
    pub async fn fail_machine(&self, name: &str) -> Result<(), Error> {
        let machine = self.look(|view| {
            view.all_machines()
                .find(|machine| machine.name() == name)
                .cloned()
        });
        let machine = machine.ok_or_else(|| Error::Missing(format!("Machine {name}")))?;
        if let Some(status) = cloud::failure(self.flavor.of(&machine), "the instance is gone") {
            self.api
                .patch(
                    &format!("{}/status", machine.path()),
                    &json!({"status": status}),
                )
                .await?;
        }
        match machine.node_name() {
            Some(node) => self.set_node_ready(node, false).await,
            None => Ok(()),
        }
    }

    /// Asks a question of the groups, Machines, Nodes and Pods, as the watches last showed them.
    pub fn look<T>(&self, question: impl FnOnce(View<'_>) -> T) -> T {
        let objects = self.copy.borrow().clone();
        question(View {
            flavor: self.flavor,
            objects: &objects,
        })
    }

    /// Signals each change to what [`Self::look`] sees.
    pub fn changes(&self) -> watch::Receiver<Objects> {
        self.copy.subscribe()
    }

    /// Waits until a condition holds. `what` completes "timed out waiting until".
    pub async fn until(
        &self,
        what: &str,
        within: Duration,
        mut holds: impl FnMut(View<'_>) -> bool,
    ) -> Result<(), Error> {
        let mut changes = self.changes();
        let wait = async { while !self.look(&mut holds) && changes.changed().await.is_ok() {} };
        tokio::time::timeout(within, wait).await.map_err(|_| {
            let state = self.look(|view| {
                format!(
                    "replicas {:?}; leftovers {:?}",
                    view.replicas(),
                    view.leftovers()
                )
            });
            let refusal = self
                .refusal()
                .map(|refusal| format!("; {refusal}"))
                .unwrap_or_default();
            Error::Timeout(format!("{what} ({state}{refusal})"))
        })
    }

    /// Waits until nothing has changed for two seconds.
    pub async fn settle(&self) {
        let mut changes = self.changes();
        while let Ok(Ok(())) = tokio::time::timeout(Duration::from_secs(2), changes.changed()).await
        {
        }
    }

    /// The Machines that were deleted with pods on them.
    pub fn undrained(&self) -> Vec<Undrained> {
        lock(&self.shared).undrained.clone()
    }

    /// The last of the controllers' own writes that the API server found invalid.
    pub fn refusal(&self) -> Option<String> {
        lock(&self.shared).refusal.clone()
    }
}
