//! Answers each ProvisioningRequest: room for all its pods, bought if need be, or nothing.

use plimsoll_proto::rules::{Shares, namespace_of, over_share};
use plimsoll_proto::v1::{CapacityRequest, Reason, ReasonCode, SubjectKind};
use plimsoll_proto::words::brief;
use rustc_hash::FxHashMap;

use super::buffers::yield_under;
use super::explain::Explainer;
use super::gang_room::{NOTHING_BOUGHT, Refusal, cut_short, find_room};
use super::idle_nodes::without_idle_nodes;
use super::scout::scout;
use crate::buy::Market;
use crate::memory::request_key;
use crate::place::{Claimant, HostId};
use crate::round::{Round, count};
use crate::scene::requests::{self, Gang, Stage};
use crate::scene::{Demand, Origin, Packer, Scene, buffers};
use crate::survey::{Member, Survey};

/// When to go on with the requests that the work limit left out.
const NEXT_TURN_MS: i64 = 10_000;
/// The pods that the namespaces' bookings share: as many as Kubernetes supports in a cluster.
const MOST_BOOKED: u64 = 150_000;
/// A smaller request counts as this many, so that all bookings fit in the engine's memory.
const LEAST_BOOKED: u64 = 25;

pub(super) fn serve<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &Survey,
    market: &mut Market,
    scene: &mut Scene<'a>,
    explainer: &mut Explainer,
) {
    let mut gangs = requests::open(round);
    let existing = match gangs.is_empty() {
        true => Vec::new(),
        false => scene.fullest_first(survey),
    };
    let mut booked = Shares::new(MOST_BOOKED);
    let (first_waiting, next) = (
        gangs.partition_point(|x| x.stage < Stage::Waiting),
        round.memory.next_request.take(),
    );
    let waiting = &mut gangs[first_waiting..];
    waiting.rotate_left(
        waiting
            .iter()
            .position(|x| Some(request_key(x.request)) == next)
            .unwrap_or(0),
    );
    let members = survey
        .groups
        .iter()
        .zip(&scene.member_hosts)
        .flat_map(|(view, hosts)| view.members.iter().zip(hosts));
    let starting = members
        .take_while(|_| !gangs.is_empty())
        .filter(|(member, _)| member.expected.is_some());
    let starting =
        FxHashMap::from_iter(starting.filter_map(|(member, host)| Some(((*host)?, member))));
    let has_buffers = buffers::wanted(round.cluster).next().is_some();
    for gang in &gangs {
        let namespace = namespace_of(&gang.request.id);
        let size = (gang.pods.iter().sum::<usize>() as u64).max(LEAST_BOOKED);
        let reason = match (gang.stage, cut_short(gang, &mut scene.placement)) {
            (Stage::Failed, _) => {
                let booking = round.memory.bookings.get(&request_key(gang.request));
                Reason::new(
                    ReasonCode::RequestFailed,
                    booking.map_or("", |x| &x.failure),
                )
            }
            (Stage::Waiting, _) if size > booked.room(&namespace) => {
                over_share(namespace, "the pods that requests may book")
            }
            (_, Some(reason)) => {
                round
                    .memory
                    .next_request
                    .get_or_insert(request_key(gang.request));
                round.answer.wake_at(round.now.saturating_add(NEXT_TURN_MS));
                reason
            }
            _ => match find_room(gang, &existing, market, scene, explainer) {
                Ok(packer) => grant(round, gang, market, scene, &packer, &starting),
                Err(Refusal { why, limits }) => {
                    // A request is all or nothing, so it is tried whole.
                    let fits = |market: &mut Market, scene: &mut Scene<'a>| {
                        find_room(gang, &existing, market, scene, &mut Explainer::new()).is_ok()
                    };
                    if has_buffers
                        && !limits.is_empty()
                        && without_idle_nodes((survey, round.now), &existing, (market, scene), fits)
                    {
                        yield_under(round, limits);
                    }
                    if gang.stage == Stage::Provisioned {
                        // It keeps the part of its room that there is.
                        gang.book(scene, &existing);
                    }
                    cut_short(gang, &mut scene.placement)
                        .or_else(|| scout_for(gang, market, scene))
                        .unwrap_or_else(|| refuse(round, gang, *why))
                }
            },
        };
        let booking = round.memory.bookings.get(&request_key(gang.request));
        if gang.stage == Stage::Provisioned || booking.is_some_and(|x| x.failed_at.is_none()) {
            booked.charge(&namespace, size);
        }
        explain(round, gang.request, reason);
    }
}

