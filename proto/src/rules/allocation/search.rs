//! Looks for one choice of devices that serves all of a pod's requests together.

use rustc_hash::FxHashSet;

use super::draws::Draw;
use super::{Allocator, Slot};
use crate::contract::v1::{Device, DeviceAttribute, DeviceChoice, DeviceClaim, DeviceConstraint};

/// Of one claim, by Kubernetes' rule.
const MOST_DEVICES: usize = 32;
/// For one pod on one node. A search that needs more finds nothing.
const MOST_STEPS: usize = 200_000;

type Candidates<'a> = [(Slot, &'a Device)];

pub(super) struct Request<'a> {
    /// Its claim's place among the pod's.
    pub index: usize,
    pub claim: &'a DeviceClaim,
    pub options: Vec<(&'a DeviceChoice, Vec<(Slot, &'a Device)>)>,
}

/// Whether they need more devices than they have to choose from. A search would try every order first.
pub(super) fn are_too_many(requests: &[Request]) -> bool {
    let options = requests.iter().flat_map(|x| &x.options);
    let devices = options.flat_map(|(_, devices)| devices);
    if requests.len() < 2 || devices.clone().any(|x| x.1.shared) {
        return false;
    }
    let slots = devices.map(|x| x.0);
    let fewest = |request: &Request| {
        let choices = request.options.iter().map(|(choice, _)| choice);
        let counts = choices.map(|x| if x.admin_access { 0 } else { x.count.max(1) });
        counts.min().unwrap_or(0) as usize
    };
    requests.iter().map(fewest).sum::<usize>() > FxHashSet::from_iter(slots).len()
}

#[derive(Clone, Copy)]
struct Pick<'a> {
    claim: usize,
    choice: &'a DeviceChoice,
    slot: Slot,
    device: &'a Device,
}

pub(super) struct Search<'s, 'a> {
    allocator: &'s Allocator<'a>,
    picks: Vec<Pick<'a>>,
    /// What the picks take of counters and portions.
    draws: Vec<Draw>,
    pub steps: usize,
}

impl<'s, 'a> Search<'s, 'a> {
    pub(super) fn new(allocator: &'s Allocator<'a>) -> Self {
        Self {
            allocator,
            picks: Vec::new(),
            draws: Vec::new(),
            steps: 0,
        }
    }

    /// What the picks keep from other pods: the devices that were unused, and the draws.
    pub(super) fn into_taken(mut self) -> (Vec<Slot>, Vec<Draw>) {
        self.picks
            .retain(|x| !x.choice.admin_access && !self.allocator.is_in_use(x.slot, x.device));
        self.draws.retain(|draw| draw.lasts);
        (self.picks.iter().map(|x| x.slot).collect(), self.draws)
    }

    pub(super) fn serve(&mut self, requests: &[Request<'a>]) -> bool {
        let Some(request) = requests.first() else {
            return true;
        };
        let held = self
            .picks
            .iter()
            .filter(|x| x.claim == request.index)
            .count();
        request.options.iter().any(|(choice, devices)| {
            let count = if choice.count > 0 {
                choice.count as usize
            } else {
                devices.len()
            };
            held + count <= MOST_DEVICES && self.pick(requests, choice, devices, count)
        })
    }

    /// Picks `count` more for the first request, and then serves the others.
    fn pick(
        &mut self,
        requests: &[Request<'a>],
        choice: &'a DeviceChoice,
        devices: &Candidates<'a>,
        count: usize,
    ) -> bool {
        let Some(rest) = count.checked_sub(1) else {
            return self.serve(&requests[1..]);
        };
        // A device that is like one which has failed here would fail too.
        let mut failed: Vec<&Device> = Vec::new();
        for (index, &(slot, device)) in devices.iter().enumerate() {
            self.steps += 1 + self.picks.len() + failed.len();
            if devices.len() - index < count || self.steps > MOST_STEPS {
                return false;
            }
            let pick = Pick {
                claim: requests[0].index,
                choice,
                slot,
                device,
            };
            if !self.allows(requests[0].claim, &pick)
                || failed.iter().any(|x| are_alike(requests, x, device))
            {
                continue;
            }
            let drawn = self.draws.len();
            if self.draw(&pick) {
                self.picks.push(pick);
                if self.pick(requests, choice, &devices[index + 1..], rest) {
                    return true;
                }
                self.picks.pop();
            }
            self.draws.truncate(drawn);
            failed.extend((!choice.admin_access).then_some(device));
        }
        false
    }

    /// Notes what the pick takes of counters and portions, and tells whether that much is left.
    fn draw(&mut self, new: &Pick) -> bool {
        if !new.device.is_metered() {
            return true;
        }
        let is_picked = self.picks.iter().any(|old| old.slot == new.slot);
        let mut draws = (self.allocator).draws(new.choice, (new.slot, new.device), is_picked);
        draws.all(|draw| {
            self.steps += 1 + self.draws.len() / 8;
            let same = self.draws.iter().filter(|x| x.meter == draw.meter);
            let sum = same.fold(draw.amount, |sum, x| sum.saturating_add(x.amount));
            self.draws.push(draw);
            sum <= draw.left
        })
    }

    fn allows(&self, claim: &DeviceClaim, new: &Pick) -> bool {
        let is_taken = |old: &Pick| {
            old.slot == new.slot
                && !new.device.shared
                && (old.claim == new.claim || !new.choice.admin_access)
        };
        let agrees = |rule: &DeviceConstraint| {
            let mut bound =
                (self.picks.iter()).filter(|x| x.claim == new.claim && binds(rule, x.choice));
            let value = value_of(rule, new.device);
            !binds(rule, new.choice)
                || value.is_some()
                    && match rule.distinct {
                        true => bound.all(|x| value_of(rule, x.device) != value),
                        false => bound
                            .next()
                            .is_none_or(|x| value_of(rule, x.device) == value),
                    }
        };
        !self.picks.iter().any(is_taken) && claim.constraints.iter().all(agrees)
    }
}

fn binds(rule: &DeviceConstraint, choice: &DeviceChoice) -> bool {
    let request = choice.name.split('/').next().unwrap_or_default();
    rule.requests.is_empty()
        || rule
            .requests
            .iter()
            .any(|x| x == request || *x == choice.name)
}

fn value_of<'d>(rule: &DeviceConstraint, device: &'d Device) -> Option<&'d DeviceAttribute> {
    device.attributes.get(&rule.attribute)
}

fn are_alike(requests: &[Request], one: &Device, other: &Device) -> bool {
    let mut rules = requests.iter().flat_map(|x| &x.claim.constraints);
    let mut choices = requests.iter().flat_map(|x| &x.options).map(|x| x.0);
    !(one.shared || other.shared)
        && (&one.matches, &one.taints, &one.counters)
            == (&other.matches, &other.taints, &other.counters)
        && choices.all(|x| {
            x.barred.is_empty() && (x.capacity.is_empty() || one.capacity == other.capacity)
        })
        && rules.all(|rule| value_of(rule, one) == value_of(rule, other))
}
