//! Chooses the groups that add nodes for pods, within their bounds and the cluster's limits.

mod auction;
mod balance;
pub(crate) mod cheapest;
mod expander;
mod market;
mod mix;
mod offer;
mod trend;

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
    if market.offers.iter().all(|x| x.view.supply.is_proven()) {
        return auction::hold(market, scene, packer, suits, Bidders::All);
    }
    if let Some(group) = auction::worth_a_probe(market, scene, packer, suits) {
        market.note_probe(group);
    }
    auction::hold(market, scene, packer, suits, Bidders::Proven);
    let first = scene.origins.len();
    market.open_retries(scene);
    packer.fill_promised(
        &mut scene.placement,
        &Vec::from_iter(first..scene.origins.len()),
    );
    auction::hold(market, scene, packer, suits, Bidders::OnTrial);
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::Cluster;
    use plimsoll_proto::v1::{Node, Shape, Situation, Snapshot};

    use super::*;
    use crate::model::Model;
    use crate::place::{Claimant, Placing, Presence};
    use crate::round::Round;
    use crate::scene::Demand;
    use crate::survey::Survey;
    use crate::undo::Undo;
    use crate::work::WORK_LIMIT;

    /// One node with a pod that fills it, and a limit that allows two more nodes.
    fn cluster() -> Cluster {
        let mut snapshot = Snapshot::with_default_policy();
        snapshot.limits_mut().max_nodes = Some(3);
        snapshot.add_group("a", 1, 0..=9);
        snapshot.add_machine("a", "a-0", 0).node = "a-0".into();
        snapshot.add_node("a-0", Node::of_size(4000, 1 << 34), 0);
        snapshot.shapes.push(Shape {
            requests: [("cpu".into(), 3000)].into(),
            ..Shape::default()
        });
        snapshot.add_pod("pod", 0, "a-0", 0);
        snapshot.into()
    }

    /// Empties the node, and buys for its pod and for placeholders like it: all, or nothing.
    fn replace(round: &mut Round) {
        let (survey, ledger) = Survey::take(round);
        let mut scene = Scene::new(round, &survey, Placing::Pending);
        let mut market = Market::new(round, &survey, ledger);
        let pod = round.cluster.pods_on("a-0").next().unwrap();
        let kind = scene.placement.kind_of(pod).unwrap();
        for (placeholders, is_kept) in [(2, false), (1, true)] {
            let mut claims = vec![(kind, Claimant::Placeholder); placeholders];
            claims.push((kind, Claimant::Pod(pod)));
            let mut demands = Demand::gather(&scene.placement, claims);
            let suits = market.suitability(&mut scene, &mut demands);
            let mut packer = Packer::new(demands);
            let state = &mut (&mut market, &mut scene, &mut packer);
            let result = state.attempt(|(market, scene, packer)| {
                scene.placement.lift(0, |_| true);
                scene.placement.set_presence(0, Presence::Closed);
                for_leftovers(market, scene, packer, &suits);
                market.note_pods(scene, packer);
                assert_eq!((market.size(0), market.headroom(0).nodes), (3, 0));
                packer.is_done().then_some(()).ok_or(())
            });
            let bought = if is_kept { 2 } else { 0 };
            assert_eq!(result.is_ok(), is_kept);
            assert_eq!(market.headroom(0).nodes as usize, 2 - bought);
            assert_eq!(
                (packer.placed.len(), scene.origins.len()),
                (bought, 1 + bought)
            );
            assert_eq!(scene.placement.presence(0) == Presence::Closed, is_kept);
        }
        market.place_orders(&mut round.answer);
    }

    #[test]
    fn a_failed_attempt_gives_back_its_purchases_and_reopens_its_nodes() {
        let situation = Situation {
            now_unix_ms: 86_400_000,
            ..Situation::default()
        };
        let model = Model::from(cluster());
        let decision = Round::run(
            model.cluster(),
            model.summaries(),
            &situation,
            WORK_LIMIT,
            replace,
        );
        let resizes = decision.plan.unwrap().resizes;
        let steps: Vec<_> = resizes.iter().map(|x| (x.to, x.pods.len())).collect();
        assert_eq!(steps, [(3, 1)]);
    }
}