fn scout_for(gang: &Gang, market: &mut Market, scene: &mut Scene) -> Option<Reason> {
    let sets = gang
        .request
        .pod_sets
        .iter()
        .filter(|_| gang.request.may_grow && gang.stage == Stage::Waiting);
    sets.flat_map(|set| &set.pod).find_map(|pod| {
        let kind = scene.placement.kind_of_shape(pod.id)?;
        let is_placeable = scene.placement.is_placeable(kind);
        is_placeable.then(|| scout(market, scene, kind, Claimant::Booking(gang.request)))?
    })
}

pub(super) fn explain(round: &mut Round, request: &CapacityRequest, reason: Reason) {
    let reason = reason.with_name("uid", request.uid());
    round
        .answer
        .explain(SubjectKind::Request, [&request.id], reason);
}

/// Gives their reason to the requests that only wait for the actuator to end them.
pub(super) fn explain_void(round: &mut Round) {
    for request in round.cluster.requests().values() {
        let why = match request.invalid.as_str() {
            "" if round.now < request.ends_at() => continue,
            "" => "its time is up".into(),
            why => format!("it is in error: {why}"),
        };
        explain(
            round,
            request,
            Reason::new(ReasonCode::Unplaceable, why).with_remedy("Make a new request."),
        );
    }
}

fn grant(
    round: &mut Round,
    gang: &Gang,
    market: &mut Market,
    scene: &Scene,
    packer: &Packer,
    starting: &FxHashMap<HostId, &Member>,
) -> Reason {
    let grown = market.note_request(scene, packer, &gang.request.id);
    if gang.stage != Stage::Provisioned {
        round
            .memory
            .book(gang.request, grown.into_iter().map(|x| &x.id), round.now);
    }
    // No pod of the request starts before it is provisioned, so a label that comes only with them must not be awaited.
    let origin = |demand: &Demand, host: &HostId| match starting.get(host) {
        Some(member) if member.is_ready_for(scene.placement.kind(demand.kind).shape) => {
            Origin::Existing
        }
        _ => scene.origins[*host],
    };
    let origins = (packer.demands.iter()).flat_map(|x| x.homes.iter().map(|host| origin(x, host)));
    let pods = count(packer.placed.len(), "pod");
    let reason = match origins.max() {
        Some(Origin::Planned(_)) => Reason::new(
            ReasonCode::ScalingUp,
            format!("nodes are being added for its {pods}"),
        ),
        Some(Origin::Arriving(_)) => Reason::new(
            ReasonCode::NodeOnItsWay,
            format!("the room for its {pods} is on its way"),
        ),
        _ => Reason::new(
            ReasonCode::FitsExistingNode,
            format!("there is room for its {pods} on nodes that are Ready"),
        ),
    };
    let booking = round.memory.bookings.get(&request_key(gang.request));
    let reason = reason.with_number("groups_grown", booking.map_or(0, |x| x.groups.len() as i64));
    Reason {
        until_unix_ms: gang.request.booked_until_unix_ms,
        ..reason
    }
}

/// Once nodes have been bought for a request, it fails, so that they are given back.
fn refuse(round: &mut Round, gang: &Gang, mut why: Reason) -> Reason {
    let (key, bookings) = (request_key(gang.request), &mut round.memory.bookings);
    match bookings.get_mut(&key).filter(|x| !x.groups.is_empty()) {
        Some(booking) => {
            why.message = brief(
                &format!(
                    "what was bought for it is given back, since {}",
                    why.message.replace(NOTHING_BOUGHT, "")
                ),
                300,
            );
            (booking.failed_at, booking.failure) = (Some(round.now), why.message.clone());
        }
        None if gang.request.fails_at_once && gang.stage != Stage::Provisioned => {}
        None => {
            bookings.remove(&key);
            return why;
        }
    }
    Reason {
        code: ReasonCode::RequestFailed.into(),
        until_unix_ms: None,
        ..why
    }
}
