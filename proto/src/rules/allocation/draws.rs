//! What a claim takes of the counters that a device shares with others, and of a shared device's capacity.

use super::{Allocator, SHARED, Slot};
use crate::contract::quantity::Quantity;
use crate::contract::v1::{Device, DeviceChoice, Portion};

/// What is drawn on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Meter {
    /// With a place, and its id.
    Counter(usize, u64),
    /// With its index among the device's.
    Portion(Slot, usize),
}

#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub meter: Meter,
    pub amount: i64,
    /// Before this pod takes anything.
    pub left: i64,
    /// Admin access needs the room, and leaves it to others.
    pub lasts: bool,
}

impl Allocator<'_> {
    /// `is_picked` tells whether the pod has the device already, for another request.
    pub(super) fn draws<'d>(
        &'d self,
        choice: &'d DeviceChoice,
        (slot, device): (Slot, &'d Device),
        is_picked: bool,
    ) -> impl Iterator<Item = Draw> + use<'d> {
        // Real counters may span nodes, but each new node brings its own.
        let place = if device.id.is_empty() { slot.0 } else { SHARED };
        let has_drawn = device.shared && (is_picked || self.is_in_use(slot, device));
        let counters = device.counters.iter().filter(move |_| !has_drawn);
        let counters = counters.map(move |x| (Meter::Counter(place, x.id), x.takes, x.left));
        let portions = device.portions.iter().enumerate().map(move |(index, x)| {
            let amount = x.taken_by(choice).unwrap_or(i64::MAX);
            (Meter::Portion(slot, index), amount, x.left)
        });
        let drawn = &self.drawn;
        counters
            .chain(portions)
            .map(move |(meter, amount, left)| Draw {
                meter,
                amount,
                left: left.saturating_sub(drawn.get(&meter).copied().unwrap_or(0)),
                lasts: !choice.admin_access,
            })
    }
}

impl Device {
    pub(super) fn is_metered(&self) -> bool {
        !(self.counters.is_empty() && self.portions.is_empty())
    }

    /// Whether it has the capacities that the choice asks for, when nobody else has it.
    pub(super) fn is_large_enough_for(&self, choice: &DeviceChoice) -> bool {
        let has = |(name, wanted): (&String, &i64)| {
            if self.shared {
                return self.portions.iter().any(|x| x.name == *name);
            }
            let own = (self.capacity.get(name))
                .or_else(|| self.capacity.get(&format!("{}/{name}", self.driver)));
            own.is_some_and(|x| x.parse().is_ok_and(|x: Quantity| x.millis() >= *wanted))
        };
        choice.capacity.iter().all(has)
            && self.portions.iter().all(|x| x.taken_by(choice).is_some())
    }

    /// From 0 to 1: how much of it is not to be had, because it or another partition is in use.
    pub fn share_in_use(&self) -> f64 {
        let used = |x: &Portion| 1.0 - x.left.max(0) as f64 / x.total.max(1) as f64;
        match self.holder.is_empty() {
            true => f64::from(self.counters.iter().any(|x| x.takes > x.left)),
            false => self
                .portions
                .iter()
                .map(used)
                .reduce(f64::max)
                .unwrap_or(1.0),
        }
    }
}

impl Portion {
    /// `None` if the device serves no such request.
    fn taken_by(&self, choice: &DeviceChoice) -> Option<i64> {
        let amount = match choice.capacity.get(&self.name) {
            None => self.usual,
            Some(wanted) if !self.sizes.is_empty() => *self.sizes.iter().find(|x| *x >= wanted)?,
            Some(wanted) => {
                let above = wanted.saturating_sub(self.least).max(0).unsigned_abs();
                let above = above.checked_next_multiple_of(self.step.max(1).unsigned_abs())?;
                self.least.checked_add_unsigned(above)?
            }
        };
        (0..=self.most.min(self.total))
            .contains(&amount)
            .then_some(amount)
    }
}
