use std::fs;

use clap::Parser;
use plimsoll_actuator::recording::Recorder;
use plimsoll_engine::Engine;
use plimsoll_proto::v1::{Delta, Situation};

use super::*;
use crate::show::text::Page;
use crate::whatif::check_engine::fake_cluster::{FakeCluster, MINUTE, START};
use crate::whatif::engine::Call;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    policy: PolicyFlags,
}

/// Eleven minutes of our engine's decisions on a cluster that does not change.
async fn record(world: &FakeCluster) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 1 << 20).unwrap();
    let (engine, mut memory) = (Engine::default(), Vec::new());
    for minute in 0..=10 {
        for call in [Call::ScaleUp, Call::ScaleDown] {
            let full = recorder.wants_full_snapshot();
            let situation = Situation {
                now_unix_ms: START + minute * MINUTE,
                revision: "1".into(),
                snapshot: full.then(|| world.snapshot.clone()),
                base_revision: if full { "" } else { "1" }.into(),
                delta: (!full).then(Delta::default),
                memory,
                ..Situation::default()
            };
            let decision = engine.decide(call, situation.clone()).await.unwrap();
            recorder.record(&format!("{call:?}"), &situation, &decision);
            memory = decision.memory;
        }
    }
    folder
}

async fn shown(path: &Path, flags: &[&str]) -> String {
    let policy = Flags::parse_from([&["replay"], flags].concat()).policy;
    match replay(&Engine::default(), &[path.into()], &policy).await {
        Ok(report) => {
            let mut page = Page::default();
            report.write(&mut page);
            page.into_text()
        }
        Err(error) => format!("{error:#}"),
    }
}

fn idle() -> FakeCluster {
    let mut world = FakeCluster::default();
    world.group("a", 1, 0, 3);
    world
}

#[tokio::test]
async fn the_same_engine_and_settings_give_the_same_plans() {
    assert_eq!(
        shown(record(&idle()).await.path(), &[]).await,
        "22 decisions from 2026-01-01T00:00:00Z to 2026-01-01T00:10:00Z: every plan is the same.\n"
    );
}

#[tokio::test]
async fn a_shorter_timer_shows_as_one_run_of_earlier_removals() {
    let text = shown(
        record(&idle()).await.path(),
        &["--scale-down-unneeded-time=4m"],
    )
    .await;
    let run = "ScaleDown at 2026-01-01T00:04:00Z, 6 times until 2026-01-01T00:09:00Z\nRecorded: nothing\n";
    assert!(
        text.contains("6 plans differ") && text.contains(run),
        "{text}"
    );
}

#[tokio::test]
async fn a_step_that_is_no_longer_taken_comes_with_the_reason() {
    let mut world = idle();
    world.pods("web", 3000, &["a-0", ""]);
    let text = shown(record(&world).await.path(), &["--max-nodes-total=1"]).await;
    assert!(
        text.contains("Replayed: nothing\npod default/web-1: "),
        "{text}"
    );
    assert!(text.contains("--max-nodes-total"), "{text}");
}

#[tokio::test]
async fn a_torn_file_is_replayed_up_to_the_tear_and_others_are_refused() {
    let folder = record(&idle()).await;
    let file = &recording::files(folder.path()).unwrap()[0];
    let bytes = fs::read(file).unwrap();
    for (content, expected) in [
        (&bytes[..bytes.len() - 1], "21 decisions"),
        (&bytes[..bytes.len() - 1], "ends within a record"),
        (&bytes[..30], "holds no whole decision"),
        (b"plimsoll recording 9\n", ".rec: it has format 9"),
        (b"kind: List\n", "not a Plimsoll recording"),
    ] {
        fs::write(file, content).unwrap();
        let text = shown(file, &[]).await;
        assert!(text.contains(expected), "{text}");
    }
}
