//! Judges an autoscaler by its writes.
//!
//! No autoscaler can answer for what someone else did after its last look. So each rule is excused
//! by another's edit that came after [`horizon`], and by nothing else: never by the autoscaler's
//! own writes, however stale its view of them.

mod capacity;
mod leftovers;
mod pace;
mod parallelism;
mod pause;
mod removal;
mod replacement;
mod requests;
mod rules;
mod service;
mod surge;
mod waits;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Serialize;

use crate::{Clock, Flavor, Kind, Object, Objects, Role, Server, View, Write, lock::lock};
pub use rules::Rules;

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
}

impl Promise {
    pub const ALL: [Self; 9] = [
        Self::Ceiling,
        Self::Bounds,
        Self::NoLeftovers,
        Self::RightMachine,
        Self::Once,
        Self::Rest,
        Self::Reasons,
        Self::BuyFirst,
        Self::Pace,
    ];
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
            room_taken_at: None,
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

    pub fn violations(&self) -> Vec<Violation> {
        lock(&self.0).violations.clone()
    }

    /// When the autoscaler last wrote to a group, a Machine, a Node, a Pod or a Deployment.
    pub fn last_write(&self) -> Option<Duration> {
        lock(&self.0).last_write.as_ref().map(|write| write.at)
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
        judge.require_no_surges();
        judge.require_requests_answered();
    }

    /// Requires that no pod has waited for longer than `within`, and since `calm_since`, that a new
    /// node of one of the `healthy` groups would take.
    pub fn require_service(&self, healthy: &[&str], calm_since: Duration, within: Duration) {
        lock(&self.0).require_service(healthy, calm_since, within);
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

/// Something that a person, or chance, can change behind the autoscaler's back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    /// A group's size, made smaller, or any of its Machines.
    Group(String),
    /// A group's size, made larger. That sends no decrement to another Machine.
    Growth(String),
    /// A group's size, made smaller.
    Shrink(String),
    Node(String),
    Pod(String),
    /// Any group, Machine or Node.
    Capacity,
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
    /// When a pod was last bound, or a node stopped being Ready.
    room_taken_at: Option<Duration>,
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
            || write.kind == Kind::QUOTA;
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
        self.check_removal(write);
        self.check_replacements(write);
        self.check_parallelism(write);
        self.check_pause(write);
        self.check_pace(write);
        self.check_surges(write);
        self.check_requests(write);
        self.check_capacity(write, promised);
        self.check_ownership(write);
        if write.kind == Kind::NODE && write.is_gone {
            self.forget_spells();
        }
    }

    fn note_touches(&mut self, write: &Write) {
        let (object, mut subjects) = (&write.object, Vec::new());
        let is_machine = self.flavor.is_machine(&write.kind);
        if is_machine
            && write
                .before
                .as_ref()
                .is_some_and(|before| before.node_name().is_none())
        {
            subjects.extend(object.node_name().map(|node| Subject::Node(node.into())));
        }
        if write.author.role == Role::Person {
            if let Some((from, to)) = self.resize(write) {
                let name = || object.name().to_owned();
                subjects.push(Subject::Capacity);
                match to < from {
                    true => subjects.extend([Subject::Group(name()), Subject::Shrink(name())]),
                    false => subjects.push(Subject::Growth(name())),
                }
            } else if write.kind == self.flavor.machine_deployment()
                && write
                    .before
                    .as_ref()
                    .is_some_and(|x| x["spec"]["template"] != object["spec"]["template"])
            {
                // A rollout begins, which takes Machines of its own choice.
                subjects.extend([Subject::Capacity, Subject::Group(object.name().into())]);
            } else if is_machine {
                subjects.push(Subject::Capacity);
                subjects.extend(
                    self.view()
                        .group_of(object)
                        .map(|group| Subject::Group(group.name().into())),
                );
            } else if write.kind == Kind::NODE {
                subjects.extend([Subject::Capacity, Subject::Node(object.name().into())]);
            } else if write.kind == Kind::POD && write.before.is_some() {
                subjects.push(Subject::Pod(object.uid().into()));
            }
        }
        self.touched
            .extend(subjects.into_iter().map(|subject| (subject, write.at)));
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

    fn is_touched(&self, subject: Subject, since: Duration) -> bool {
        self.touched.get(&subject).is_some_and(|at| *at >= since)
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
