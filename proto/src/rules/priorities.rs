//! The priority expander's table, compiled.

use regex_lite::{Regex, RegexBuilder};

use crate::contract::v1::{Expander, ScaleUpPolicy};

/// The most bytes that one compiled pattern may take.
const PATTERN_BYTES: usize = 1 << 16;
/// As in Cluster Autoscaler, a lower priority is the same as none.
const LOWEST: i64 = -1;

/// It is empty unless the expander is asked for. A pattern that does not compile matches nothing.
#[derive(Default)]
pub struct Priorities(Vec<(i64, Regex)>);

impl Priorities {
    pub fn new(policy: &ScaleUpPolicy) -> Self {
        let is_used = policy.expanders().any(|x| x == Expander::Priority);
        let mut table = Vec::new();
        for rule in policy.priorities.iter().filter(|_| is_used) {
            let patterns = rule.patterns.iter().filter_map(|x| compile(x));
            table.extend(patterns.map(|pattern| (rule.priority, pattern)));
        }
        Self(table)
    }

    /// The priority of the group with this id.
    pub fn of(&self, group: &str) -> Option<i64> {
        self.matching(group).max().filter(|x| *x >= LOWEST)
    }

    /// Whether any pattern matches the group with this id.
    pub fn covers(&self, group: &str) -> bool {
        self.matching(group).next().is_some()
    }

    fn matching(&self, group: &str) -> impl Iterator<Item = i64> {
        let rows = self.0.iter().filter(|(_, pattern)| pattern.is_match(group));
        rows.map(|(priority, _)| *priority)
    }
}

pub(super) fn compile(pattern: &str) -> Option<Regex> {
    let mut builder = RegexBuilder::new(pattern);
    builder.size_limit(PATTERN_BYTES).build().ok()
}
