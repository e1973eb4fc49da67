//! Packs waiting pods onto hosts, one host at a time.
//!
//! Each host takes the largest pod that fits, from the CPU-heavy or the memory-heavy ones,
//! whichever evens out what it has left. Hosts that exist, are on their way, or are being bought
//! are all filled this way, so the next decision finds that what this one bought is enough.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::Demand;
use crate::place::{Basics, HostId, KindId, Misfit, Placement, Resident, within};
use crate::undo::Undo;
use crate::work::CHECK;

/// The order in which a host is offered the demands: the CPU-heavy ones, and the others.
#[derive(Clone, Default)]
pub(crate) struct Queue([Vec<Entry>; 2]);

#[derive(Clone, Copy)]
struct Entry {
    requests: Basics,
    /// Priority, choices, and whether it has no rule against sharing a host. Lower goes first.
    rank: (Reverse<i32>, u32, bool),
    demand: usize,
}

impl Queue {
    pub(crate) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for list in &mut self.0 {
            list.retain(|entry| keep(entry.demand));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }
}

#[derive(Clone)]
pub(crate) struct Packer<'a> {
    pub demands: Vec<Demand<'a>>,
    /// The demand of each pod that has been placed, in order.
    pub placed: Vec<usize>,
    total: usize,
    /// By the ratio of a host's memory to its CPU, in steps of √2.
    queues: BTreeMap<i32, Rc<Queue>>,
    /// Demands that are stalled on some host.
    stalled: Vec<usize>,
    /// The demand of each stall, in order.
    stalls: Vec<usize>,
}

