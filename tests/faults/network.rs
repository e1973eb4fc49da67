//! What goes wrong between one autoscaler process and the API server.

use std::time::Duration;

use plimsoll_sim::{Ambush, Dice, Faults, Link};
use tokio::time::sleep;

const PATHS: [&str; 8] = [
    "",
    "",
    "",
    "/scale",
    "/scale",
    "/machines/",
    "/nodes/",
    "/configmaps",
];

/// Troubles the link in episodes, for ever. The calm between them keeps the checker strict: it
/// excuses ignorance of other people's edits only during an episode.
pub async fn trouble(mut dice: Dice, link: Link) {
    loop {
        sleep(dice.time(0..=25)).await;
        match dice.count(0..=11) {
            0..=2 => episode(bad_requests(&mut dice), dice.time(3..=20), &link).await,
            3..=5 => episode(late_watches(&mut dice), dice.time(5..=30), &link).await,
            6 => {
                let expire = dice.chance(70);
                tracing::info!(process = link.name(), expire, "watches are cut");
                link.cut_watches(expire);
            }
            7 => {
                let time = dice.time(1..=30);
                tracing::info!(process = link.name(), ?time, "frozen");
                link.freeze(time);
            }
            _ => {
                let ambush = ambush(&mut dice);
                tracing::info!(process = link.name(), ?ambush, "ambush laid");
                link.set_ambush(Some(ambush));
                sleep(dice.time(0..=20)).await;
            }
        }
    }
}

pub fn calm(link: &Link) {
    link.set_faults(Faults::default());
    link.set_ambush(None);
}

async fn episode(faults: Faults, time: Duration, link: &Link) {
    tracing::info!(process = link.name(), ?faults, ?time, "faults begin");
    link.set_faults(faults);
    sleep(time).await;
    link.set_faults(Faults::default());
}

fn bad_requests(dice: &mut Dice) -> Faults {
    let mut rate = || dice.pick(&[0.0, 0.0, 0.1, 0.4, 0.9]);
    Faults {
        refused: rate(),
        lost_reply: rate(),
        late_reply: rate(),
        late_request: rate(),
        lateness: Duration::from_secs(dice.pick(&[1, 5, 20, 60])),
        path: dice.pick(&PATHS),
        ..Faults::default()
    }
}

fn late_watches(dice: &mut Dice) -> Faults {
    let kinds = [
        "Pod",
        "Node",
        "Machine",
        "MachineSet",
        "MachineDeployment",
        "MachinePool",
        "MachineAutoscaler",
        "PodDisruptionBudget",
    ];
    let mut watch_lag = kinds.map(|kind| (kind, dice.time(1..=15))).to_vec();
    watch_lag.retain(|_| dice.chance(50));
    let rest = if dice.chance(30) {
        bad_requests(dice)
    } else {
        Faults::default()
    };
    Faults { watch_lag, ..rest }
}

/// A freeze longer than the Lease makes a deposed leader with a write on the wire.
fn ambush(dice: &mut Dice) -> Ambush {
    let (path, kill) = (dice.pick(&PATHS), dice.chance(60));
    let freeze = if kill && dice.chance(50) {
        Duration::ZERO
    } else {
        dice.time(10..=60)
    };
    Ambush {
        after: if path.is_empty() {
            dice.count(0..=10) as u32
        } else {
            dice.pick(&[0, 0, 1])
        },
        path,
        freeze,
        kill,
    }
}
