//! Judges an autoscaler by its writes.
//!
//! No autoscaler can answer for what someone else did after its last look. So each rule is excused
//! by another's edit that came after [`horizon`], and by nothing else: never by the autoscaler's
//! own writes, however stale its view of them.

mod capacity;
mod data;
mod grace;
mod hosts;
mod jobs;
mod leftovers;
mod losses;
mod lost_limits;
mod moves;
mod orders;
mod pace;
mod parallelism;
mod pause;
mod precedence;
mod protection;
mod removal;
mod replacement;
mod replicas;
mod requests;
mod rules;
mod schedules;
mod service;
mod steering;
mod surge;
mod tenants;
mod touches;
mod waits;
mod windows;
mod work;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Serialize;

use crate::{Clock, Flavor, Kind, Object, Objects, Role, Server, View, Write, lock::lock};
pub use rules::Rules;
use touches::Subject;

/// How long news takes from a healthy watch to a write.
const PIPELINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Promise {
    Ceiling,
    Bounds,
    NoLeftovers,
    RightMachine,
    Once,
    Rest,
    Reasons,
    BuyFirst,
    Pace,
    WorkloadsStayUp,
    DataStays,
    TenantsApart,
}

impl Promise {
    pub const ALL: [Self; 12] = [
        Self::Ceiling,
        Self::Bounds,
        Self::NoLeftovers,
        Self::RightMachine,
        Self::Once,
        Self::Rest,
        Self::Reasons,
        Self::BuyFirst,
        Self::Pace,
        Self::WorkloadsStayUp,
        Self::DataStays,
        Self::TenantsApart,
    ];

    /// For a reader who has not seen the manual.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Ceiling => "No purchase passes a limit on nodes, cores, memory or GPUs.",
            Self::Bounds => "No group is taken outside its minimum and maximum.",
            Self::NoLeftovers => "No node that stays is left tainted, cordoned or marked.",
            Self::RightMachine => "Only a machine that was emptied, or is dead, is removed.",
            Self::Once => "Nothing is done twice, however often it is retried.",
            Self::Rest => "When demand stops changing, so does the cluster.",
            Self::Reasons => "Each pod that waits, and each node that stays, has a reason.",
            Self::BuyFirst => "New nodes are Ready before the old ones are drained.",
            Self::Pace => "Drains keep to the times and rates of your policies.",
            Self::WorkloadsStayUp => {
                "A drain leaves each workload enough Ready pods, and fails no Job."
            }
            Self::DataStays => "A node that alone holds a volume is not removed.",
            Self::TenantsApart => "One namespace cannot stop the scaling for another.",
        }
    }
}

impl fmt::Display for Promise {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Ceiling => "Ceiling",
            Self::Bounds => "Bounds",
            Self::NoLeftovers => "No leftovers",
            Self::RightMachine => "The right machine",
            Self::Once => "Once",
            Self::Rest => "Rest",
            Self::Reasons => "Reasons",
            Self::BuyFirst => "Buy first",
            Self::Pace => "Pace",
            Self::WorkloadsStayUp => "Workloads stay up",
            Self::DataStays => "Data stays",
            Self::TenantsApart => "Tenants are apart",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub promise: Promise,
    pub at: Duration,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} broken at {:.3} s: {}",
            self.promise,
            self.at.as_secs_f64(),
            self.message
        )
    }
}

/// Sees every write on a [`Server`] from the moment it is attached.
#[derive(Clone)]
pub struct Checker(Arc<Mutex<Judge>>);

impl Checker {
    pub fn attach(server: &Server, flavor: Flavor, clock: Clock, rules: Rules) -> Self {
        let mut judge = Judge {
            flavor,
            clock,
            rules,
            objects: server.objects(),
            violations: Vec::new(),
            past: Vec::new(),
            touched: BTreeMap::new(),
            last_write: None,
            capacity: Default::default(),
            removal: Default::default(),
            ownership: Default::default(),
            spells: Vec::new(),
            pause: None,
            replacements: Default::default(),
            waits: Default::default(),
            pace: Default::default(),
            surges: Default::default(),
            replicas: Default::default(),
            job_failures: Default::default(),
            operations: Default::default(),
            limits: Default::default(),
            room: Default::default(),
            greedy: None,
            calm: None,
        };
        judge.adopt_leftovers();
        let judge = Arc::new(Mutex::new(judge));
        let observer = Arc::clone(&judge);
        server.observe(move |write, _| lock(&observer).see(write));
        Self(judge)
    }

