//! Which shapes a selector matches, and which anti-affinity terms match a shape, without trying all.

use std::cell::OnceCell;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::term_selects;
use plimsoll_proto::v1::{LabelSelector, Operator, PodAffinityTerm, Requirement, Shape};
use prost::Message;
use rustc_hash::FxHashMap;

use super::KindId;
use super::kinds::PodKind;
use crate::work::{Work, match_steps};

type ByLabel<'a> = FxHashMap<(&'a str, &'a str), Vec<usize>>;

pub(crate) struct Matcher<'a> {
    cluster: &'a Cluster,
    kinds_by_label: OnceCell<ByLabel<'a>>,
    /// Each distinct anti-affinity term, with the kinds that have it.
    pub repellers: Vec<(&'a PodAffinityTerm, Vec<KindId>)>,
    /// Places among those, so that a term costs nothing where it cannot match.
    repellers_by_reach: FxHashMap<Reach<'a>, Vec<usize>>,
    /// By repeller.
    match_steps: Vec<usize>,
}

/// A namespace and a label that a pod must have for a term to match it. `None` is any.
type Reach<'a> = (Option<&'a str>, Option<(&'a str, &'a str)>);

fn listed(selector: &LabelSelector) -> impl Iterator<Item = &Requirement> {
    let requirements = selector.requirements.iter();
    requirements.filter(|requirement| requirement.operator() == Operator::In)
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(cluster: &'a Cluster, kinds: &[PodKind<'a>]) -> Self {
        let mut matcher = Self {
            cluster,
            kinds_by_label: OnceCell::new(),
            repellers: Vec::new(),
            repellers_by_reach: FxHashMap::default(),
            match_steps: Vec::new(),
        };
        let mut seen = FxHashMap::default();
        for (id, kind) in kinds.iter().enumerate() {
            for term in &kind.shape.anti_affinity {
                let known = seen.entry(term.encode_to_vec());
                let index = *known.or_insert_with(|| matcher.add_repeller(term));
                matcher.repellers[index].1.push(id);
            }
        }
        matcher
    }

    fn add_repeller(&mut self, term: &'a PodAffinityTerm) -> usize {
        let index = self.repellers.len();
        self.repellers.push((term, Vec::new()));
        self.match_steps.push(match_steps(term.encoded_len()));
        let namespace = match (&term.namespaces[..], &term.namespace_selector) {
            ([only], None) => Some(only.as_str()),
            _ => None,
        };
        let mut file = |label| {
            let list = self.repellers_by_reach.entry((namespace, label));
            list.or_default().push(index);
        };
        match term.selector.iter().flat_map(listed).next() {
            Some(Requirement { key, values, .. }) => {
                values.iter().for_each(|value| file(Some((key, value))))
            }
            None => file(None),
        }
        index
    }

    /// The places in [`Self::repellers`] of the terms that match a shape.
    pub(crate) fn repellers_of(&self, shape: &'a Shape, work: &mut Work) -> Vec<usize> {
        if self.repellers.is_empty() {
            return Vec::new();
        }
        let labels = (shape.labels.iter()).map(|(key, value)| Some((key.as_str(), value.as_str())));
        let reaches = (labels.chain([None]))
            .flat_map(|label| [(Some(shape.namespace.as_str()), label), (None, label)]);
        let lists = reaches.filter_map(|reach| self.repellers_by_reach.get(&reach));
        let mut found = Vec::from_iter(lists.flatten().copied());
        work.charge(found.iter().map(|index| self.match_steps[*index]).sum());
        found.retain(|index| self.term_matches(self.repellers[*index].0, shape));
        found
    }

    pub(crate) fn term_matches(&self, term: &PodAffinityTerm, shape: &Shape) -> bool {
        term_selects(self.cluster, term, shape)
    }

    /// The kinds that pass a test, which none passes unless the selector matches it.
    pub(crate) fn select(
        &self,
        kinds: &[PodKind<'a>],
        selector: Option<&'a LabelSelector>,
        test: impl Fn(&Shape) -> bool,
        work: &mut Work,
    ) -> Vec<KindId> {
        let Some(selector) = selector else {
            return Vec::new();
        };
        let index = self.kinds_by_label.get_or_init(|| {
            let mut index = ByLabel::default();
            for (id, kind) in kinds.iter().enumerate() {
                for (key, value) in &kind.shape.labels {
                    index.entry((key, value)).or_default().push(id);
                }
            }
            index
        });
        let lists = |requirement: &'a Requirement| {
            let values = requirement.values.iter();
            values.filter_map(move |value| index.get(&(&requirement.key, value)))
        };
        let narrowest = listed(selector).min_by_key(|x| lists(x).map(Vec::len).sum::<usize>());
        let mut found: Vec<KindId> = match narrowest {
            Some(requirement) => lists(requirement).flatten().copied().collect(),
            None => (0..kinds.len()).collect(),
        };
        work.charge(found.len() * match_steps(selector.encoded_len()));
        found.sort_unstable();
        found.dedup();
        found.retain(|id| test(kinds[*id].shape));
        found
    }
}
