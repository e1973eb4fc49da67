//! What each group can still add, and what this decision has added to it.

use std::collections::BTreeSet;
use std::rc::Rc;

use plimsoll_proto::rules::{Headroom, Ledger, Priorities, goes_by_price};
use plimsoll_proto::v1::{Group, Price, Reason, ReasonCode, Resize};
use plimsoll_proto::{Cluster, PodRow};

use super::expander::{self, Estimate};
use super::offer::{Offer, in_mid_step};
use crate::place::within;
use crate::round::{Answer, Round, count};
use crate::scene::{Demand, Origin, Packer, Scene};
use crate::survey::Survey;
use crate::undo::Undo;
use crate::work::MATCH;

/// How many pods a resize names.
const NAMED_PODS: usize = 50;
/// How many other groups a resize's words name.
const NAMED_RIVALS: usize = 5;

/// Groups are given by their place in the survey.
pub(crate) struct Market<'a> {
    pub cluster: &'a Cluster,
    pub offers: Vec<Offer<'a>>,
    basket: Rc<Basket<'a>>,
}

/// All of the market that buying changes, so that a roll-back misses nothing.
#[derive(Clone)]
pub(crate) struct Basket<'a> {
    ledger: Ledger<'a>,
    /// By group.
    orders: Vec<Order>,
    /// The groups that grow, in the order in which they were chosen.
    chosen: Vec<usize>,
    /// A group on trial that gets one node for no pod, to learn whether it delivers again.
    probe: Option<usize>,
    has_opened_retries: bool,
    random: fastrand::Rng,
}

/// What is bought from one group, and why.
#[derive(Clone, Default)]
struct Order {
    nodes: i32,
    is_for_minimum: bool,
    is_to_see_devices: bool,
    pods: usize,
    /// The pods of nodes that the cloud is taking back.
    reclaimed: usize,
    /// The pods of buffers that it makes room for.
    spare: usize,
    /// The ProvisioningRequests that it makes room for: how many, and the id of the first.
    requests: Option<(usize, String)>,
    named_pods: Vec<String>,
    /// Some of the groups over which it was chosen.
    chosen_over: Vec<usize>,
}

/// Whether an empty node of a group would take a demand's pod, going by that node alone.
pub(crate) struct Suitability(Vec<Vec<bool>>);

impl Suitability {
    pub(crate) fn bar(&mut self, group: usize) {
        self.0[group].clear();
    }

    pub(crate) fn holds(&self, group: usize, demand: usize) -> bool {
        self.0[group].get(demand) == Some(&true)
    }
}

impl<'a> Market<'a> {
    pub(crate) fn new(round: &Round<'a>, survey: &'a Survey<'a>, ledger: Ledger<'a>) -> Self {
        let priorities = Priorities::new(round.cluster.scale_up_policy());
        let offer = |view| Offer::new(round, view, &ledger, &priorities);
        Self {
            cluster: round.cluster,
            offers: survey.groups.iter().map(offer).collect(),
            basket: Rc::new(Basket {
                ledger,
                orders: vec![Order::default(); survey.groups.len()],
                chosen: Vec::new(),
                probe: None,
                has_opened_retries: false,
                random: fastrand::Rng::with_seed(round.seed),
            }),
        }
    }

