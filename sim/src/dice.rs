//! Seeded choices, for tests that draw a cluster and what befalls it.

use std::{ops::RangeInclusive, time::Duration};

use serde_json::Value;

/// Every choice of a run comes from its seed, through this. A change to how a method draws gives
/// every known seed another meaning.
pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Dice for another purpose. These go on as if none had been made.
    pub fn aside(&self, purpose: u64) -> Self {
        Self::new(self.0.get_seed().rotate_left(17) ^ purpose)
    }

    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    pub fn seed(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.0.u32(..100) < percent
    }

    pub fn count(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    /// A time in a range of seconds, to the millisecond.
    pub fn time(&mut self, seconds: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.0.u64(seconds.start() * 1000..=seconds.end() * 1000))
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        self.any(options.iter().cloned())
            .expect("there are options")
    }

    pub fn any<T>(&mut self, options: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.choice(options.into_iter().collect::<Vec<_>>())
    }

    /// One or two of the options.
    pub fn some<T: Clone + PartialEq>(&mut self, options: &[T]) -> Vec<T> {
        let mut chosen = vec![self.pick(options), self.pick(options)];
        chosen.dedup();
        chosen
    }

    pub fn list(
        &mut self,
        count: RangeInclusive<usize>,
        mut draw: impl FnMut(&mut Self) -> Value,
    ) -> Value {
        (0..self.count(count)).map(|_| draw(self)).collect()
    }

    /// A drawn value, or else null, which the API server reads as an absent field.
    pub fn maybe<T: Into<Value>>(
        &mut self,
        percent: u32,
        draw: impl FnOnce(&mut Self) -> T,
    ) -> Value {
        if self.chance(percent) {
            draw(self).into()
        } else {
            Value::Null
        }
    }
}