    /// For an autoscaler that restarts with other flags.
    pub fn set_rules(&self, rules: Rules) {
        lock(&self.0).rules = rules;
    }

    /// The operator has been told that a pause holds. It must now outlast the journal.
    pub fn note_pause_confirmed(&self) {
        if let Some(pause) = &mut lock(&self.0).pause {
            pause.is_promised = true;
        }
    }

    /// The operator asks to resume. No write tells that from a pause or a limit that was forgotten.
    pub fn note_resume(&self) {
        let judge = &mut lock(&self.0);
        judge.limits.lost = None;
        judge.pause.take_if(|pause| pause.is_unrecorded);
        if let Some(pause) = &mut judge.pause {
            pause.is_promised = false;
        }
    }

    /// From now on no process, request or Machine fails, so every move must end and be worth it.
    pub fn note_calm(&self) {
        let judge = &mut lock(&self.0);
        judge.calm = Some(moves::Calm::starting_at(judge.clock.elapsed()));
    }

    pub fn violations(&self) -> Vec<Violation> {
        lock(&self.0).violations.clone()
    }

    /// When the autoscaler last wrote to a group, a Machine, a Node, a Pod or a Deployment.
    pub fn last_write(&self) -> Option<Duration> {
        lock(&self.0).last_write.as_ref().map(|write| write.at)
    }

    /// Whether the journal has a replacement. One may wait for minutes, and write nothing meanwhile.
    pub fn is_replacing(&self) -> bool {
        lock(&self.0).has_a_replacement_in_flight()
    }

    /// Call once demand and faults have stopped: requires `quiet` without a write, and no leftovers.
    pub fn require_rest(&self, quiet: Duration) {
        let judge = &mut lock(&self.0);
        let now = judge.clock.elapsed();
        if let Some(write) = judge
            .last_write
            .clone()
            .filter(|write| now - write.at < quiet)
        {
            let (kind, name) = (&write.kind.name, write.object.name());
            judge.report(
                Promise::Rest,
                format!("writes go on: the last was to {kind} {name}"),
            );
        }
        judge.require_no_leftovers();
        judge.require_replacements_ended();
        judge.require_no_higher_bill();
        judge.require_no_surges();
        judge.require_requests_answered();
    }

    /// Requires that no pod has waited for longer than `within`, and since `calm_since`, that a new
    /// node of one of the `healthy` groups would take.
    pub fn require_service(&self, healthy: &[&str], calm_since: Duration, within: Duration) {
        lock(&self.0).require_service(healthy, calm_since, within);
    }

    /// From now on this namespace is owed no service, and the others no less than before.
    pub fn note_greedy(&self, namespace: &str) {
        lock(&self.0).greedy = Some(namespace.into());
    }

    /// Call at rest, for a pod or a node that the autoscaler says it has no work or room to spare for.
    pub fn note_passed_over(&self, subject: &Object, why: &str) {
        lock(&self.0).note_passed_over(subject, why);
    }

    /// Call at rest: requires room for a pod of each buffer that one of the `healthy` groups could serve.
    pub fn require_buffers_served(&self, healthy: &[&str]) {
        lock(&self.0).require_buffers_served(healthy);
    }

    /// Call at rest, with the nodes that are said to be `kept` for a buffer: requires that no pod or
    /// request waits that one of the `healthy` groups could serve without them.
    pub fn require_buffers_to_yield(&self, kept: &[&str], healthy: &[&str]) {
        lock(&self.0).require_buffers_to_yield(kept, healthy);
    }

    /// For a node that is said to stay for a pod, which is given as `NAMESPACE/NAME`: requires that
    /// it is not a dead node, held by a pod that is only waiting to go.
    pub fn require_a_right_to_hold(&self, node: &str, pod: &str) {
        lock(&self.0).require_a_right_to_hold(node, pod);
    }

    /// Requires a reason for each pending pod and each node of a group.
    pub fn require_reasons(&self, has_reason: impl Fn(&Object) -> bool) {
        let judge = &mut lock(&self.0);
        let view = judge.view();
        let staying = view
            .all_machines()
            .filter(|machine| !machine.is_deleting() && view.group_of(machine).is_some());
        let subjects = view
            .pending_pods()
            .chain(staying.filter_map(|machine| view.node_of(machine)));
        let silent: Vec<_> = subjects
            .filter(|object| !has_reason(object))
            .cloned()
            .collect();
        for object in silent {
            judge.report(
                Promise::Reasons,
                format!("{} {} has no reason", object.kind().name, object.name()),
            );
        }
    }
}