    fn basket_mut(&mut self) -> &mut Basket<'a> {
        Rc::make_mut(&mut self.basket)
    }

    /// How many more nodes a group may add in this decision, and what stops the next one.
    pub(crate) fn headroom(&self, group: usize) -> Headroom {
        let offer = &self.offers[group];
        let headroom = self.basket.ledger.headroom(offer.view.group);
        let step = match self.cluster.scale_up_policy().max_nodes_per_scale_up {
            most if most > 0 => most - self.basket.orders[group].nodes,
            _ => i32::MAX,
        };
        let (nodes, bound_by) = match &offer.barred {
            _ if headroom.nodes == 0 => return headroom,
            Some(reason) => (0, reason.clone()),
            None if step < headroom.nodes => (step, in_mid_step(offer.view.group)),
            None => return headroom,
        };
        Headroom { nodes, bound_by }
    }

    /// See [`Ledger::rations`].
    pub(crate) fn rations(&self, group: usize) -> bool {
        self.basket.ledger.rations(self.offers[group].view.group)
    }

    /// With the plan so far.
    pub(crate) fn ledger(&self) -> &Ledger<'a> {
        &self.basket.ledger
    }

    /// A group's replicas once the plan so far has been carried out.
    pub(crate) fn size(&self, group: usize) -> i32 {
        (self.offers[group].from).saturating_add(self.basket.orders[group].nodes)
    }

    /// The group whose bid the expanders prefer.
    pub(crate) fn choose(&mut self, bids: Vec<(usize, &Estimate)>) -> Option<usize> {
        let policy = self.cluster.scale_up_policy();
        let random = &mut Rc::make_mut(&mut self.basket).random;
        expander::choose(
            &Vec::from_iter(policy.expanders()),
            &self.offers,
            random,
            bids,
        )
    }

    /// See [`expander::for_a_mix`].
    pub(crate) fn for_a_mix(&mut self, bids: Vec<(usize, &Estimate)>) -> Vec<usize> {
        let policy = self.cluster.scale_up_policy();
        let random = &mut Rc::make_mut(&mut self.basket).random;
        expander::for_a_mix(policy, &self.offers, random, bids)
    }

    /// Adds nodes that [`Self::headroom`] allowed.
    pub(crate) fn buy(&mut self, group: usize, nodes: i32) {
        let basket = Rc::make_mut(&mut self.basket);
        if basket.orders[group].nodes == 0 && nodes > 0 {
            basket.chosen.push(group);
        }
        basket.orders[group].nodes += nodes;
        basket.ledger.grow(self.offers[group].view.group, nodes);
    }

    pub(crate) fn buy_scout(&mut self, group: usize) {
        self.buy(group, 1);
        self.basket_mut().orders[group].is_to_see_devices = true;
    }

    /// Frees what one of the group's nodes holds of the limits. Only for a trial.
    pub(crate) fn release(&mut self, group: usize) {
        let group = self.offers[group].view.group;
        self.basket_mut().ledger.set_aside(group, -1);
    }

    /// The same, and its place under the group's maximum too.
    pub(crate) fn give_up(&mut self, group: usize) {
        let group = self.offers[group].view.group;
        self.basket_mut().ledger.grow(group, -1);
    }

    /// Runs before pods are placed, so that they count on these nodes instead of buying others.
    pub(crate) fn grow_to_minimums(&mut self, scene: &mut Scene, answer: &mut Answer) {
        for index in 0..self.offers.len() {
            let group = self.offers[index].view.group;
            let own = (group.bounds).filter(|_| self.cluster.scale_up_policy().enforce_min_size);
            let scheduled = self.basket.ledger.scheduled(group).map(|x| x.min);
            let min = scheduled.or(own.map(|x| x.min)).unwrap_or(0);
            let missing = min.saturating_sub(self.size(index));
            if missing <= 0 {
                continue;
            }
            let Headroom { nodes, bound_by } = self.headroom(index);
            if nodes > 0 {
                self.buy(index, nodes.min(missing));
                self.basket_mut().orders[index].is_for_minimum = true;
                if self.offers[index].view.supply.is_proven() {
                    scene.add_empty(Origin::Planned(index), nodes.min(missing) as usize);
                }
            } else if matches!(
                bound_by.code(),
                ReasonCode::NodeLimit | ReasonCode::ResourceLimit | ReasonCode::Quota
            ) {
                answer.explain_group(group, bound_by);
            }
        }
    }

    /// Adds the nodes that groups on trial have on their way, or are getting for their minimums.
    pub(crate) fn open_retries(&mut self, scene: &mut Scene) {
        if std::mem::replace(&mut self.basket_mut().has_opened_retries, true) {
            return;
        }
        let offers = self.offers.iter().enumerate();
        for (index, offer) in offers.filter(|(_, x)| !x.view.supply.is_proven()) {
            scene.add_empty(Origin::Arriving(index), offer.view.retries());
            scene.add_empty(
                Origin::Planned(index),
                self.basket.orders[index].nodes as usize,
            );
        }
    }

    /// The first group that is found worth a probe gets it.
    pub(crate) fn note_probe(&mut self, group: usize) {
        self.basket_mut().probe.get_or_insert(group);
    }

    /// Runs after pods are placed. A probe never takes the last node that a cluster limit allows.
    pub(crate) fn buy_probe(&mut self) {
        let Some(group) = self
            .basket
            .probe
            .filter(|group| self.basket.orders[*group].nodes == 0)
        else {
            return;
        };
        let Headroom { nodes, bound_by } = self.headroom(group);
        if nodes > i32::from(bound_by.code() != ReasonCode::GroupAtMax) {
            self.buy(group, 1);
        }
    }

    /// Tries each demand on each group's template, and notes how many choices it has.
    pub(crate) fn suitability<'w>(
        &self,
        scene: &mut Scene<'w>,
        demands: &mut [Demand<'w>],
    ) -> Suitability {
        let row = |group: usize| {
            if self.offers[group].view.group.bounds.is_none() || scene.placement.work.is_exhausted()
            {
                return Vec::new();
            }
            scene.trial(|scene| {
                let Some(host) = scene.open(Origin::Planned(group)) else {
                    return Vec::new();
                };
                let placement = &mut scene.placement;
                placement.work.charge(demands.len() + MATCH);
                let suits = |demand: &mut Demand<'w>| {
                    let (kind, pod) = (demand.kind, demand.next());
                    let suits = within(&placement.kind(kind).basics, placement.room(host))
                        && pod.is_some_and(|pod| placement.check_alone(kind, pod, host).is_ok());
                    demand.choices += usize::from(suits);
                    suits
                };
                demands.iter_mut().map(suits).collect()
            })
        };
        Suitability((0..self.offers.len()).map(row).collect())
    }

    /// Notes which pods the new nodes are for, and gives the pending ones.
    pub(crate) fn note_pods<'p>(&mut self, scene: &Scene, packer: &Packer<'p>) -> Vec<&'p PodRow> {
        let mut bought_for = Vec::new();
        for demand in &packer.demands {
            for (pod, host) in demand.placed_pods() {
                if let Origin::Planned(group) = scene.origins[host] {
                    let order = &mut self.basket_mut().orders[group];
                    order.pods += usize::from(!pod.is_bound());
                    order.reclaimed += usize::from(pod.is_bound());
                    if order.named_pods.len() < NAMED_PODS {
                        order.named_pods.push(pod.id.clone());
                    }
                    bought_for.extend((!pod.is_bound()).then_some(pod));
                }
            }
        }
        bought_for
    }

    /// The same for the pods of buffers. Tells whether any needs a new node.
    pub(crate) fn note_spare_room(&mut self, scene: &Scene, packer: &Packer) -> bool {
        for host in packer.demands.iter().flat_map(|demand| &demand.homes) {
            if let Origin::Planned(group) = scene.origins[*host] {
                self.basket_mut().orders[group].spare += 1;
            }
        }
        self.basket.orders.iter().any(|order| order.spare > 0)
    }

    /// The same for a ProvisioningRequest. Gives the groups that grow for it.
    pub(crate) fn note_request(
        &mut self,
        scene: &Scene,
        packer: &Packer,
        id: &str,
    ) -> Vec<&'a Group> {
        let homes = packer.demands.iter().flat_map(|demand| &demand.homes);
        let grown = BTreeSet::from_iter(homes.filter_map(|host| match scene.origins[*host] {
            Origin::Planned(group) => Some(group),
            _ => None,
        }));
        for group in &grown {
            self.basket_mut().orders[*group]
                .requests
                .get_or_insert_with(|| (0, id.into()))
                .0 += 1;
        }
        grown
            .into_iter()
            .map(|group| self.offers[group].view.group)
            .collect()
    }

    pub(crate) fn note_rivals(&mut self, winner: usize, bidders: impl Iterator<Item = usize>) {
        let rivals = &mut self.basket_mut().orders[winner].chosen_over;
        if rivals.is_empty() {
            rivals.extend(bidders.filter(|group| *group != winner).take(NAMED_RIVALS));
        }
    }

    pub(crate) fn place_orders(&self, answer: &mut Answer) {
        // The guard judges one resize after another, and these may need the others under their share.
        let mut chosen = self.basket.chosen.clone();
        chosen.sort_by_key(|group| self.rations(*group));
        for index in chosen {
            let (offer, to) = (&self.offers[index], self.size(index));
            let (group, why) = (offer.view.group, self.why(index));
            let message = format!("{} grows from {} to {to}, {why}", group.name, offer.from);
            let reason = Reason::new(ReasonCode::ScalingUp, message)
                .with_name("group", &group.id)
                .with_number("from", offer.from)
                .with_number("to", to);
            answer.explain_group(group, reason);
            answer.plan.resizes.push(Resize {
                group: group.id.clone(),
                from: offer.from,
                to,
                why,
                pods: self.basket.orders[index].named_pods.clone(),
            });
        }
    }

    fn why(&self, group: usize) -> String {
        let (offer, order) = (&self.offers[group], &self.basket.orders[group]);
        let minimum = match self.basket.ledger.scheduled(offer.view.group) {
            Some(schedule) => format!("to reach the minimum of {}", schedule.source),
            None => "to reach its minimum".into(),
        };
        let aims = [
            order.is_for_minimum.then_some(minimum),
            (order.is_to_see_devices)
                .then(|| "to see whether its devices serve a claim that waits".into()),
            (order.pods > 0).then(|| format!("for {}", count(order.pods, "pending pod"))),
            (order.reclaimed > 0).then(|| {
                format!(
                    "for {} of nodes that the cloud is taking back",
                    count(order.reclaimed, "pod")
                )
            }),
            order
                .requests
                .as_ref()
                .map(|(requests, id)| match requests - 1 {
                    0 => format!("for ProvisioningRequest {id}"),
                    more => format!("for ProvisioningRequest {id} and {more} more"),
                }),
            (order.spare > 0)
                .then(|| format!("for {} of CapacityBuffers", count(order.spare, "pod"))),
        ];
        let mut why = match Vec::from_iter(aims.into_iter().flatten()).join(", and ") {
            aims if !aims.is_empty() => aims,
            _ if self.basket.probe == Some(group) => {
                "to learn whether it delivers again; no pod waits for it".into()
            }
            _ => "for 0 pending pods".into(),
        };
        if let Some(price) = offer
            .view
            .price
            .filter(|x| !x.estimated || goes_by_price(self.cluster))
        {
            let hourly_micros = price.hourly_micros.saturating_mul(order.nodes.into());
            why = format!(
                "{why}, at {} an hour",
                Price {
                    hourly_micros,
                    ..price
                }
            );
        }
        if !order.chosen_over.is_empty() {
            let name = |group: &usize| self.offers[*group].view.group.name.as_str();
            let names: Vec<&str> = order.chosen_over.iter().map(name).collect();
            why = format!("{why}; chosen over {}", names.join(", "));
        }
        if let Some(probe) = self.basket.probe.filter(|_| offer.view.supply.is_proven()) {
            let name = &self.offers[probe].view.group.name;
            why = format!("{why}; {name} has given no node since it failed");
        }
        match self.headroom(group) {
            Headroom { nodes: 0, bound_by } => format!("{why}; then {}", bound_by.message),
            _ => why,
        }
    }
}

impl<'a> Undo for Market<'a> {
    type Checkpoint = Rc<Basket<'a>>;

    fn checkpoint(&self) -> Self::Checkpoint {
        self.basket.checkpoint()
    }

    fn roll_back(&mut self, checkpoint: Self::Checkpoint) {
        self.basket.roll_back(checkpoint);
    }
}
