//! A quantity that changes in steps over time.

/// Each value holds from its time until the next. Before the first it is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series(Vec<(f64, f64)>);

impl FromIterator<(f64, f64)> for Series {
    fn from_iter<T: IntoIterator<Item = (f64, f64)>>(steps: T) -> Self {
        let mut steps = Vec::from_iter(steps);
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self(steps)
    }
}

impl Series {
    pub fn last(&self) -> Option<f64> {
        self.0.last().map(|(_, value)| *value)
    }

    /// `at` must not be before the last step.
    pub fn set(&mut self, at: f64, value: f64) {
        self.0.pop_if(|(last, _)| *last == at);
        if self.last() != Some(value) {
            self.0.push((at, value));
        }
    }

    pub fn add(&mut self, at: f64, change: f64) {
        self.set(at, self.last().unwrap_or(0.0) + change);
    }

    /// The steps that hold at some time from `from` to `to`.
    fn during(&self, from: f64, to: f64) -> &[(f64, f64)] {
        let [from, to] = [from, to].map(|edge| self.0.partition_point(|(at, _)| *at <= edge));
        self.0.get(from.saturating_sub(1)..to).unwrap_or_default()
    }

    fn at(&self, time: f64) -> f64 {
        self.during(time, time).last().map_or(0.0, |step| step.1)
    }

    pub fn combine(&self, other: &Self, how: fn(f64, f64) -> f64) -> Self {
        let times = self.0.iter().chain(&other.0).map(|(at, _)| *at);
        times
            .map(|at| (at, how(self.at(at), other.at(at))))
            .collect()
    }

    /// The area under it up to `end`, where times are seconds.
    pub fn hours(&self, end: f64) -> f64 {
        let ends = self.0.iter().skip(1).map(|(at, _)| *at).chain([end]);
        let area = |((at, value), next): (&(f64, f64), f64)| value * (next.min(end) - at).max(0.0);
        self.0
            .iter()
            .zip(ends)
            .map(area)
            .fold(0.0, |sum, x| sum + x)
            / 3600.0
    }

    /// The highest value in each of `columns` equal slices of time.
    pub fn peaks(&self, (from, to): (f64, f64), columns: usize) -> Vec<f64> {
        let edge = |column: usize| from + (to - from) / columns as f64 * column as f64;
        let peak = |column| {
            let steps = self.during(edge(column), edge(column + 1));
            steps.iter().map(|step| step.1).fold(0.0, f64::max)
        };
        (0..columns).map(peak).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_has_the_steps_of_both_and_its_area_ends_where_it_is_told() {
        let machines = Series::from_iter([(0.0, 2.0), (3600.0, 5.0), (9000.0, 9.0)]);
        let price = Series::from_iter([(0.0, 1.0), (1800.0, 3.0)]);
        let bill = machines.combine(&price, |a, b| a * b);
        assert_eq!(bill.hours(7200.0), 1.0 + 3.0 + 15.0);
        assert_eq!(bill.peaks((0.0, 4000.0), 4), [2.0, 6.0, 6.0, 15.0]);
    }
}
