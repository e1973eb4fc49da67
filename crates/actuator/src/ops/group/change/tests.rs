//! Every order of events for a group of three Machines, of which one is emptied.
//!
//! At each step, any of these may happen: the leader sends its next request, which may be refused,
//! lose its reply, or stay on the wire; a request on the wire lands; the controller reads the size,
//! or acts on what it read; someone else touches the group, or puts its size back; time passes; the
//! leader crashes, and another starts from the journal.

use std::collections::HashSet;

use plimsoll_proto::v1::Bounds;

use super::*;

const SIZE: i32 = 3;

/// What a history may still use.
#[derive(Clone, Copy, Debug)]
struct Budget {
    faults: u8,
    crashes: u8,
    other_writes: u8,
    waits: u8,
}

/// A fault built into the leader, which the search must find.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    SuccessorForgetsTheWrite,
    UnmarksWithoutAFence,
    IgnoresTheControllersReport,
}

#[derive(Clone, Copy, Debug)]
enum Late {
    Scale { version: u32, to: i32 },
    Mark { version: u32 },
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Answered,
    Refused,
    ReplyLost,
    OnTheWire,
}

/// The API server and the controller.
#[derive(Clone, Debug, Default)]
struct Server {
    version: u32,
    generation: i64,
    observed: i64,
    replicas: i32,
    /// The size and the generation that the controller has read, and not yet acted on.
    in_hand: Option<(i32, i64)>,
    busy_machines: i32,
    /// Of the emptied Machine.
    machine_version: u32,
    is_marked: bool,
    is_deleted: bool,
    wire: Vec<Late>,
    landed: u32,
    lost_a_busy_machine: bool,
}

fn machine(name: &str) -> Machine {
    Machine {
        id: name.into(),
        uid: name.into(),
        node: name.into(),
        ..Machine::default()
    }
}

fn group() -> Group {
    Group {
        bounds: Some(Bounds { min: 0, max: 9 }),
        ..Group::default()
    }
}

impl Server {
    fn live(&self) -> LiveGroup {
        LiveGroup {
            version: self.version.to_string(),
            generation: self.generation,
            replicas: Some(self.replicas),
            observed: Some(self.observed),
            counted: None,
        }
    }

    fn members(&self) -> Members {
        let mut emptied = machine("emptied");
        emptied.deleting = self.is_deleted;
        if self.is_marked {
            emptied.set_mark(DeleteMark::Plimsoll);
        }
        let busy = (0..self.busy_machines).map(|x| machine(&x.to_string()));
        Members {
            machines: busy.chain([emptied]).collect(),
            rolling_out: false,
            sets_are_at_rest: true,
        }
    }

    fn resize(&mut self, to: i32) {
        (self.replicas, self.version, self.generation) =
            (to, self.version + 1, self.generation + 1);
    }

    fn land(&mut self, write: Late) -> Result<(), Fault> {
        match write {
            Late::Scale { version, to } if version == self.version => {
                self.resize(to);
                self.landed += 1;
            }
            Late::Mark { version } if version == self.machine_version => {
                (self.is_marked, self.machine_version) = (true, version + 1);
            }
            _ => return Err(Fault::new(Cause::Conflict, "")),
        }
        Ok(())
    }

    fn send(&mut self, write: Late, fate: Fate) -> Result<(), Fault> {
        match fate {
            Fate::Answered => return self.land(write),
            Fate::Refused => return Err(Fault::new(Cause::Later, "")),
            Fate::ReplyLost => drop(self.land(write)),
            Fate::OnTheWire => self.wire.push(write),
        }
        Err(Fault::new(Cause::Unclear, ""))
    }

    /// Tells whether the controller had anything to do.
    fn run_controller(&mut self) -> bool {
        let Some((wanted, generation)) = self.in_hand.take() else {
            self.in_hand =
                (self.observed < self.generation).then_some((self.replicas, self.generation));
            return self.in_hand.is_some();
        };
        let mut surplus = self.members().alive() - wanted;
        if surplus > 0 && self.is_marked && !self.is_deleted {
            (self.is_deleted, surplus) = (true, surplus - 1);
        }
        self.lost_a_busy_machine |= surplus > 0;
        self.busy_machines -= surplus;
        (self.observed, self.version) = (generation, self.version + 1);
        true
    }
}

#[derive(Clone)]
struct World {
    server: Server,
    change: Change,
    action: Action,
    journal: Operation,
    versions: BTreeMap<String, String>,
    now: Instant,
    budget: Budget,
    flaw: Flaw,
}

