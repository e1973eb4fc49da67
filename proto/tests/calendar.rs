//! Windows in zones that skip and repeat hours, and policies that overlap.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Calendar, Pace, scheduled};
use plimsoll_proto::v1::*;

fn at(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn window(from: (i32, i32), to: (i32, i32)) -> TimeWindow {
    TimeWindow {
        from_minute: from.0 * 60 + from.1,
        to_minute: to.0 * 60 + to.1,
        ..TimeWindow::default()
    }
}

fn never(zone: &str, window: TimeWindow) -> ScalingPolicy {
    ScalingPolicy {
        id: zone.into(),
        groups: vec!["a".into()],
        time_zone: zone.into(),
        never: vec![window],
        ..ScalingPolicy::default()
    }
}

/// The times at which the answer changes, going from edge to edge as the engine wakes.
fn changes(policy: &ScalingPolicy, from: &str, count: usize) -> Vec<i64> {
    let calendar = Calendar::new(policy);
    let next = |last: &i64| {
        Calendar::first(&[&calendar], *last, |x| {
            calendar.allows_disruptions(x) != calendar.allows_disruptions(*last)
        })
    };
    std::iter::successors(next(&at(from)), next)
        .take(count)
        .collect()
}

#[test]
fn a_freeze_that_starts_in_the_skipped_hour_starts_when_the_clock_jumps() {
    let policy = never("America/New_York", window((2, 30), (5, 0)));
    assert_eq!(
        changes(&policy, "2027-03-14T00:00-05:00", 2),
        ["2027-03-14T03:00-04:00", "2027-03-14T05:00-04:00"].map(at)
    );
}

#[test]
fn a_window_in_the_repeated_hour_holds_both_times() {
    let policy = never("America/New_York", window((1, 30), (1, 45)));
    assert_eq!(
        changes(&policy, "2027-11-07T00:00-04:00", 4),
        ["01:30-04:00", "01:45-04:00", "01:30-05:00", "01:45-05:00"]
            .map(|x| at(&format!("2027-11-07T{x}")))
    );
}

#[test]
fn a_night_ends_by_the_clock_on_the_wall() {
    let policy = never("America/New_York", window((22, 0), (6, 0)));
    for (noon, hours) in [("2027-03-13T12:00-05:00", 7), ("2027-11-06T12:00-04:00", 9)] {
        let edges = changes(&policy, noon, 2);
        assert_eq!(edges[1] - edges[0], hours * 3_600_000);
    }
}

#[test]
fn a_window_across_midnight_belongs_to_the_day_on_which_it_starts() {
    let friday = TimeWindow {
        weekdays: vec![5],
        ..window((22, 0), (6, 0))
    };
    assert_eq!(
        changes(&never("", friday), "2027-01-04T00:00Z", 2),
        ["2027-01-08T22:00Z", "2027-01-09T06:00Z"].map(at)
    );
}

#[test]
fn a_date_holds_though_its_midnight_is_skipped() {
    let day = TimeWindow {
        dates: vec![20270905],
        ..window((0, 0), (24, 0))
    };
    assert_eq!(
        changes(&never("America/Santiago", day), "2027-06-01T00:00Z", 3),
        ["2027-09-05T01:00-03:00", "2027-09-06T00:00-03:00"].map(at)
    );
}

#[test]
fn the_answer_never_changes_between_two_edges() {
    for zone in ["Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"] {
        let policy = never(zone, window((23, 45), (2, 15)));
        let calendar = Calendar::new(&policy);
        for start in [
            "2027-04-02T00:00Z",
            "2027-09-03T00:00Z",
            "2027-10-01T00:00Z",
        ]
        .map(at)
        {
            for now in (0..400).map(|step| start + step * 900_007) {
                let edge = calendar.next_edge(now).unwrap();
                assert!(edge > now);
                let mut between = (now..edge).step_by(300_000).chain([edge - 1]);
                assert!(between.all(|x| calendar.allows_disruptions(x) == calendar.allows_disruptions(now)), "{zone} {now}");
            }
        }
    }
}

/// Group `a`, of 0 to 5, whose one node has a pod.
fn cluster(policies: Vec<ScalingPolicy>) -> Cluster {
    let mut snapshot = Snapshot {
        scaling_policies: policies,
        ..Snapshot::with_default_policy()
    };
    snapshot.add_group("a", 1, 0..=5);
    snapshot.add_machine("a", "m", 0).node = "n".into();
    snapshot.add_node("n", Node::of_size(1000, 1000), 0);
    snapshot.add_pod("p", 0, "n", 0);
    snapshot.into()
}

#[test]
fn overlapping_policies_open_when_all_do() {
    let cluster = cluster(vec![
        never("Europe/Berlin", window((8, 0), (18, 0))),
        never("America/New_York", window((8, 0), (18, 0))),
    ]);
    let check = |now| Pace::new(&cluster, &[], at(now)).check(&[&cluster.machines()["m"]]);
    let veto = check("2027-01-04T09:00+01:00").unwrap_err();
    assert_eq!(veto.until_unix_ms, Some(at("2027-01-04T18:00-05:00")));
    assert!(
        veto.message.ends_with("opens at Tue 2027-01-05 00:00 CET"),
        "{}",
        veto.message
    );
    assert_eq!(check("2027-01-04T18:00-05:00"), Ok(()));
}

#[test]
fn the_highest_schedule_wins_up_to_the_maximum() {
    let rush = |zone: &str, min_replicas| ScalingPolicy {
        schedules: vec![Schedule {
            min_replicas,
            window: Some(window((7, 0), (10, 0))),
            ..Schedule::default()
        }],
        ..never(zone, window((0, 0), (0, 1)))
    };
    let cluster = cluster(vec![rush("UTC", 3), rush("Europe/Berlin", 9)]);
    let min = |now| scheduled(&cluster, at(now)).get("a").map(|x| x.min);
    assert_eq!(
        [
            "2027-01-04T05:59Z",
            "2027-01-04T08:00Z",
            "2027-01-04T09:00Z",
            "2027-01-04T10:00Z"
        ]
        .map(min),
        [None, Some(5), Some(3), None]
    );
}
