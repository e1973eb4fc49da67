//! Pods that come one by one buy nodes for the next hour.

use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

const X: Size = (16_000, 64 * GI);

/// What a second pod buys, this long after a first, beside this many full large nodes.
fn second_purchase(expander: Expander, nodes: i32, later: i64) -> Vec<String> {
    let mut lab = Lab::new()
        .group("large", nodes, 0..=99, X)
        .group("small", 0, 0..=99, S);
    lab.up_policy().expanders = vec![expander.into()];
    lab.daemon_set(pod(300));
    let web = pod(3000).asks("memory", 12 * GI);
    for index in 0..5 * nodes {
        lab.run(&format!("large-{}", index % nodes), &web);
    }
    lab.pend(1, &web);
    let first = lab.up();
    assert_eq!(first.resizes(), ["small=1"]);
    lab.land(&first);
    lab.join_all();
    lab.schedule();
    lab.wait(later);
    lab.pend(1, &web);
    lab.up().resizes()
}

#[test]
fn a_trickle_buys_a_large_node_only_while_a_large_cluster_grows() {
    for expander in [Expander::LeastWaste, Expander::Price] {
        assert_eq!(second_purchase(expander, 20, 20 * MINUTE), ["large=21"]);
        assert_eq!(second_purchase(expander, 20, 2 * HOUR), ["small=2"]);
        assert_eq!(second_purchase(expander, 5, 20 * MINUTE), ["small=2"]);
    }
}

#[test]
fn nodes_on_their_way_count_as_a_cluster_that_grows() {
    let mut lab = Lab::new()
        .group("large", 0, 0..=99, X)
        .group("small", 0, 0..=99, S);
    lab.daemon_set(pod(300));
    lab.pend(20, &pod(15_000).asks("memory", 60 * GI));
    let first = lab.up();
    lab.land(&first);
    lab.pend(1, &pod(3000).asks("memory", 12 * GI));
    assert_eq!(lab.up().resizes(), ["large=21"]);
}

#[test]
fn a_small_discount_does_not_pay_for_the_gaps_on_small_nodes() {
    for (small_price, expected) in [(245_000, "large=21"), (200_000, "small=2")] {
        let mut lab =
            Lab::new()
                .group("large", 20, 0..=99, X)
                .group("small", 0, 0..=99, (4000, 16 * GI));
        lab.up_policy().expanders = vec![Expander::Price.into()];
        lab.spec("large").hourly_price_micros = Some(1_000_000);
        lab.spec("small").hourly_price_micros = Some(small_price);
        let web = pod(1000).asks("memory", 4 * GI);
        for index in 0..20 * 16 {
            lab.run(&format!("large-{}", index % 20), &web);
        }
        lab.pend(4, &web);
        let first = lab.up();
        assert_eq!(first.resizes(), ["small=1"]);
        lab.land(&first);
        lab.join_all();
        lab.schedule();
        lab.pend(1, &web);
        assert_eq!(lab.up().resizes(), [expected]);
    }
}
