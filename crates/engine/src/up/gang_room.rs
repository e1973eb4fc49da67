//! Finds room for all the pods of one ProvisioningRequest, and buys what is missing.

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Reason, ReasonCode};

use super::buffers::starving_limits;
use super::explain::{Explainer, limited_groups};
use crate::buy::{self, Market};
use crate::place::{HostId, OWN_NAME, Placement, never_placed};
use crate::round::count;
use crate::scene::domains::{Domain, domain_of};
use crate::scene::requests::Gang;
use crate::scene::{Demand, Origin, Packer, Scene};
use crate::undo::Undo;

pub(super) const NOTHING_BOUGHT: &str = ", so nothing is bought";

pub(super) struct Refusal {
    pub why: Veto,
    /// As [`starving_limits`] gives them.
    pub limits: Vec<String>,
}

impl From<Reason> for Refusal {
    fn from(why: Reason) -> Self {
        let (why, limits) = (why.into(), Vec::new());
        Self { why, limits }
    }
}

pub(super) fn cut_short(gang: &Gang, placement: &mut Placement) -> Option<Reason> {
    placement.cut_short(gang.kind(placement)?)
}

/// Books room for all the request's pods, or changes nothing. Pods that must share a domain are tried
/// in those where some fit already, and then in the others as the expanders prefer them.
pub(super) fn find_room<'a>(
    gang: &Gang<'a>,
    existing: &[HostId],
    market: &mut Market,
    scene: &mut Scene<'a>,
    explainer: &mut Explainer,
) -> Result<Packer<'a>, Refusal> {
    let mut pods = gang.request.pod_sets.iter().flat_map(|set| &set.pod);
    if let Some(reason) = pods.find_map(never_placed) {
        return Err(reason.into());
    }
    let mut footholds = gang.footholds(scene, existing).into_iter();
    let (best, state) = (footholds.next(), &mut (market, scene));
    let mut try_at = |(market, scene): &mut (&mut Market, &mut Scene<'a>), anchor| {
        room_around(gang, (existing, anchor), market, scene, explainer)
    };
    let first = state.attempt(|x| try_at(x, best.as_ref().map(|x| x.host)));
    let core = gang.core(&state.1.placement);
    let Some(core) = core.filter(|_| first.is_err() && gang.request.may_grow) else {
        return first;
    };
    let pod = state.1.placement.kind(core.kind).shape;
    let template =
        |scene: &Scene<'a>, group: usize| Some(domain_of(scene.templates[group]?.node(), pod));
    let mut untried = Vec::from_iter((0..state.0.offers.len()).map(|x| template(state.1, x)));
    let mut strike = |domain: &Domain| {
        let same = untried.iter_mut().filter(|x| x.as_ref() == Some(domain));
        same.filter_map(Option::take).count() > 0
    };
    best.iter().for_each(|x| _ = strike(&x.domain));
    for foothold in footholds.filter(|x| strike(&x.domain)) {
        if let found @ Ok(_) = state.attempt(|x| try_at(x, Some(foothold.host))) {
            return found;
        }
    }
    while let Some(group) = favourite(&core, &untried, state) {
        let found = state.attempt(|x| {
            x.0.buy(group, 1);
            let anchor = x.1.open(Origin::Planned(group));
            try_at(x, anchor)
        });
        if found.is_ok() {
            return found;
        }
        // Each new node is a domain of its own under a key such as the hostname, so only this group is out.
        let domain = untried[group]
            .take()
            .filter(|x| !x.iter().flatten().any(|x| *x == OWN_NAME));
        untried
            .iter_mut()
            .for_each(|x| _ = x.take_if(|x| Some(&*x) == domain.as_ref()));
    }
    first
}

/// The group from which the first of these pods would get a node, among those that have a domain in `untried`
/// and may still grow.
fn favourite<'a>(
    pods: &Demand<'a>,
    untried: &[Option<Domain>],
    state: &mut (&mut Market, &mut Scene<'a>),
) -> Option<usize> {
    state.trial(|(market, scene)| {
        let mut packer = Packer::new(vec![pods.clone()]);
        let mut suits = market.suitability(scene, &mut packer.demands);
        let is_open = |x: usize| untried[x].is_some() && market.headroom(x).nodes > 0;
        let open = Vec::from_iter((0..untried.len()).map(is_open));
        (0..open.len())
            .filter(|x| !open[*x])
            .for_each(|x| suits.bar(x));
        buy::for_leftovers(market, scene, &mut packer, &suits);
        match scene.origins[*packer.demands[0].homes.first()?] {
            Origin::Planned(group) => open[group].then_some(group),
            _ => None,
        }
    })
}

fn room_around<'a>(
    gang: &Gang<'a>,
    (existing, anchor): (&[HostId], Option<HostId>),
    market: &mut Market,
    scene: &mut Scene<'a>,
    explainer: &mut Explainer,
) -> Result<Packer<'a>, Refusal> {
    let mut packer = gang.book_around(scene, existing, anchor);
    let suits = (gang.request.may_grow && !packer.is_done())
        .then(|| market.suitability(scene, &mut packer.demands));
    if let Some(suits) = &suits {
        buy::for_leftovers(market, scene, &mut packer, suits);
    }
    let mut demands = packer.demands.iter().enumerate();
    let Some((index, kind, pod)) = demands.find_map(|(index, x)| Some((index, x.kind, x.next()?)))
    else {
        return cut_short(gang, &mut scene.placement).map_or(Ok(packer), |x| Err(x.into()));
    };
    let room = format!(
        "room for only {} of {}",
        packer.placed.len(),
        count(gang.pods.iter().sum(), "pod")
    );
    let Some(suits) = suits else {
        let reason = Reason::new(
            ReasonCode::NoGroupFits,
            format!("there is {room}, and its class buys no node"),
        );
        return Err(reason
            .with_remedy("Use the class best-effort-atomic-scale-up.")
            .into());
    };
    let why = explainer.left_over(market, scene, kind, pod, |x| suits.holds(x, index));
    let message = format!("there would be {room}{NOTHING_BOUGHT}; {}", why.message);
    Err(Refusal {
        limits: starving_limits(market, &limited_groups(&why).collect()),
        why: Reason { message, ..why }.into(),
    })
}
