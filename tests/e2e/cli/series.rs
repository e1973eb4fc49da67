//! A Timeline's `series`, from files as people save them.

use plimsoll_sim::Flavor;
use plimsoll_sim::manifest::{Group, Workload};
use serde_json::{Value, json};

use crate::support::{Finished, Folder, finish, plimsoll};

const START: usize = 1_799_020_800;

fn play(series: &str, apps: &[String], duration: &str) -> Finished {
    let folder = Folder::default();
    folder.write("series", series);
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"},
        "spec": {"duration": duration, "series": [{"file": "series"}]}});
    let mut objects = vec![
        timeline,
        Group::new("a", 1)
            .bounds(1, 20)
            .manifest(Flavor::MachineApi),
    ];
    objects.extend(
        apps.iter()
            .map(|name| Workload::new(name, 0).cpu("100m").memory("64Mi").manifest()),
    );
    let file = folder.write("cluster.json", &json!(objects).to_string());
    finish(plimsoll().arg("simulate").arg(file).args(["-o", "json"]))
}

fn of_web(series: &str) -> Finished {
    play(series, &["web".into()], "20m")
}

fn report(done: Finished) -> Value {
    done.require_success().json()["scenarios"][0].take()
}

#[test]
fn every_form_gives_the_same_play() {
    let clean = report(of_web("time,web\n0s,2\n5m,30\n10m,7\n"));
    assert_eq!(clean["ending"]["runningPods"], 7);
    let values = [(0, "2"), (300, "29.2"), (600, "7")].map(|(at, x)| json!([START + at, x]));
    let answer = json!({"status": "success", "data": {"resultType": "matrix", "result": [
        {"metric": {"exported_namespace": "default", "namespace": "monitoring", "deployment": "web"}, "values": values}]}});
    for series in [
        &answer.to_string(),
        "\u{feff}sep=;\r\n\"Time\";\"default/web\"\r\n2027-01-04 07:10:00;7\r\n2027-01-04 07:00:00;2\r\n2027-01-04 07:05:00;29,5\r\n;\r\n",
        "timestamp\tname\treplicas\n1799020800000\tweb\t2\n1799021100000\tweb\t30\n1799021200000\tweb\t\n1799021400000\tweb\t7",
        "time,replicas,kind,name\n2027-01-04T07:00:00Z,2,Deployment,web\n2027-01-04T08:05:00+01:00,30,,web\n2027-01-04T07:10:00Z,7,,web\n",
    ] {
        assert_eq!(report(of_web(series)), clean, "{series}");
    }
}

#[test]
fn an_empty_cell_and_a_column_of_remarks_shift_nothing() {
    let report = report(of_web("time,web,note\n0s,,checked\n5m,30,\n"));
    assert_eq!(
        (&report["events"][0]["at"], &report["ending"]["runningPods"]),
        (&json!(300.0), &json!(30))
    );
}

#[test]
fn what_is_ambiguous_is_refused_with_its_cause() {
    for (series, cause) in [
        (
            "time,web\n1/4/2027 7:00,2\n",
            "line 2: time: \"1/4/2027 7:00\" is not like",
        ),
        ("time,web\n1.8E+09,2\n", "line 2: time"),
        ("time,web\n46391.29,2\n", "line 2: time"),
        ("time,web\n0s,\"1,200\"\n", "may part thousands"),
        (
            "time,web\n0s,2\n0s,3\n",
            "line 3: one workload has both 2 and 3",
        ),
        ("time,web\n0s,-1\n", "is no number of replicas"),
        ("time,shop\n0s,1\n", "no workload named shop"),
        ("time,replicas\n0s,1\n", "give the entry a name"),
        ("time,web\n0s,1\n745h,1\n", "at most 744h"),
        (
            r#"{"status": "error", "error": "exceeded maximum resolution"}"#,
            "Prometheus refused the query",
        ),
        (
            r#"{"data": {"result": [{"metric": {}, "value": [1, "2"]}]}}"#,
            "instant query",
        ),
    ] {
        let done = of_web(series);
        assert!(
            done.code == 1 && done.errors.contains("spec.series") && done.errors.contains(cause),
            "{series}: {done:?}"
        );
    }
}

#[test]
fn a_month_of_fifty_workloads_loads_in_both_forms() {
    let apps = Vec::from_iter((0..50).map(|index| format!("app{index}")));
    let (steps, replicas) = (0..31 * 288, |step: usize, app: usize| (step + app) % 3);
    let row = |step| {
        format!(
            "{}{}\n",
            START + 300 * step,
            String::from_iter((0..50).map(|app| format!(",{}", replicas(step, app))))
        )
    };
    let table = format!(
        "time,{}\n{}",
        apps.join(","),
        String::from_iter(steps.clone().map(row))
    );
    let series = apps.iter().enumerate().map(|(app, name)| {
        let values = steps
            .clone()
            .map(|step| format!("[{},\"{}\"]", START + 300 * step, replicas(step, app)));
        format!(
            r#"{{"metric":{{"deployment":"{name}"}},"values":[{}]}}"#,
            Vec::from_iter(values).join(",")
        )
    });
    let answer = format!(
        r#"{{"data":{{"result":[{}]}}}}"#,
        Vec::from_iter(series).join(",")
    );
    let [one, other] = [table, answer].map(|x| report(play(&x, &apps, "9m")));
    assert_eq!(
        one["ending"]["runningPods"],
        (0..50).map(|app| replicas(1, app)).sum::<usize>()
    );
    assert_eq!(one, other);
}
