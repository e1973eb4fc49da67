//! The filters that look at pods on other nodes: topology spread and inter-pod affinity.
//! They follow `podtopologyspread/filtering.go` and `interpodaffinity/filtering.go`.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{PodAffinityTerm, Shape, SpreadConstraint};
use prost::Message;
use rustc_hash::FxHashMap;

use super::counts::Counts;
use super::host::Host;
use super::kinds::PodKind;
use super::matching::Matcher;
use super::{HostId, KindId, Misfit};
use crate::work::Work;

pub(crate) struct Topology<'a> {
    pub counts: Counts<'a>,
    pub(super) matcher: Matcher<'a>,
    counter_ids: FxHashMap<Counted<'a>, usize>,
}

/// What a counter counts. Shapes that ask the same question share one.
#[derive(PartialEq, Eq, Hash)]
enum Counted<'a> {
    /// By scope, namespace and encoded selector.
    Spread(usize, &'a str, Option<Vec<u8>>),
    /// By topology key, and the encoded terms that a pod must all match.
    Matching(usize, Vec<Vec<u8>>),
    /// The owners of an anti-affinity term.
    Repelling(usize),
}

/// One kind's constraints, as counters.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    spread: Vec<Spread>,
    affinity: Vec<usize>,
    /// Whether the pod matches all its own affinity terms, and so may be the first of its set.
    may_be_first: bool,
    anti_affinity: Vec<usize>,
    repelled_by: Vec<usize>,
}

#[derive(Debug)]
struct Spread {
    counter: usize,
    /// How far a domain may be above the emptiest one, before this pod is added.
    slack: i64,
    min_domains: i32,
}

impl Rules {
    pub(crate) fn len(&self) -> usize {
        self.spread.len() + self.affinity.len() + self.anti_affinity.len() + self.repelled_by.len()
    }
}

impl<'a> Topology<'a> {
    pub(crate) fn new(cluster: &'a Cluster, kinds: &[PodKind<'a>]) -> Self {
        Self {
            counts: Counts::default(),
            matcher: Matcher::new(cluster, kinds),
            counter_ids: FxHashMap::default(),
        }
    }

    /// Whether other nodes' pods have any bearing on where a shape may go.
    pub(crate) fn concerns(&self, shape: &'a Shape, work: &mut Work) -> bool {
        !(shape.spread.is_empty()
            && shape.affinity.is_empty()
            && shape.anti_affinity.is_empty()
            && self.matcher.repellers_of(shape, work).is_empty())
    }

    /// The counts must be started.
    pub(crate) fn compile(
        &mut self,
        shape: &'a Shape,
        kinds: &[PodKind<'a>],
        hosts: &[Host<'a>],
        work: &mut Work,
    ) -> Rules {
        let mut rules = Rules::default();
        for constraint in &shape.spread {
            let spread = self.spread(shape, constraint, kinds, hosts, work);
            rules.spread.push(spread);
        }
        for term in &shape.affinity {
            // The scheduler counts only pods that match every term.
            let key = self.counts.key(&term.topology_key, hosts, work);
            let counter = self.matching(key, &shape.affinity, kinds, work);
            rules.affinity.push(counter);
        }
        rules.may_be_first = shape
            .affinity
            .iter()
            .all(|x| self.matcher.term_matches(x, shape));
        for term in &shape.anti_affinity {
            let key = self.counts.key(&term.topology_key, hosts, work);
            let counter = self.matching(key, std::slice::from_ref(term), kinds, work);
            rules.anti_affinity.push(counter);
        }
        for index in self.matcher.repellers_of(shape, work) {
            let (term, owners) = &self.matcher.repellers[index];
            let key = self.counts.key(&term.topology_key, hosts, work);
            let known = self.counter_ids.entry(Counted::Repelling(index));
            let counter = known.or_insert_with(|| self.counts.counter(key, None, owners, work));
            rules.repelled_by.push(*counter);
        }
        rules
    }

    fn spread(
        &mut self,
        shape: &'a Shape,
        constraint: &'a SpreadConstraint,
        kinds: &[PodKind<'a>],
        hosts: &[Host<'a>],
        work: &mut Work,
    ) -> Spread {
        let key = self.counts.key(&constraint.topology_key, hosts, work);
        let scope = self.counts.scope(shape, constraint, hosts, work);
        let selector = constraint.selector.as_ref();
        let matches = |other: &Shape| {
            other.namespace == shape.namespace && selector.is_some_and(|x| x.matches(&other.labels))
        };
        let counted = Counted::Spread(
            scope,
            &shape.namespace,
            selector.map(Message::encode_to_vec),
        );
        let counter = *self.counter_ids.entry(counted).or_insert_with(|| {
            // The scheduler counts no pod for an empty selector (`podtopologyspread/common.go`).
            let selector = selector.filter(|selector| !selector.requirements.is_empty());
            let counted = self.matcher.select(kinds, selector, matches, work);
            self.counts.counter(key, Some(scope), &counted, work)
        });
        Spread {
            counter,
            slack: i64::from(constraint.max_skew) - i64::from(matches(shape)),
            min_domains: constraint.min_domains,
        }
    }

    fn matching(
        &mut self,
        key: usize,
        terms: &'a [PodAffinityTerm],
        kinds: &[PodKind<'a>],
        work: &mut Work,
    ) -> usize {
        let counted = Counted::Matching(key, terms.iter().map(Message::encode_to_vec).collect());
        *self.counter_ids.entry(counted).or_insert_with(|| {
            let selector = terms.first().and_then(|term| term.selector.as_ref());
            let matches = |shape: &Shape| terms.iter().all(|x| self.matcher.term_matches(x, shape));
            let counted: Vec<KindId> = self.matcher.select(kinds, selector, matches, work);
            self.counts.counter(key, None, &counted, work)
        })
    }

    pub(crate) fn check(&self, rules: &Rules, host: HostId) -> Result<(), Misfit> {
        let counts = &self.counts;
        let short = |index: usize| u8::try_from(index).unwrap_or(u8::MAX);
        let is_occupied = |counter: &usize| counts.beside(*counter, host).is_some_and(|x| x > 0);
        if let Some(index) = rules.anti_affinity.iter().position(is_occupied) {
            return Err(Misfit::AntiAffinity(short(index)));
        }
        if rules.repelled_by.iter().any(is_occupied) {
            return Err(Misfit::Repelled);
        }
        for (index, spread) in rules.spread.iter().enumerate() {
            let fewest = || counts.fewest(spread.counter, spread.min_domains);
            let pods = counts.beside(spread.counter, host);
            if pods.is_none_or(|pods| i64::from(pods - fewest()) > spread.slack) {
                return Err(Misfit::Spread(short(index)));
            }
        }
        let is_first = || {
            let mut counters = rules.affinity.iter();
            rules.may_be_first && counters.all(|counter| counts.occupied_domains(*counter) == 0)
        };
        for (index, counter) in rules.affinity.iter().enumerate() {
            if counts
                .beside(*counter, host)
                .is_none_or(|pods| pods == 0 && !is_first())
            {
                return Err(Misfit::Affinity(short(index)));
            }
        }
        Ok(())
    }

    /// Numbers of which one must rise before a host that failed on spread or affinity can pass.
    pub(crate) fn levels(&self, rules: &Rules) -> impl Iterator<Item = i64> {
        let fewest = |x: &Spread| i64::from(self.counts.fewest(x.counter, x.min_domains));
        let occupied = |counter: &usize| self.counts.occupied_domains(*counter) as i64;
        let spread = rules.spread.iter().map(fewest);
        spread.chain(rules.affinity.iter().map(occupied))
    }
}
