//! Soft placement rules, and the zones of each workload. A move for a saving need not mend one, but
//! must not make it worse.

use std::cell::OnceCell;

use plimsoll_proto::keys::ZONE_LABEL;
use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Node, PodAffinityTerm, Reason, ReasonCode, Shape};
use plimsoll_proto::words::workload_name;
use plimsoll_proto::{Cluster, PodRow};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::place::{HostId, OWN_NAME, Placement};
use crate::undo::Undo;
use crate::work::{CHECK, MATCH};

/// A label's value. A node that is yet to be bought has no name, so its host stands in for that.
type Domain<'a> = (&'a str, HostId);

/// Where the pods are that preferences speak of, as moves are noted and taken back.
pub(super) struct Preferences<'a> {
    cluster: &'a Cluster,
    /// Where the pods of these nodes will go is not known, so they count nowhere.
    leaving: FxHashSet<&'a str>,
    nodes: OnceCell<FxHashMap<&'a str, &'a Node>>,
    tallies: Vec<Tally<'a>>,
    /// Places in `tallies`: by encoded term or by workload, and by the shapes that each counts.
    by_subject: FxHashMap<Vec<u8>, usize>,
    counting: FxHashMap<u64, Vec<usize>>,
    /// By shape, on first use.
    wishes: FxHashMap<u64, Vec<(Wish, usize)>>,
    moves: Vec<Move<'a>>,
}

#[derive(Clone, Copy)]
struct Move<'a> {
    pod: &'a PodRow,
    shape: &'a Shape,
    from: &'a Node,
    to: &'a Node,
    host: HostId,
}

#[derive(Clone, Copy)]
enum Wish {
    /// Its workload stays in more than one zone.
    SeveralZones,
    /// The pods that its term selects, of which it is one, stay in as many domains.
    Spread,
    /// It joins none of the pods that its term selects.
    Apart,
    /// It stays with one of the pods that its term selects. The number is 1 if that selects it too.
    Near(i32),
}

/// Some pods, counted by the domains of one label.
struct Tally<'a> {
    key: &'a str,
    at_first: FxHashMap<Domain<'a>, i32>,
    /// It has no entry that is zero.
    now: FxHashMap<Domain<'a>, i32>,
}

impl<'a> Tally<'a> {
    fn domain(&self, node: &'a Node, host: HostId) -> Option<Domain<'a>> {
        let value = node.labels.get(self.key)?;
        Some((value, if value == OWN_NAME { host } else { 0 }))
    }

    fn shift(&mut self, step: &Move<'a>, sign: i32) {
        for (node, change) in [(step.from, -sign), (step.to, sign)] {
            if let Some(domain) = self.domain(node, step.host) {
                let count = self.now.entry(domain).or_default();
                *count += change;
                if *count == 0 {
                    self.now.remove(&domain);
                }
            }
        }
    }

    fn is_undone(&self, wish: Wish, step: &Move<'a>) -> bool {
        let count = |counts: &FxHashMap<Domain, i32>, node| {
            let domain = self.domain(node, step.host);
            domain.and_then(|x| counts.get(&x)).copied().unwrap_or(0)
        };
        let (before, after) = (count(&self.at_first, step.from), count(&self.now, step.to));
        match wish {
            Wish::SeveralZones => self.now.len() < self.at_first.len().min(2),
            Wish::Spread => self.now.len() < self.at_first.len(),
            Wish::Apart => before == 0 && after > 0,
            Wish::Near(own) => before > own && after <= own,
        }
    }
}

impl<'a> Preferences<'a> {
    pub(super) fn new(cluster: &'a Cluster, leaving: &[&'a str]) -> Self {
        Self {
            cluster,
            leaving: leaving.iter().copied().collect(),
            nodes: OnceCell::new(),
            tallies: Vec::new(),
            by_subject: FxHashMap::default(),
            counting: FxHashMap::default(),
            wishes: FxHashMap::default(),
            moves: Vec::new(),
        }
    }

    /// Notes moves that are made together, or notes nothing and tells what they would undo.
    pub(super) fn make(
        &mut self,
        placement: &mut Placement<'a>,
        moves: impl IntoIterator<Item = (&'a PodRow, HostId)>,
    ) -> Result<(), Undone<'a>> {
        self.attempt(|all| {
            let first = all.moves.len();
            for (pod, host) in moves {
                all.note(placement, pod, host);
            }
            all.moves[first..].iter().try_for_each(|x| all.check(x))
        })
    }

