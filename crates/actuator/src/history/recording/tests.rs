use plimsoll_proto::v1::{Node, Plan, Resize, Snapshot};

use super::*;

/// Three records that format 1 wrote from `script`. It is never regenerated.
const FORMAT_1: &[u8] = include_bytes!("format-1.rec");

fn situation(step: i64, full: bool) -> Situation {
    let nodes = |count: i64| Snapshot {
        nodes: (0..count)
            .map(|index| Node {
                name: format!("node-{step}-{index}"),
                ..Node::default()
            })
            .collect(),
        ..Snapshot::default()
    };
    Situation {
        now_unix_ms: step * 1000,
        revision: step.to_string(),
        snapshot: full.then(|| nodes(10)),
        base_revision: if full {
            String::new()
        } else {
            (step - 1).to_string()
        },
        delta: (!full).then(|| Delta {
            changed: Some(nodes(1)),
            removed: None,
        }),
        ..Situation::default()
    }
}

fn script() -> Vec<Record> {
    let record = |call, step, full| Record {
        call,
        situation: situation(step, full),
        decision: Decision {
            plan: Some(Plan {
                resizes: vec![Resize {
                    group: "MachineSet/machines/worker-a".into(),
                    to: 2,
                    ..Resize::default()
                }],
                ..Plan::default()
            }),
            memory: b"timers".into(),
            ..Decision::default()
        },
    };
    vec![
        record("ScaleUp", 1, true),
        record("ScaleDown", 2, false),
        record("ScaleUp", 3, false),
    ]
}

fn read(bytes: &[u8]) -> Result<Vec<Record>, ReadError> {
    Reader::new(bytes)?.collect()
}

fn read_folder(folder: &Path) -> Vec<Record> {
    let paths = files(folder).unwrap();
    let records = |path| read(&fs::read(path).unwrap()).unwrap();
    paths.iter().flat_map(records).collect()
}

fn times(folder: &Path) -> Vec<i64> {
    let records = read_folder(folder);
    records
        .iter()
        .map(|x| x.situation.now_unix_ms / 1000)
        .collect()
}

/// Records as the actuator does.
fn step(recorder: &mut Recorder, step: i64) {
    let situation = situation(step, recorder.wants_full_snapshot());
    recorder.record("ScaleUp", &situation, &Decision::default());
}

#[test]
fn what_is_recorded_is_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 1 << 20).unwrap();
    for record in script() {
        recorder.record(record.call, &record.situation, &record.decision);
    }
    assert_eq!(read_folder(folder.path()), script());
}

#[test]
fn format_1_keeps_opening() {
    assert_eq!(read(FORMAT_1).unwrap(), script());
}

#[test]
fn a_file_cut_anywhere_gives_the_records_before_the_cut() {
    let mut whole_ends = 0;
    for end in 0..=FORMAT_1.len() {
        let mut reader = Reader::new(&FORMAT_1[..end]).unwrap();
        let records: Vec<Record> = reader.by_ref().map(Result::unwrap).collect();
        assert_eq!(records, script()[..records.len()]);
        whole_ends += usize::from(!reader.is_torn());
    }
    assert_eq!(whole_ends, 4, "after the first line, and after each record");
    assert_eq!(read(&[FORMAT_1, &[0; 4096]].concat()).unwrap(), script());
}

#[test]
fn a_changed_byte_is_never_read_as_a_record() {
    let mut reported = 0;
    for at in 21..FORMAT_1.len() {
        let mut bytes = FORMAT_1.to_vec();
        bytes[at] ^= 0x55;
        match read(&bytes) {
            Ok(records) => assert!(records.len() < 3 && script().starts_with(&records)),
            Err(error) => reported += usize::from(error.to_string().contains("is damaged")),
        }
    }
    assert!(reported > FORMAT_1.len() / 2);
}

#[test]
fn other_files_and_newer_formats_are_refused() {
    let error = |bytes: &[u8]| read(bytes).unwrap_err().to_string();
    assert!(error(b"kind: List\n").contains("not a Plimsoll recording"));
    assert!(error(b"plimsoll recording 2\nanything").contains("has format 2"));
}

#[test]
fn the_folder_keeps_the_newest_decisions_within_its_limit_across_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "not ours").unwrap();
    for start in [0, 300] {
        let mut recorder = Recorder::open(folder.path(), 4000).unwrap();
        for number in start..start + 300 {
            step(&mut recorder, number);
            let paths = files(folder.path()).unwrap();
            let used: u64 = paths.iter().map(|x| x.metadata().unwrap().len()).sum();
            assert!(
                used <= 4000 && (number < 100 || used > 3000),
                "{used} at {number}"
            );
        }
    }
    let kept = times(folder.path());
    assert_eq!(kept, (kept[0]..600).collect::<Vec<_>>());
    assert!(notes.exists());
}

#[test]
fn a_snapshot_that_repeats_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 1 << 20).unwrap();
    for call in CALLS {
        recorder.record(call, &situation(1, true), &Decision::default());
    }
    let records = read_folder(folder.path());
    assert_eq!(records[1].situation, unchanged(&records[0].situation));
}

#[test]
fn a_delta_after_a_gap_asks_for_a_full_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 1 << 20).unwrap();
    for number in [1, 2, 4, 5, 6] {
        step(&mut recorder, number);
    }
    assert_eq!(times(folder.path()), [1, 2, 5, 6]);
}

#[test]
fn deltas_that_are_on_their_way_when_a_file_fills_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 4000).unwrap();
    for number in 0..40 {
        let situation = situation(number, number % 20 == 0);
        recorder.record("ScaleUp", &situation, &Decision::default());
    }
    assert_eq!(files(folder.path()).unwrap().len(), 2);
    assert_eq!(times(folder.path()), Vec::from_iter(0..40));
}

#[test]
fn a_failed_write_rests_the_recorder_for_a_minute() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 1 << 20).unwrap();
    step(&mut recorder, 1);
    let segment = recorder.current.as_mut().unwrap();
    segment.file = File::open(&segment.path).unwrap();
    for number in 2..62 {
        step(&mut recorder, number);
        assert!(!recorder.wants_full_snapshot() && recorder.fault().is_some());
    }
    (62..65).for_each(|number| step(&mut recorder, number));
    assert_eq!(recorder.fault(), None);
    assert_eq!(times(folder.path()), [1, 63, 64]);
}

#[test]
fn a_snapshot_too_large_for_the_limit_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let mut recorder = Recorder::open(folder.path(), 100).unwrap();
    step(&mut recorder, 1);
    assert!(files(folder.path()).unwrap().is_empty());
    assert!(!recorder.wants_full_snapshot());
}
