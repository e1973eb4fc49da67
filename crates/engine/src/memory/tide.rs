//! How demand has moved lately, and so how long a saving is likely to last.

use prost::Message;

/// Demand has moved once it differs by a hundredth. Smaller changes are not stored.
const MOVE: f64 = 0.01;
/// It has turned once it has come back by this share from its highest or lowest.
const TURN: f64 = 0.15;
/// These are in units, which are the unneeded time. Demand is restless if it has moved
/// twice within the first, and once within the second.
const RESTLESS: [i64; 2] = [3, 2];
const LEAST_WHILE_RESTLESS: i64 = 3;
/// A wave is quick if it turns again within so many units.
const QUICK: i64 = 5;

/// Levels are the worth of all pods' requests. Times are in Unix milliseconds.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Tide {
    #[prost(int64, tag = "1")]
    level: i64,
    /// When the last move began, and the one before it. Changes within half a unit are one move.
    #[prost(int64, optional, tag = "2")]
    moved_at: Option<i64>,
    #[prost(int64, optional, tag = "7")]
    moved_before_at: Option<i64>,
    /// The highest level of a rise, or the lowest of a fall.
    #[prost(int64, tag = "3")]
    furthest: i64,
    #[prost(bool, tag = "4")]
    is_falling: bool,
    /// The last turn, and the one before it.
    #[prost(int64, optional, tag = "5")]
    turned_at: Option<i64>,
    #[prost(int64, optional, tag = "6")]
    turned_before_at: Option<i64>,
}

/// For how long a saving is likely to last, and when that is next judged otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Prospect {
    pub lasts_ms: i64,
    pub until: i64,
    /// Whether pods keep coming and going, so that they may yet leave by themselves.
    pub is_restless: bool,
    /// Whether demand swings so quickly that a node bought for this level would soon be the wrong one.
    pub is_quick_wave: bool,
}

impl Tide {
    pub(crate) fn starting_at(level: i64) -> Self {
        Self {
            level,
            furthest: level,
            ..Self::default()
        }
    }

    /// `unit` is the unneeded time. Two turns within that are a blip, such as a rollout's surge.
    pub(crate) fn note(&mut self, level: i64, now: i64, unit: i64) {
        let differs =
            |from: i64, share: f64| from.abs_diff(level) as f64 > from.max(level) as f64 * share;
        if !differs(self.level, MOVE) {
            return;
        }
        self.level = level;
        if (self.moved_at).is_none_or(|last| now.saturating_sub(last) >= unit / 2) {
            self.moved_before_at = self.moved_at.replace(now);
        }
        if (level < self.furthest) == self.is_falling {
            self.furthest = level;
        } else if differs(self.furthest, TURN) {
            (self.furthest, self.is_falling) = (level, !self.is_falling);
            (self.turned_at, self.turned_before_at) = match self.turned_at {
                Some(last) if now.saturating_sub(last) < unit => (self.turned_before_at, None),
                last => (Some(now), last),
            };
        }
    }

    /// `None` if nothing suggests that a saving will end. `grew_at` is when pods last needed a new node.
    pub(crate) fn prospect(&self, now: i64, unit: i64, grew_at: Option<i64>) -> Option<Prospect> {
        let both = [
            self.while_restless(now, unit, grew_at),
            self.by_turns(now, unit),
        ];
        both.into_iter().flatten().reduce(|a, b| Prospect {
            lasts_ms: a.lasts_ms.min(b.lasts_ms),
            until: a.until.min(b.until),
            is_restless: a.is_restless || b.is_restless,
            is_quick_wave: a.is_quick_wave || b.is_quick_wave,
        })
    }

    /// The longer no node has been bought, the longer none is likely to be.
    fn while_restless(&self, now: i64, unit: i64, grew_at: Option<i64>) -> Option<Prospect> {
        let after = |at: i64, units: i64| at.saturating_add(unit.saturating_mul(units));
        let steady_at =
            after(self.moved_before_at?, RESTLESS[0]).min(after(self.moved_at?, RESTLESS[1]));
        let (passed, until) = whole_units(grew_at?, now, unit)?;
        (now < steady_at).then(|| Prospect {
            lasts_ms: passed.saturating_add(unit.saturating_mul(LEAST_WHILE_RESTLESS)),
            until: until.min(steady_at),
            is_restless: true,
            is_quick_wave: false,
        })
    }

    /// Demand is expected to turn again after as long as it did last time. The later that turn is,
    /// the less it is expected, and after three times as long no more.
    fn by_turns(&self, now: i64, unit: i64) -> Option<Prospect> {
        let span = (self.turned_at?).saturating_sub(self.turned_before_at?);
        let (passed, until) = whole_units(self.turned_at?, now, unit)?;
        (passed < span.saturating_mul(3)).then(|| Prospect {
            lasts_ms: span.saturating_sub(passed).max(passed / 2),
            until,
            is_restless: false,
            is_quick_wave: span < unit.saturating_mul(QUICK),
        })
    }
}

/// The time that has passed, rounded down to units, and when that next changes. So a decision
/// stands until its wake-up time.
fn whole_units(since: i64, now: i64, unit: i64) -> Option<(i64, i64)> {
    let passed = now.saturating_sub(since).max(0).checked_div(unit)? * unit;
    Some((passed, since.saturating_add(passed).saturating_add(unit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIT: i64 = 10;

    /// After these levels, each with its time: how long a saving lasts.
    fn lasts(levels: &[(i64, i64)], now: i64, grew_at: Option<i64>) -> Option<i64> {
        let mut tide = Tide::starting_at(1000);
        levels
            .iter()
            .for_each(|(at, level)| tide.note(*level, *at, UNIT));
        tide.prospect(now, UNIT, grew_at).map(|x| x.lasts_ms)
    }

    #[test]
    fn a_saving_lasts_for_ever_once_demand_is_steady() {
        let twice = [(100, 900), (110, 800)];
        assert_eq!(lasts(&twice, 120, Some(55)), Some(90));
        assert_eq!(lasts(&twice, 130, Some(55)), None);
        assert_eq!(lasts(&[(100, 900), (104, 800)], 120, Some(55)), None);
        assert_eq!(lasts(&[(100, 900), (110, 905)], 120, Some(55)), None);
    }

    #[test]
    fn under_a_wave_it_lasts_until_the_next_turn() {
        let wave = [(100, 300), (160, 1000), (220, 300)];
        assert_eq!(lasts(&wave, 240, None), Some(40));
        assert_eq!(lasts(&wave, 340, None), Some(60));
        assert_eq!(lasts(&wave, 400, None), None);
    }

    #[test]
    fn a_blip_is_no_wave() {
        assert_eq!(
            lasts(&[(100, 300), (160, 400), (165, 300)], 200, None),
            None
        );
    }
}
