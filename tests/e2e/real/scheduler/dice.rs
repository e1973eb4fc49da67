use std::ops::RangeInclusive;

use serde_json::Value;

/// Seeded choices.
pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub fn number(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.u32(range)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.u32(..choices.len() as u32) as usize].clone()
    }

    /// One or two of the choices.
    pub fn some<T: Clone + PartialEq>(&mut self, choices: &[T]) -> Vec<T> {
        let mut chosen = vec![self.pick(choices), self.pick(choices)];
        chosen.dedup();
        chosen
    }

    pub fn list(
        &mut self,
        count: RangeInclusive<u32>,
        mut draw: impl FnMut(&mut Self) -> Value,
    ) -> Value {
        (0..self.number(count)).map(|_| draw(self)).collect()
    }

    /// A drawn value, or else null, which the API server reads as an absent field.
    pub fn maybe<T: Into<Value>>(
        &mut self,
        chance: u32,
        draw: impl FnOnce(&mut Self) -> T,
    ) -> Value {
        if self.percent(chance) {
            draw(self).into()
        } else {
            Value::Null
        }
    }
}