    fn node(&self, name: &str) -> Option<&'a Node> {
        let nodes = self.cluster.nodes().values();
        let nodes = (self.nodes).get_or_init(|| nodes.map(|x| (x.name.as_str(), x)).collect());
        nodes.get(name).copied()
    }

    fn note(&mut self, placement: &mut Placement<'a>, pod: &'a PodRow, host: HostId) {
        let (Some(shape), Some(from)) = (self.cluster.shape(pod.shape), self.node(pod.node()))
        else {
            return;
        };
        if !self.wishes.contains_key(&shape.id) {
            let wishes = self.wishes_of(placement, shape);
            self.wishes.insert(shape.id, wishes);
        }
        let step = Move {
            pod,
            shape,
            from,
            to: placement.site(host).node,
            host,
        };
        placement.work.charge(CHECK * self.shift(&step, 1));
        self.moves.push(step);
    }

    /// Tells how many tallies that changed.
    fn shift(&mut self, step: &Move<'a>, sign: i32) -> usize {
        let places = self.counting.get(&step.shape.id).map_or(&[][..], |x| x);
        (places.iter()).for_each(|place| self.tallies[*place].shift(step, sign));
        places.len()
    }

    fn wishes_of(&mut self, placement: &mut Placement<'a>, shape: &'a Shape) -> Vec<(Wish, usize)> {
        let (mut wishes, workload) = (Vec::new(), shape.workload());
        // A Job's pods serve no requests, so a zone that fails takes nothing down with them.
        if !workload.is_empty() && !shape.is_a_jobs() {
            let place = self.by_subject.get(workload.as_bytes()).copied();
            let shapes = self.cluster.shapes_of(workload);
            let place = place
                .unwrap_or_else(|| self.add_tally(placement, workload.into(), ZONE_LABEL, shapes));
            wishes.push((Wish::SeveralZones, place));
        }
        for term in &shape.prefers_apart {
            let (place, selects_itself) = self.tally_of(placement, term, shape);
            let wish = if selects_itself {
                Wish::Spread
            } else {
                Wish::Apart
            };
            wishes.push((wish, place));
        }
        for term in &shape.prefers_near {
            let (place, selects_itself) = self.tally_of(placement, term, shape);
            wishes.push((Wish::Near(selects_itself.into()), place));
        }
        wishes
    }

    /// The tally of the pods that a term selects, and whether the shape's are among them.
    fn tally_of(
        &mut self,
        placement: &mut Placement<'a>,
        term: &'a PodAffinityTerm,
        shape: &Shape,
    ) -> (usize, bool) {
        placement.work.charge(MATCH);
        let subject = term.encode_to_vec();
        let place = self.by_subject.get(&subject).copied().unwrap_or_else(|| {
            let shapes = placement.shapes_selected_by(term);
            self.add_tally(placement, subject, &term.topology_key, &shapes)
        });
        let counting = self.counting.get(&shape.id);
        (place, counting.is_some_and(|x| x.contains(&place)))
    }

    /// `shapes` are in ascending order.
    fn add_tally(
        &mut self,
        placement: &mut Placement,
        subject: Vec<u8>,
        key: &'a str,
        shapes: &[u64],
    ) -> usize {
        let (place, cluster) = (self.tallies.len(), self.cluster);
        let mut tally = Tally {
            key,
            at_first: FxHashMap::default(),
            now: FxHashMap::default(),
        };
        for (name, count) in shapes.iter().flat_map(|shape| cluster.homes_of(*shape)) {
            placement.work.charge(CHECK);
            let node = self.node(name).filter(|_| !self.leaving.contains(name));
            if let Some(domain) = node
                .and_then(|x| tally.domain(x, 0))
                .filter(|_| count.live > 0)
            {
                *tally.at_first.entry(domain).or_default() += count.live;
            }
        }
        tally.now = tally.at_first.clone();
        // The first move of a shape makes its wishes, so only such shapes have moved already.
        if shapes.iter().any(|shape| self.wishes.contains_key(shape)) {
            placement.work.charge(self.moves.len());
            let earlier = (self.moves.iter()).filter(|x| shapes.binary_search(&x.shape.id).is_ok());
            earlier.for_each(|step| tally.shift(step, 1));
        }
        for shape in shapes {
            self.counting.entry(*shape).or_default().push(place);
        }
        self.tallies.push(tally);
        self.by_subject.insert(subject, place);
        place
    }

    fn check(&self, step: &Move<'a>) -> Result<(), Undone<'a>> {
        let undone = |wish| Undone {
            pod: step.pod,
            shape: step.shape,
            wish,
        };
        let mut wishes = self.wishes.get(&step.shape.id).into_iter().flatten();
        if let Some((wish, _)) = wishes.find(|(wish, x)| self.tallies[*x].is_undone(*wish, step)) {
            return Err(undone(Some(*wish)));
        }
        let met = |node: &Node| {
            let terms = step.shape.preferred_nodes.iter();
            terms
                .filter(|x| x.matches(&node.name, &node.labels))
                .count()
        };
        match met(step.from) > met(step.to) {
            true => Err(undone(None)),
            false => Ok(()),
        }
    }
}

impl Undo for Preferences<'_> {
    type Checkpoint = usize;

    fn checkpoint(&self) -> usize {
        self.moves.len()
    }

    fn roll_back(&mut self, checkpoint: usize) {
        for step in self.moves.split_off(checkpoint) {
            self.shift(&step, -1);
        }
    }
}

/// A preference that a move would undo.
#[derive(Clone, Copy)]
pub(super) struct Undone<'a> {
    pod: &'a PodRow,
    shape: &'a Shape,
    /// `None` stands for its preferred node affinity.
    wish: Option<Wish>,
}

impl From<Undone<'_>> for Veto {
    fn from(Undone { pod, shape, wish }: Undone) -> Self {
        let fate = match wish {
            Some(Wish::SeveralZones) => {
                format!(
                    "leave all of {} in one zone",
                    workload_name(shape.workload())
                )
            }
            Some(Wish::Spread | Wish::Apart) => {
                "join pods from which it prefers to be apart".into()
            }
            Some(Wish::Near(_)) => "leave the pods that it prefers to be near".into(),
            None => "leave the nodes that it prefers".into(),
        };
        let remedy = match wish {
            Some(Wish::SeveralZones) => {
                "Add room in its zone, or give it a node selector for one zone."
            }
            _ => "Drop that preference.",
        };
        Reason::new(
            ReasonCode::NothingCheaper,
            format!("pod {} would {fate}", pod.id),
        )
        .with_name("pod", &pod.id)
        .with_remedy(remedy)
        .into()
    }
}
