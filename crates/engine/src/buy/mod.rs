//! Chooses the groups that add nodes for pods, within their bounds and the cluster's limits.

mod auction;
mod balance;
mod expander;
mod market;
mod offer;

pub(crate) use market::{Market, Suitability};

use crate::scene::{Packer, Scene};
use auction::Bidders;

/// Buys nodes for the pods that the packer has not placed.
///
/// Groups that have not failed come first. Only then do pods count on a group that has, so nothing
/// is bought elsewhere that would be of use only if that group delivered.
pub(crate) fn for_leftovers<'a>(
    market: &mut Market,
    scene: &mut Scene<'a>,
    packer: &mut Packer<'a>,
    suits: &Suitability,
) {
    if market
        .offers
        .iter()
        .all(|x| x.view.unproven_since.is_none())
    {
        return auction::hold(market, scene, packer, suits, Bidders::All);
    }
    market.probe = market
        .probe
        .or(auction::worth_a_probe(market, scene, packer, suits));
    auction::hold(market, scene, packer, suits, Bidders::Proven);
    let first = scene.origins.len();
    market.open_probation(scene);
    packer.fill_promised(
        &mut scene.placement,
        &Vec::from_iter(first..scene.origins.len()),
    );
    auction::hold(market, scene, packer, suits, Bidders::Unproven);
}