impl World {
    fn new(is_removal: bool, budget: Budget, flaw: Flaw) -> Self {
        let now = Instant::now();
        let mut change = match is_removal {
            true => Change::decrement(group(), SIZE, vec![machine("emptied")], now),
            false => Change::resize(group(), (SIZE, SIZE + 1), now),
        };
        let journal = Operation {
            machine: String::from_iter(is_removal.then_some("emptied")),
            ..Operation::default()
        };
        Self {
            server: Server {
                replicas: SIZE,
                busy_machines: SIZE - 1,
                ..Server::default()
            },
            action: change.next(Event::Waited, now),
            change,
            journal,
            versions: BTreeMap::new(),
            now,
            budget,
            flaw,
        }
    }

    fn answer(&mut self, fate: Fate) -> Event {
        let (server, is_answered) = (&mut self.server, fate == Fate::Answered);
        let reply = || (is_answered.then_some(())).ok_or(Fault::new(Cause::Unclear, ""));
        match self.action.clone() {
            Action::Sleep(_) | Action::Retry(_) | Action::AwaitDeletions | Action::End(_) => {
                Event::Waited
            }
            Action::Mark => {
                let version = server.machine_version;
                Event::Marked(server.send(Late::Mark { version }, fate))
            }
            Action::ReadCurrent => {
                let current = (group().into(), server.live());
                Event::Current(reply().map(|()| current).map_err(Stop::outage))
            }
            Action::LastLook => {
                Event::LastLook(reply().map(|()| server.members()).map_err(Into::into))
            }
            Action::Journal(read) => {
                if fate != Fate::Refused {
                    let (from, to) = self.change.sizes;
                    (self.journal.from, self.journal.to) = (Some(from), Some(to));
                    self.versions.insert(String::new(), read.version);
                }
                Event::Journaled(reply())
            }
            Action::Write(read) => {
                let (version, to) = (read.version.parse().unwrap(), self.change.sizes.1);
                Event::Written(server.send(Late::Scale { version, to }, fate))
            }
            Action::Read => Event::Read(reply().map(|()| Some(server.live()))),
            Action::Fence(read) => Event::Read(match fate {
                Fate::Refused => Err(Fault::new(Cause::Refused, "")),
                _ if read.version != server.live().version => Err(Fault::new(Cause::Conflict, "")),
                _ => {
                    server.version += 1;
                    reply().map(|()| Some(server.live()))
                }
            }),
            Action::Look => {
                let mut live = server.live();
                live.observed
                    .take_if(|_| self.flaw == Flaw::IgnoresTheControllersReport);
                let look = Look::new(Some(live.clone()), server.members(), Some(live));
                Event::Looked(reply().map(|()| (look, vec![server.is_deleted])))
            }
            Action::Unmark(left) => {
                let changes = server.is_marked || self.flaw != Flaw::UnmarksWithoutAFence;
                if !left.machines.is_empty() && fate != Fate::Refused && changes {
                    (server.is_marked, server.machine_version) =
                        (false, server.machine_version + 1);
                }
                Event::Unmarked(reply())
            }
        }
    }

    fn step(&mut self, fate: Fate) {
        let event = self.answer(fate);
        self.action = self.change.next(event, self.now);
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        if time >= WRITE_LIFETIME {
            self.server.wire.clear();
        }
    }

    fn take_over(&mut self) {
        if self.flaw == Flaw::SuccessorForgetsTheWrite {
            (self.journal.from, self.journal.to) = (None, None);
        }
        let (members, journal) = (self.server.members().machines, [&self.journal]);
        self.change = Change::inherited(group(), &journal, &self.versions, &members, self.now);
        self.action = self.change.next(Event::Waited, self.now);
    }

    fn result(&self) -> Option<&Result<(), Stop>> {
        match &self.action {
            Action::End(results) => Some(&results[0]),
            _ => None,
        }
    }

    fn successors(&self) -> Vec<Self> {
        let (mut all, budget) = (Vec::new(), self.budget);
        let mut add = |is_possible: bool, change: &dyn Fn(&mut Self)| {
            if is_possible {
                let mut next = self.clone();
                change(&mut next);
                all.push(next);
            }
        };
        let is_running = self.result().is_none();
        add(is_running, &|x| x.step(Fate::Answered));
        for fate in [Fate::Refused, Fate::ReplyLost, Fate::OnTheWire] {
            add(is_running && budget.faults > 0, &|x| {
                x.budget.faults -= 1;
                x.step(fate);
            });
        }
        for place in 0..self.server.wire.len() {
            add(true, &|x| {
                let write = x.server.wire.remove(place);
                drop(x.server.land(write));
            });
        }
        add(true, &|x| _ = x.server.run_controller());
        for puts_back in [false, true] {
            add(budget.other_writes > 0, &|x| {
                x.budget.other_writes -= 1;
                match puts_back && x.server.replicas != SIZE {
                    true => x.server.resize(SIZE),
                    false => x.server.version += 1,
                }
            });
        }
        for time in [QUIET, WRITE_LIFETIME] {
            add(
                matches!(self.action, Action::Sleep(_)) && budget.waits > 0,
                &|x| {
                    x.budget.waits -= 1;
                    x.wait(time);
                },
            );
        }
        // A resize that the journal does not have yet has written nothing, and is only ended.
        let is_journaled = self.journal.is_removal() || self.journal.to.is_some();
        add(is_running && is_journaled && budget.crashes > 0, &|x| {
            x.budget.crashes -= 1;
            x.take_over();
        });
        all
    }

