use std::{ops::RangeInclusive, time::Duration};

/// Every choice of a run comes from its seed, through this.
pub struct Dice(pub fastrand::Rng);

impl Dice {
    /// Dice for another purpose. These go on as if none had been made.
    pub fn aside(&self, purpose: u64) -> Self {
        Self(fastrand::Rng::with_seed(
            self.0.get_seed().rotate_left(17) ^ purpose,
        ))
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
}
