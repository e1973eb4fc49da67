//! Snapshots and deltas, through the service.

use plimsoll_engine::Engine;
use plimsoll_proto::Changes;
use plimsoll_proto::v1::engine_service_server::EngineService;
use plimsoll_proto::v1::*;
use tonic::{Code, Request};

use crate::lab::*;
use crate::properties::for_seeds;
use crate::random;

/// The answers to both calls.
fn ask(engine: &Engine, situation: Situation) -> Result<[Option<Decision>; 2], Code> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let situation = Some(situation);
    let up = engine.scale_up(Request::new(ScaleUpRequest {
        situation: situation.clone(),
    }));
    let up = runtime.block_on(up).map_err(|status| status.code())?;
    let down = engine.scale_down(Request::new(ScaleDownRequest { situation }));
    let down = runtime.block_on(down).map_err(|status| status.code())?;
    Ok([up.into_inner().decision, down.into_inner().decision])
}

fn full(lab: &Lab, revision: &str) -> Situation {
    Situation {
        revision: revision.into(),
        snapshot: Some(lab.snapshot.clone()),
        ..lab.situation.clone()
    }
}

fn on_top_of(base: &str, lab: &Lab, revision: &str, delta: Option<Delta>) -> Situation {
    Situation {
        base_revision: base.into(),
        snapshot: None,
        delta,
        ..full(lab, revision)
    }
}

#[test]
fn a_delta_gives_the_same_answer_as_the_full_snapshot() {
    for_seeds(200, |rng| {
        let (old, new, engine) = (
            random::troubled(rng),
            random::troubled(rng),
            Engine::default(),
        );
        let mut changes = Changes::default();
        for lab in [&old, &new] {
            changes.note(&Delta {
                changed: Some(lab.snapshot.clone()),
                removed: None,
            });
        }
        ask(&engine, full(&old, "1")).unwrap();
        // The second call repeats the delta, as a retry after a lost reply would.
        let answer = ask(
            &engine,
            on_top_of("1", &new, "2", Some(changes.delta(&new.cluster()))),
        )
        .unwrap();
        assert_eq!(answer, ask(&Engine::default(), full(&new, "2")).unwrap());
        assert_eq!(answer[0].as_ref().unwrap().held_revision, "");
    });
}

#[test]
fn a_base_that_is_not_held_is_refused_and_costs_nothing() {
    let (lab, engine) = (Lab::new().group("a", 1, 1..=3, S), Engine::default());
    assert_eq!(
        ask(&engine, on_top_of("1", &lab, "2", None)),
        Err(Code::FailedPrecondition)
    );
    ask(&engine, full(&lab, "1")).unwrap();
    assert_eq!(
        ask(&engine, on_top_of("0", &lab, "2", None)),
        Err(Code::FailedPrecondition)
    );
    assert_eq!(
        ask(&engine, Situation::default()),
        Err(Code::InvalidArgument)
    );
    assert!(ask(&engine.clone(), on_top_of("1", &lab, "2", None)).is_ok());
}