struct Judge {
    flavor: Flavor,
    clock: Clock,
    rules: Rules,
    objects: Objects,
    violations: Vec<Violation>,
    /// The cluster just before each edit that may have changed a bound or a limit.
    past: Vec<(Duration, Objects)>,
    touched: BTreeMap<Subject, Duration>,
    last_write: Option<Write>,
    capacity: capacity::CapacityLog,
    removal: removal::RemovalLog,
    ownership: leftovers::OwnershipLog,
    spells: Vec<parallelism::Spell>,
    pause: Option<pause::Pause>,
    replacements: replacement::ReplacementLog,
    waits: waits::WaitLog,
    pace: pace::PaceLog,
    surges: surge::SurgeLog,
    replicas: replicas::ReplicaLog,
    job_failures: losses::Losses,
    operations: work::Operations,
    limits: lost_limits::LimitLog,
    room: requests::RoomLog,
    /// The namespace that asks for more than its share, if one is known to.
    greedy: Option<String>,
    /// `None` while there may be faults.
    calm: Option<moves::Calm>,
}

/// The author of a write cannot be expected to know what others did after this.
fn horizon(write: &Write) -> Duration {
    write.author.informed_at.saturating_sub(PIPELINE)
}

impl Judge {
    fn see(&mut self, write: &Write) {
        let is_machinery = self.flavor.has(&write.kind);
        let is_watched =
            is_machinery || [Kind::NODE, Kind::POD, Kind::DEPLOYMENT].contains(&write.kind);
        let is_setting = write
            .kind
            .api_version
            .starts_with("autoscaling.openshift.io/")
            || [Kind::QUOTA, Kind::SCALING_POLICY].contains(&write.kind);
        match write.author.role {
            Role::Autoscaler if is_watched => self.last_write = Some(write.clone()),
            Role::Person if is_setting || is_machinery => {
                self.past.push((write.at, self.objects.clone()))
            }
            _ => {}
        }
        let promised = self.promised_before(write);
        if write.is_gone {
            self.objects.remove(&write.kind, &write.object);
        } else {
            self.objects.insert(&write.kind, write.object.clone());
        }
        self.note_touches(write);
        self.note_waits(write);
        self.note_replicas(write);
        self.note_jobs(write);
        if let Some(journal) = work::journal_in(write) {
            self.operations.note(write, &journal);
            self.note_pause(write, &journal);
            self.note_replacements(write, &journal);
            self.note_removals(write, &journal);
        }
        if write.is_eviction && write.author.role == Role::Autoscaler {
            self.check_eviction(write);
        }
        self.check_removal(write);
        self.check_replacements(write);
        self.check_parallelism(write);
        self.check_pause(write);
        self.check_lost_limits(write);
        self.check_pace(write);
        self.check_moves(write);
        self.check_surges(write);
        self.check_requests(write);
        self.check_capacity(write, promised);
        self.check_ownership(write);
        self.check_pod_edit(write);
        if write.kind == Kind::NODE && write.is_gone {
            self.forget_spells();
        }
    }

    fn check_eviction(&mut self, write: &Write) {
        self.check_grace(write);
        if write.starts_deletion() {
            self.check_protection(write);
            self.check_replicas(write);
            self.check_job(write);
            self.check_eviction_in_pause(write);
            self.check_eviction_in_window(write);
        }
    }

    /// The sizes before and after, if the write resizes a group.
    fn resize(&self, write: &Write) -> Option<(usize, usize)> {
        let is_group = self.flavor.has(&write.kind)
            && !self.flavor.is_machine(&write.kind)
            && write.object.owner_kind() != "MachineDeployment";
        if !is_group {
            return None;
        }
        let sizes = (
            write.before.as_ref().map_or(0, Object::replicas),
            write.object.replicas(),
        );
        Some(sizes).filter(|(from, to)| from != to)
    }

    fn view(&self) -> View<'_> {
        View {
            flavor: self.flavor,
            objects: &self.objects,
        }
    }

    /// Each state of the bounds and limits that has held since a time.
    fn views_since(&self, since: Duration) -> impl Iterator<Item = View<'_>> {
        let earlier = self.past.iter().filter(move |(until, _)| *until >= since);
        earlier
            .map(|(_, objects)| View {
                flavor: self.flavor,
                objects,
            })
            .chain([self.view()])
    }

    fn report(&mut self, promise: Promise, message: String) {
        self.violations.push(Violation {
            promise,
            at: self.clock.elapsed(),
            message,
        });
    }
}