    fn harm(&self) -> Option<&'static str> {
        let (server, is_removal) = (&self.server, self.journal.is_removal());
        let can_land = |write: &Late| server.clone().land(*write).is_ok();
        let harms = [
            (server.landed > 1, "it took effect twice"),
            (
                is_removal && server.lost_a_busy_machine,
                "a busy Machine went",
            ),
        ];
        let endings = self.result().map(|result| {
            let is_done = if is_removal {
                server.is_deleted
            } else {
                server.landed == 1
            };
            [
                (
                    server.wire.iter().any(can_land),
                    "a write can land after the end",
                ),
                (server.is_marked && !server.is_deleted, "a mark is left"),
                (
                    result.is_ok() && !is_done,
                    "it is reported done, and is not",
                ),
                (
                    result.is_err() && is_removal && is_done,
                    "a deleted Machine's node is reopened",
                ),
            ]
        });
        let mut all = harms.into_iter().chain(endings.into_iter().flatten());
        all.find_map(|(is_so, harm)| is_so.then_some(harm))
    }

    /// Whether it ends without harm if nothing more goes wrong.
    fn can_end(mut self) -> bool {
        for _ in 0..30 {
            if self.result().is_some() {
                return self.harm().is_none();
            }
            while self.server.run_controller() {}
            if let Action::Sleep(_) = self.action {
                self.wait(QUIET);
            }
            self.step(Fate::Answered);
        }
        false
    }

    fn key(&self) -> u64 {
        let change = &self.change;
        let action = match &self.action {
            Action::Unmark(left) => left.machines.len().to_string(),
            action => format!("{action:?}"),
        };
        let progress = (
            &change.stage,
            change.since,
            change.first_write,
            &change.read,
        );
        let results = (&change.failure, &change.results, change.unclear_replies);
        let rest = (&self.server, &self.versions, self.now, self.budget);
        xxhash_rust::xxh3::xxh3_64(format!("{action}{progress:?}{results:?}{rest:?}").as_bytes())
    }
}

/// Gives the number of states, or the first harm.
fn search(start: World) -> Result<usize, &'static str> {
    let (mut seen, mut open) = (HashSet::new(), vec![start]);
    while let Some(world) = open.pop() {
        if let Some(harm) = world.harm() {
            return Err(harm);
        }
        open.extend((world.successors().into_iter()).filter(|next| seen.insert(next.key())));
        if world.flaw == Flaw::None && !world.can_end() {
            return Err("it does not end well");
        }
    }
    Ok(seen.len())
}

const BUDGET: Budget = Budget {
    faults: 2,
    crashes: 1,
    other_writes: 1,
    waits: 2,
};

#[test]
fn a_removal_takes_its_own_machine_once_or_leaves_no_mark_in_every_order_of_events() {
    let states = search(World::new(true, BUDGET, Flaw::None)).unwrap();
    println!("{states} states");
    assert!(states > 10_000, "{states}");
}

#[test]
fn a_resize_takes_effect_at_most_once_in_every_order_of_events() {
    let budget = Budget {
        crashes: 2,
        ..BUDGET
    };
    let states = search(World::new(false, budget, Flaw::None)).unwrap();
    println!("{states} states");
    assert!(states > 1000, "{states}");
}

#[test]
fn the_search_finds_the_harm_that_each_defence_prevents() {
    for flaw in [
        Flaw::SuccessorForgetsTheWrite,
        Flaw::UnmarksWithoutAFence,
        Flaw::IgnoresTheControllersReport,
    ] {
        assert!(search(World::new(true, BUDGET, flaw)).is_err(), "{flaw:?}");
    }
}

#[test]
fn only_a_machine_that_ran_nothing_may_go_instead_without_blame() {
    for (failed, obstacle) in [(true, Some(Obstacle::AnotherTaken)), (false, None)] {
        let mut world = World::new(true, BUDGET, Flaw::None);
        while !matches!(world.action, Action::AwaitDeletions) {
            world.step(Fate::Answered);
        }
        world.change.others[1].failed = failed;
        world.server.busy_machines -= 1;
        while world.result().is_none() {
            while world.server.run_controller() {}
            world.wait(QUIET);
            world.step(Fate::Answered);
        }
        match world.result().unwrap() {
            Err(Stop::Hindered(found, _)) => assert_eq!(Some(*found), obstacle),
            other => assert!(obstacle.is_none() && matches!(other, Err(Stop::Failed(_)))),
        }
    }
}
