//! Faults that outlast the storm: groups that cannot deliver, health checks and second writers.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, future};
use plimsoll_sim::{Dice, Outcome, Stage};

use crate::world::World;

/// What besets one group.
#[derive(Debug, Default)]
pub struct Trouble {
    outcome: Outcome,
    /// Always shorter than the provision time, as by default.
    health_check: Option<Duration>,
    /// How long a second writer takes to put the size back.
    second_writer: Option<Duration>,
}

impl Trouble {
    pub fn draw(dice: &mut Dice) -> Self {
        let mut trouble = Self::default();
        if dice.chance(15) {
            trouble.outcome = dice.pick(&[
                Outcome::NeverJoins,
                Outcome::NeverJoins,
                Outcome::OutOfQuota,
            ]);
        }
        if dice.chance(if trouble.outcome == Outcome::Joins {
            10
        } else {
            60
        }) {
            trouble.health_check = Some(dice.time(16..=25));
        }
        if dice.chance(10) {
            trouble.second_writer = Some(dice.time(0..=4));
        }
        trouble
    }

    pub fn is_harmless(&self) -> bool {
        self.outcome == Outcome::Joins && self.second_writer.is_none()
    }
}

/// Lets each group's machines turn out as its trouble says.
pub fn set_outcomes(world: &World, stage: &Stage) {
    for (group, trouble) in world.groups.iter().zip(&world.troubles) {
        stage.reshape(&group.name, |shape| shape.outcome = trouble.outcome);
    }
}

pub async fn act(world: &World, stage: &Stage) -> Infallible {
    set_outcomes(world, stage);
    let mut actors = vec![future::pending().boxed_local()];
    for (group, trouble) in world.groups.iter().zip(&world.troubles) {
        let (name, size) = (&group.name, group.replicas);
        actors.extend(
            (trouble.health_check).map(|time| stage.check_health(name, time).boxed_local()),
        );
        actors.extend(
            (trouble.second_writer).map(|delay| stage.hold_size(name, size, delay).boxed_local()),
        );
    }
    future::select_all(actors).await.0
}
