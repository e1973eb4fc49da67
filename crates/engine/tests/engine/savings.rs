//! `savings` is right: a cure that is applied saves what its row says.

use fastrand::Rng;
use plimsoll_engine::savings;
use plimsoll_proto::rules::bill;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::properties::for_seeds;
use crate::shapes::*;

fn rows(lab: &Lab) -> Vec<Saving> {
    savings(lab.cluster().into(), lab.now()).rows
}

/// Two groups of small pods, with some of every obstacle.
fn held_cluster(rng: &mut Rng) -> Lab {
    let mut lab = Lab::new();
    for (name, price) in [("a", 1_000_000), ("b", 300_000)] {
        let size = rng.i32(2..=5);
        lab = lab.group(name, size, if rng.u8(..4) == 0 { size } else { 0 }..=9, S);
        lab.spec(name).hourly_price_micros = Some(price);
    }
    let apps = Vec::from_iter((0..6).map(|index| {
        let name = format!("app{index}");
        let shape = pod(200)
            .app(&name)
            .of(&format!("Deployment/default/{name}"));
        match rng.u8(..8) {
            0 | 1 => shape.facts(|x| x.local_volume = "cache".into()),
            2 => shape.facts(|x| x.set_safe_to_evict(SafeToEvict::No)),
            3 => {
                lab.snapshot.budgets.push(budget(&name, 0));
                shape
            }
            _ => shape,
        }
    }));
    for node in lab.snapshot.nodes.clone() {
        for _ in 0..rng.usize(1..=2) {
            lab.run(&node.name, &apps[rng.usize(..apps.len())]);
        }
        lab.node(&node.name).scale_down_disabled = rng.u8(..10) == 0;
    }
    // It stays, and has room for all.
    lab = lab.group("base", 1, 1..=1, L);
    lab.spec("base").hourly_price_micros = Some(0);
    let policy = lab.down_policy();
    (policy.unneeded_time_ms, policy.delay_after_delete_ms) = (MINUTE, 0);
    lab.play(40);
    lab
}

/// As a person would, by the words of the cure.
fn apply(lab: &mut Lab, cure: &Cure) {
    let name = cure
        .owner
        .split_once('/')
        .map_or(&*cure.owner, |(_, name)| name);
    match cure.code() {
        ReasonCode::PodLocalStorage | ReasonCode::PodNotSafeToEvict => {
            let facts = lab.snapshot.shapes.iter_mut().flat_map(|x| &mut x.drain);
            facts
                .filter(|x| x.workload == cure.owner)
                .for_each(|x| x.set_safe_to_evict(SafeToEvict::Yes));
        }
        ReasonCode::PodBudget => {
            let budgets = lab.snapshot.budgets.iter_mut();
            budgets
                .filter(|x| x.id == name)
                .for_each(|x| x.disruptions_allowed = 1);
        }
        ReasonCode::NodeProtected => lab.node(name).scale_down_disabled = false,
        ReasonCode::GroupAtMin => {
            let min = cure.remedy.trim_matches(|x: char| !x.is_ascii_digit());
            lab.spec(name).bounds.as_mut().unwrap().min = min.parse().unwrap();
        }
        code => panic!("{code:?} was not drawn"),
    }
}

fn bill_after<'a>(lab: &Lab, cures: impl IntoIterator<Item = &'a Cure>) -> i64 {
    let mut lab = lab.clone();
    cures.into_iter().for_each(|cure| apply(&mut lab, cure));
    lab.play(40);
    assert!(lab.snapshot.pods.iter().all(Pod::is_bound));
    bill(&lab.cluster()).given_micros
}

#[test]
fn each_cure_saves_what_its_row_says() {
    let (mut codes, mut with_needs) = (std::collections::BTreeSet::new(), 0);
    for_seeds(25, |rng| {
        let lab = held_cluster(rng);
        // The lab carries out no replacement.
        for row in rows(&lab)
            .iter()
            .filter(|x| x.cure.as_ref().unwrap().owner != "cluster")
        {
            let saved =
                bill_after(&lab, &row.needs) - bill_after(&lab, row.needs.iter().chain(&row.cure));
            assert_eq!(saved, row.hourly_micros, "{row:#?}");
            codes.extend(row.cure.iter().map(|x| x.code));
            with_needs += usize::from(!row.needs.is_empty());
        }
    });
    assert!(
        codes.len() == 5 && with_needs > 10,
        "{codes:?}, {with_needs}"
    );
}

#[test]
fn a_node_with_two_obstacles_counts_for_each_only_with_the_other() {
    let mut lab = Lab::new().group("a", 2, 0..=5, S);
    lab.spec("a").hourly_price_micros = Some(3_000_000);
    lab.run("a-0", &pod(3700));
    lab.run(
        "a-1",
        &pod(100)
            .of("Deployment/shop/cache")
            .facts(|x| x.local_volume = "tmp".into()),
    );
    lab.node("a-1").scale_down_disabled = true;
    let mut rows = rows(&lab);
    rows.retain(|x| x.nodes == ["a-1"]);
    let told = Vec::from_iter(rows.iter().map(|x| {
        (
            &*x.cure.as_ref().unwrap().owner,
            &*x.needs[0].owner,
            x.hourly_micros,
        )
    }));
    let (pods, node) = ("Deployment/shop/cache", "Node/a-1");
    assert_eq!(told, [(pods, node, 3_000_000), (node, pods, 3_000_000)]);
    assert_eq!(
        (&*rows[0].cure.as_ref().unwrap().namespace, &*rows[0].nodes),
        ("shop", &["a-1".to_owned()][..])
    );
}

#[test]
fn an_obstacle_holds_nothing_if_its_pods_would_fit_nowhere_else() {
    let mut lab = Lab::new().group("a", 2, 0..=5, S);
    lab.run("a-0", &pod(3900));
    lab.run(
        "a-1",
        &pod(500)
            .of("Deployment/shop/cache")
            .facts(|x| x.local_volume = "tmp".into()),
    );
    assert_eq!(rows(&lab), []);
}

#[test]
fn a_higher_threshold_is_a_cure() {
    let mut lab = Lab::new().group("a", 3, 0..=5, S);
    for index in 0..18 {
        lab.run(&format!("a-{}", index % 3), &pod(400));
    }
    let rows = rows(&lab);
    let row = rows
        .iter()
        .find(|x| x.cure.as_ref().unwrap().obstacle == "utilization threshold")
        .unwrap();
    let before = bill(&lab.cluster()).estimated_micros;
    lab.down_policy().utilization_threshold = 0.9;
    lab.play(40);
    assert_eq!(
        (row.estimated, row.hourly_micros),
        (true, before - bill(&lab.cluster()).estimated_micros)
    );
}