impl<'a> Packer<'a> {
    pub(crate) fn new(demands: Vec<Demand<'a>>) -> Self {
        Self {
            total: demands.iter().map(|demand| demand.claimants.len()).sum(),
            demands,
            placed: Vec::new(),
            queues: BTreeMap::new(),
            stalled: Vec::new(),
            stalls: Vec::new(),
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.placed.len() == self.total
    }

    /// What the pods request that were placed after the first `placed`.
    pub(crate) fn requests_since(&self, placement: &Placement, placed: usize) -> Basics {
        let kinds = self.placed[placed..]
            .iter()
            .map(|x| placement.kind(self.demands[*x].kind));
        kinds.fold([0; 3], |sum, kind| {
            [0, 1, 2].map(|x| sum[x].saturating_add(kind.basics[x]))
        })
    }

    /// Puts a demand's next pod on this host, if it fits.
    pub(crate) fn place_one(&mut self, placement: &mut Placement<'a>, demand: usize, host: HostId) {
        _ = self.try_next(placement, demand, host);
    }

    /// Fills hosts in their order.
    pub(crate) fn fill_all(&mut self, placement: &mut Placement<'a>, hosts: &[HostId]) {
        let classes = self
            .demands
            .iter()
            .map(|x| (placement.class(x.kind), x.kind));
        let classes: BTreeMap<usize, KindId> = classes.collect();
        let classes: Vec<KindId> = classes.into_values().collect();
        let requests = self.demands.iter().map(|x| placement.kind(x.kind).basics);
        let least = requests.fold([i64::MAX; 3], |a, b| [0, 1, 2].map(|x| a[x].min(b[x])));
        for &host in hosts {
            if self.is_done() || placement.work.is_exhausted() {
                return;
            }
            // A host's pods are read only if its room, its labels and its taints may admit something.
            if within(&least, placement.room(host))
                && classes
                    .iter()
                    .any(|kind| placement.admits(*kind, host).is_ok())
            {
                let queue = self.queue(placement, host);
                self.fill(placement, host, &queue, true);
            }
        }
        self.settle(placement);
    }

    /// Fills hosts that were bought for these pods, perhaps over several decisions and in another
    /// order. Before more is bought, the pods that are left over get one try at going first.
    pub(crate) fn fill_promised(&mut self, placement: &mut Placement<'a>, hosts: &[HostId]) {
        if hosts.is_empty() {
            return;
        }
        let start = self.clone();
        let first_fill = placement.attempt(|placement| {
            self.fill_all(placement, hosts);
            start.with_leftovers_first(self).map_or(Ok(()), Err)
        });
        let Err(mut second) = first_fill else { return };
        let second_fill = placement.attempt(|placement| {
            second.fill_all(placement, hosts);
            let mut pairs = self.demands.iter().zip(&second.demands);
            let is_better = pairs.all(|(first, second)| first.homes.len() <= second.homes.len())
                && second.placed.len() > self.placed.len();
            is_better.then_some(()).ok_or(())
        });
        if second_fill.is_ok() {
            *self = *second;
        } else {
            *self = start;
            self.fill_all(placement, hosts);
        }
    }

    /// A copy that puts first the demands which `filled` left over, if that is another order.
    fn with_leftovers_first(&self, filled: &Self) -> Option<Box<Self>> {
        let mut copy = Box::new(self.clone());
        copy.queues.clear();
        let mut is_reordered = false;
        for (filled, demand) in filled.demands.iter().zip(&mut copy.demands) {
            if filled.next().is_some() {
                is_reordered |= std::mem::take(&mut demand.choices) > 0;
            }
        }
        (is_reordered && self.demands.len() > 1).then_some(copy)
    }

    /// All the demands, in the order that suits a host.
    pub(crate) fn queue(&mut self, placement: &mut Placement<'a>, host: HostId) -> Rc<Queue> {
        let [cpu, memory] = placement.size(host);
        let step = (2.0 * (memory / cpu).log2()).round() as i32;
        let queue = self.queues.entry(step).or_insert_with(|| {
            placement.work.charge(self.demands.len() * 4 * CHECK);
            let bytes_per_millicore = (f64::from(step) / 2.0).exp2();
            let sides = |x: &Entry| {
                [
                    x.requests[0] as f64 * bytes_per_millicore,
                    x.requests[1] as f64,
                ]
            };
            let mut queue = Queue::default();
            for (index, demand) in self.demands.iter().enumerate() {
                let kind = placement.kind(demand.kind);
                let shape = kind.shape;
                let is_easy = shape.anti_affinity.is_empty()
                    && shape.host_ports.is_empty()
                    && shape.spread.is_empty()
                    && shape.claims.is_empty();
                let entry = Entry {
                    requests: kind.basics,
                    rank: (Reverse(shape.priority), demand.choices as u32, is_easy),
                    demand: index,
                };
                let [cpu, memory] = sides(&entry);
                queue.0[usize::from(memory > cpu)].push(entry);
            }
            for (side, list) in queue.0.iter_mut().enumerate() {
                list.sort_by(|a, b| {
                    a.rank
                        .cmp(&b.rank)
                        .then(sides(b)[side].total_cmp(&sides(a)[side]))
                });
            }
            Rc::new(queue)
        });
        Rc::clone(queue)
    }

    /// Puts on a host all that it takes, and returns how many pods that is. Only a fill that is
    /// `for_good` notes what may fit later, which an estimate has no use for.
    pub(crate) fn fill(
        &mut self,
        placement: &mut Placement<'a>,
        host: HostId,
        queue: &Queue,
        for_good: bool,
    ) -> usize {
        placement.load(host);
        let (before, size) = (self.placed.len(), placement.size(host));
        let mut lists = [queue.0[0].as_slice(), queue.0[1].as_slice()];
        placement.work.charge(queue.len() + CHECK);
        while !placement.work.is_exhausted() {
            let room = *placement.room(host);
            for list in &mut lists {
                let is_worth_trying = |x: &Entry| {
                    within(&x.requests, &room) && self.demands[x.demand].next().is_some()
                };
                *list = &list[list.iter().position(is_worth_trying).unwrap_or(list.len())..];
            }
            let side = match lists.map(<[Entry]>::first) {
                [None, None] => break,
                [Some(_), None] => 0,
                [None, Some(_)] => 1,
                [Some(a), Some(b)] if a.rank != b.rank => usize::from(b.rank < a.rank),
                _ => usize::from(room[1] as f64 / size[1] > room[0] as f64 / size[0]),
            };
            let demand = lists[side][0].demand;
            if let Err(misfit) = self.try_next(placement, demand, host) {
                if for_good && misfit.yields_to_more_pods() {
                    self.stall(placement, demand, host);
                }
                lists[side] = &lists[side][1..];
            }
        }
        self.placed.len() - before
    }

    /// Places what spread and affinity now allow on hosts that were filled earlier.
    pub(crate) fn settle(&mut self, placement: &mut Placement<'a>) {
        loop {
            let before = self.placed.len();
            self.stalled
                .retain(|demand| self.demands[*demand].next().is_some());
            placement.work.charge(self.stalled.len() * CHECK);
            for index in 0..self.stalled.len() {
                self.retry(placement, self.stalled[index]);
            }
            if self.placed.len() == before {
                return;
            }
        }
    }

    fn retry(&mut self, placement: &mut Placement<'a>, index: usize) {
        let demand = &mut self.demands[index];
        if !placement
            .levels(demand.kind)
            .zip(&demand.levels)
            .any(|(now, then)| now > *then)
        {
            return;
        }
        demand.levels = placement.levels(demand.kind).collect();
        let mut hosts = std::mem::take(&mut demand.stalled_on);
        hosts.retain(|&host| {
            while !placement.work.is_exhausted() {
                if let Err(misfit) = self.try_next(placement, index, host) {
                    return misfit.yields_to_more_pods();
                }
            }
            false
        });
        self.demands[index].stalled_on = hosts;
    }

    fn stall(&mut self, placement: &mut Placement, index: usize, host: HostId) {
        let demand = &mut self.demands[index];
        if demand.levels.is_empty() {
            demand.levels = placement.levels(demand.kind).collect();
            self.stalled.push(index);
        }
        for (then, now) in demand.levels.iter_mut().zip(placement.levels(demand.kind)) {
            *then = now.min(*then);
        }
        if demand.stalled_on.last() != Some(&host) {
            demand.stalled_on.push(host);
            self.stalls.push(index);
        }
        // Charging for each stall lets the work limit bound the memory of these lists too.
        placement.work.charge(2 * CHECK);
    }

    fn try_next(
        &mut self,
        placement: &mut Placement<'a>,
        index: usize,
        host: HostId,
    ) -> Result<(), Misfit> {
        let demand = &mut self.demands[index];
        let (kind, pod) = (demand.kind, demand.next().ok_or(Misfit::Shut)?);
        placement.check(kind, pod, host)?;
        placement.place(host, Resident::guest(kind, pod));
        demand.homes.push(host);
        self.placed.push(index);
        Ok(())
    }
}

/// Goes with the roll-back of the hosts. Stalls that [`Packer::settle`] has struck off are not
/// brought back: that can leave room on a host unused, and never puts a pod where it does not fit.
impl Undo for Packer<'_> {
    type Checkpoint = (usize, usize);

    fn checkpoint(&self) -> (usize, usize) {
        (self.placed.len(), self.stalls.len())
    }

    fn roll_back(&mut self, (placed, stalls): (usize, usize)) {
        for demand in self.placed.drain(placed..) {
            self.demands[demand].homes.pop();
        }
        for demand in self.stalls.drain(stalls..) {
            self.demands[demand].stalled_on.pop();
        }
    }
}
