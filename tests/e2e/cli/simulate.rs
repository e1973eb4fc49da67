//! `plimsoll simulate`, as a user runs it.

use plimsoll_sim::{
    Flavor, Kind, Shape,
    manifest::{self, Group, RUN_SECONDS, Workload},
};
use serde_json::{Value, json};

use crate::support::{Finished, Folder, finish, plimsoll};

const CEILING: &str = include_str!("../../../examples/ceiling.yaml");
const ABOVE_MAX: &str = include_str!("../../../examples/above-max.yaml");

fn simulate(args: &[&str], input: &str) -> Finished {
    let folder = Folder::default();
    let input = std::fs::File::open(folder.write("input", input)).unwrap();
    finish(plimsoll().arg("simulate").args(args).stdin(input))
}

fn reports(args: &[&str], input: &str) -> Value {
    let done = simulate(&[args, &["-o", "json"]].concat(), input);
    done.require_success().json()["scenarios"].take()
}

fn verdicts(report: &Value) -> Vec<&str> {
    report["promises"]
        .as_array()
        .unwrap()
        .iter()
        .map(|promise| promise["verdict"].as_str().unwrap())
        .collect()
}

/// An example without its timeline, which comes first.
fn cluster_of(example: &str) -> &str {
    example.split_once("---\n").unwrap().1
}

#[test]
fn the_built_in_scenarios_show_the_three_faults_fixed() {
    let all = reports(&[], "");
    let (ceiling, mark, above) = (&all[0], &all[1], &all[2]);
    let peak = ceiling["samples"]
        .as_array()
        .unwrap()
        .iter()
        .map(|sample| sample["nodes"].as_u64())
        .max();
    assert_eq!(peak, Some(Some(10)));
    assert_eq!(ceiling["ending"]["pendingPods"], 12);
    assert_eq!(
        mark["reasons"][0]["subjects"],
        json!(["worker-001"]),
        "the database's machine stays"
    );
    assert_eq!(mark["ending"]["leftovers"], json!([]));
    assert_eq!(mark["waiting"]["pods"], 8);
    assert_eq!(above["ending"]["replicas"], json!({"worker": 1}));
    for report in [ceiling, mark, above] {
        assert_eq!(verdicts(report), ["kept"; 10]);
    }
    assert_eq!(
        reports(&[], ""),
        all,
        "the same input gives the same output"
    );
}

#[test]
fn a_replacement_is_told_with_its_saving_or_with_why_it_was_given_up() {
    let example = include_str!("../../../examples/consolidate.yaml");
    let report = &reports(&["-", "--consolidate"], example)[0];
    assert_eq!(
        report["ending"]["replicas"],
        json!({"large": 0, "small": 6})
    );
    assert!(
        report["events"].to_string().contains("saves 1.056 an hour"),
        "{report:#}"
    );
    assert_eq!(verdicts(report), ["kept"; 11]);

    let report = &reports(
        &["-", "--consolidate", "--max-node-provision-time=1m"],
        example,
    )[0];
    assert!(
        report["events"]
            .to_string()
            .contains("not replaced after all"),
        "{report:#}"
    );
    assert_eq!(report["ending"]["runningPods"], 6);
}

const WEEK: &str = include_str!("../../../examples/office-week.yaml");

#[test]
fn a_day_of_the_office_week_buys_before_the_rush_and_drains_at_night() {
    let (monday, _) = WEEK.split_once("    - {at: 29h").unwrap();
    let report = &reports(&["-"], &monday.replace("168h", "23h"))[0];
    let first = |words: &str| {
        let mut events = report["events"].as_array().unwrap().iter();
        let event = events.find(|x| x.to_string().contains(words));
        event.unwrap_or_else(|| panic!("{report:#}"))["at"]
            .as_f64()
            .unwrap() as u64
            / 60
    };
    assert_eq!(first("schedule morning"), 7 * 60 + 30);
    assert_eq!(first("saves"), 22 * 60);
    assert_eq!(report["waiting"]["pods"], 0);
    assert_eq!(
        report["ending"]["replicas"],
        json!({"large": 0, "small": 2})
    );
}

#[test]
fn a_gang_that_claims_devices_gets_its_nodes_and_one_that_is_too_large_gets_none() {
    let report = &reports(&["-"], include_str!("../../../examples/training.yaml"))[0];
    let events = report["events"].to_string();
    for words in [
        "for ProvisioningRequest default/train",
        "train is provisioned",
        "vast is not provisioned",
    ] {
        assert!(events.contains(words), "{words}: {report:#}");
    }
    assert_eq!(report["waiting"]["pods"], 0);
    assert_eq!(report["ending"]["replicas"], json!({"gpu": 0}));
}

#[test]
fn a_start_that_is_not_one_moment_is_refused() {
    for start in [
        "2027-01-04 00:00",
        "2027-01-04 00:00 Europe/Berlim",
        "2027-03-28 02:30 Europe/Berlin",
        "2027-10-31 02:30 Europe/Berlin",
    ] {
        let done = simulate(
            &["-"],
            &WEEK.replace("2027-01-04 00:00 Europe/Berlin", start),
        );
        let error = &done.errors;
        assert!(
            error.contains("spec.start: must be one moment"),
            "{start}: {error}"
        );
    }
}

#[test]
fn the_manuals_recipes_play_together() {
    let blocks = include_str!("../../../docs/policies.md")
        .split("```yaml\n")
        .skip(1);
    let recipes = Vec::from_iter(blocks.map(|x| x.split("```").next().unwrap()));
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"},
        "spec": {"start": "2027-01-04 07:45 Europe/Berlin", "duration": "20m"}});
    let team = Shape::default().label("team", "data");
    let cluster = [
        Group::new("worker", 1)
            .bounds(1, 10)
            .shape(team)
            .manifest(Flavor::MachineApi),
        Workload::new("web", 1).cpu("3").manifest(),
        timeline,
    ];
    let cluster = cluster.map(|x| x.to_string()).join("\n---\n");
    let input = format!("{}---\n{cluster}", recipes.join("---\n"));
    let flags = [
        "-",
        "--capacity-quotas-enabled",
        "--capacity-buffer-controller-enabled",
        "--capacity-buffer-pod-injection-enabled",
    ];
    let report = &reports(&flags, &input)[0];
    assert!(
        !report["notes"].to_string().contains("Capacity"),
        "{report:#}"
    );
    assert_eq!(
        report["ending"]["replicas"],
        json!({"worker": 6}),
        "{report:#}"
    );
    let report = &reports(&["-"], &input)[0];
    assert_eq!(report["ending"]["replicas"], json!({"worker": 3}));
    assert!(
        report["notes"].to_string().contains("CapacityQuota"),
        "{report:#}"
    );
}

#[test]
fn the_manuals_timeline_plays() {
    let manual = include_str!("../../../docs/simulation.md");
    let timeline = manual
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let report = &reports(&["-"], &format!("{timeline}---\n{}", cluster_of(CEILING)))[0];
    assert!(
        report["events"].to_string().contains("has failed"),
        "{report:#}"
    );
    assert_eq!(verdicts(report), ["kept"; 10]);
}

#[test]
fn flags_try_other_settings_and_a_duration_is_kept() {
    let slow = ABOVE_MAX.replacen("spec:\n", "spec:\n  duration: 1h\n", 1);
    let report = &reports(&["-", "--node-delete-delay-after-taint=2h"], &slow)[0];
    assert_eq!(report["ending"]["nodes"], 15);
    assert!(
        (report["nodeHours"].as_f64().unwrap() - 15.0).abs() < 0.1,
        "{report:#}"
    );
    assert_eq!(
        verdicts(report)
            .iter()
            .filter(|verdict| **verdict == "notJudged")
            .count(),
        2
    );
}

#[test]
fn a_dump_of_pods_without_their_controllers_goes_on_from_where_it_was_taken() {
    let (created, labels) = ("2025-03-01T00:00:00Z", json!({"set": "w"}));
    let bounds = plimsoll_sim::manifest::bounds(plimsoll_sim::Flavor::MachineApi, 1, 3);
    let machinery = |kind: &str, name: &str, spec: Value| {
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": kind, "spec": spec, "metadata": {"name": name,
            "namespace": "openshift-machine-api", "labels": labels, "annotations": bounds, "creationTimestamp": created}})
    };
    let set = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {}}});
    let mut items = vec![machinery("MachineSet", "w", set)];
    for host in ["ip-1", "ip-2"] {
        let node = plimsoll_sim::manifest::node(host, &plimsoll_sim::Shape::default());
        items.push(machinery(
            "Machine",
            &format!("w-{host}"),
            json!({"providerID": node["spec"]["providerID"]}),
        ));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true});
        items.extend([node, json!({"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Running"},
            "metadata": {"name": host, "namespace": "shop", "ownerReferences": [owner]},
            "spec": {"nodeName": host, "containers": [{"name": "web", "resources": {"requests": {"cpu": "100m"}}}]}})]);
    }
    let report = &reports(
        &["-"],
        &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )[0];
    let ending = json!({"replicas": {"w": 1}, "nodes": 1, "runningPods": 2, "pendingPods": 0, "leftovers": []});
    assert_eq!(report["ending"], ending, "{report:#}");
    assert_eq!(verdicts(report), ["kept"; 10]);
}

#[test]
fn wrong_input_names_its_place() {
    for (from, to, expected) in [
        (
            "  steps:",
            "  stepz:",
            "standard input:9: Timeline/ceiling: spec.stepz: unknown field",
        ),
        (
            "memory: 2Gi",
            "memory: 2GB",
            "standard input:131: Deployment/load: spec.template.spec.containers[0].resources.requests.memory: must be a quantity",
        ),
        (
            "replicas: 20",
            "replicas: 2000000000",
            "standard input:120: Deployment/load: spec.replicas: must be a whole number from 0 to 50000",
        ),
        (
            "name: load, replicas: 32",
            "name: lode, replicas: 32",
            "standard input:13: Timeline/ceiling: spec.steps[1].scale: the step at 70s (Deployment lode is scaled to 32): there is no Deployment lode",
        ),
        (
            "  steps:",
            "  flags: [--max-nodes=1]\n  steps:",
            "standard input:9: Timeline/ceiling: spec.flags: ",
        ),
        (
            "kind: MachineSet\n",
            "kind: Other\n",
            "there is no MachineSet",
        ),
    ] {
        let done = simulate(&["-"], &CEILING.replace(from, to));
        let error = &done.errors;
        assert!(done.code == 1 && error.contains(expected), "{to}: {error}");
    }
}

#[test]
fn a_misspelt_or_invalid_setting_is_noted_with_its_place() {
    for (from, to, expected) in [
        (
            "resourceLimits",
            "resourcelimits",
            "standard input:22: ClusterAutoscaler/default: spec.resourcelimits: is not a known field",
        ),
        (
            "maxNodesTotal: 10",
            "maxNodesTotal: ten",
            "standard input:23: ClusterAutoscaler/default: spec.resourceLimits.maxNodesTotal: ",
        ),
    ] {
        let notes = reports(&["-"], &CEILING.replace(from, to))[0]["notes"].to_string();
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let done = simulate(
        &["-"],
        &ABOVE_MAX.replace("name: above-max", r#"name: "a\e[2Jb""#),
    );
    let text = done.output;
    assert!(
        text.contains(r"a\u{1b}[2Jb") && !text.contains('\u{1b}'),
        "{text}"
    );
}

const MAPI: Flavor = Flavor::MachineApi;

/// The objects, with a timeline that has this spec.
fn files(spec: Value, objects: &[Value]) -> String {
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"}, "spec": spec});
    json!([objects, &[timeline]].concat()).to_string()
}

fn play(spec: Value, objects: &[Value]) -> Value {
    reports(&["-"], &files(spec, objects))[0].take()
}

fn group(replicas: usize) -> Group {
    Group::new("a", replicas).bounds(0, 3)
}

fn verdict_on<'a>(report: &'a Value, promise: &str) -> &'a Value {
    let mut all = report["promises"].as_array().unwrap().iter();
    all.find(|x| x["promise"] == promise).unwrap()
}

#[test]
fn it_plays_on_until_a_new_node_is_of_use() {
    let gpus = group(0).shape(Shape::default().gpus(1)).manifest(MAPI);
    let objects = [gpus, Workload::new("train", 1).gpus(1).manifest()];
    for slow in [
        json!({"gpuDriverTime": "12m"}),
        json!({"startupTaint": {"key": "example.com/warming", "time": "12m"}}),
    ] {
        let report = play(json!({"groups": {"a": slow}}), &objects);
        assert_eq!(report["ending"]["runningPods"], 1, "{report:#}");
        assert!(verdicts(&report).iter().all(|x| *x == "kept"), "{report:#}");
    }
}

#[test]
fn it_plays_on_until_a_slow_rollout_has_ended() {
    let web = Workload::new("web", 1);
    let slow = web.clone().annotation(manifest::READY_SECONDS, "1800");
    let steps = json!([{"at": "1m", "apply": slow.manifest()}]);
    let objects = [group(1).manifest(MAPI), web.manifest()];
    let report = play(json!({"steps": steps}), &objects);
    // Until the new pod is Ready, the old one runs beside it.
    assert_eq!(report["ending"]["runningPods"], 1, "{report:#}");
    for promise in ["rest", "workloadsStayUp", "dataStays"] {
        assert_eq!(verdict_on(&report, promise)["verdict"], "kept");
    }
}

#[test]
fn it_plays_on_until_a_groups_backoff_ends() {
    let raised = json!({"metadata": {"annotations": manifest::bounds(MAPI, 1, 3)}});
    let steps = json!([
        {"at": "0s", "cloud": {"group": "a", "outcome": "outOfQuota"}},
        {"at": "5m", "cloud": {"group": "a", "outcome": "joins"}},
        {"at": "5m", "delete": {"kind": "Deployment", "name": "web"}},
        {"at": "5m", "patch": {"kind": "MachineSet", "name": "a", "with": raised}},
    ]);
    let flags = [
        "--enforce-node-group-min-size",
        "--initial-node-group-backoff-duration=25m",
    ];
    let objects = [group(0).manifest(MAPI), Workload::new("web", 1).manifest()];
    let report = play(json!({"flags": flags, "steps": steps}), &objects);
    assert_eq!(report["ending"]["nodes"], 1, "{report:#}");
}

#[test]
fn rest_is_not_judged_while_a_timer_runs_or_machines_fail() {
    let web = Workload::new("web", 1);
    let long_job = web.clone().kind(Kind::JOB).annotation(RUN_SECONDS, "36000");
    for (spec, objects, why) in [
        (
            json!({"flags": ["--scale-down-unneeded-time=9h"]}),
            vec![group(1).manifest(MAPI)],
            "still under way",
        ),
        (
            json!({}),
            vec![group(1).manifest(MAPI), long_job.manifest()],
            "still under way",
        ),
        (
            json!({"groups": {"a": {"bootTime": "40m"}}}),
            vec![group(0).manifest(MAPI), web.manifest()],
            "still failing",
        ),
    ] {
        let report = play(spec, &objects);
        let rest = verdict_on(&report, "rest");
        assert!(
            rest["verdict"] == "notJudged" && rest["details"].to_string().contains(why),
            "{rest}"
        );
    }
}

#[test]
fn manifests_without_a_namespace_or_in_an_older_version_count() {
    let mut objects = [
        Group::new("a", 0).manifest(MAPI),
        manifest::machine_autoscaler("a", 0, 3),
        Workload::new("web", 2).cpu("1500m").manifest(),
    ];
    for object in &mut objects {
        object["metadata"]["namespace"].take();
    }
    objects[2]["apiVersion"] = "apps/v1beta2".into();
    assert_eq!(
        play(json!({}), &objects)["ending"]["replicas"],
        json!({"a": 2})
    );

    let mut later = Group::new("b", 0)
        .bounds(0, 3)
        .shape(Shape::new(16, 64))
        .manifest(MAPI);
    later["metadata"]["namespace"].take();
    let steps = json!([{"at": "1m", "apply": later}, {"at": "2m", "apply": Workload::new("big", 1).cpu("12").manifest()}]);
    let ending = play(json!({"steps": steps}), &objects)["ending"].take();
    assert_eq!(
        (&ending["replicas"]["b"], &ending["pendingPods"]),
        (&json!(1), &json!(0))
    );

    objects[0]["apiVersion"] = "cluster.x-k8s.io/v1alpha3".into();
    let error = simulate(&["-"], &files(json!({}), &objects)).errors;
    assert!(
        error.contains(
            "MachineSet/a: apiVersion: a MachineSet of cluster.x-k8s.io/v1alpha3 is not simulated"
        ),
        "{error}"
    );
}

#[test]
fn an_annotation_that_would_do_nothing_is_refused() {
    let job = |key, value| {
        Workload::new("j", 1)
            .kind(Kind::JOB)
            .annotation(key, value)
            .manifest()
    };
    let mut outside = job("other", "");
    outside["metadata"]["annotations"] = json!({RUN_SECONDS: "60"});
    for (job, why) in [
        (
            job(RUN_SECONDS, "10m"),
            "run-seconds: must be a number of seconds",
        ),
        (
            job(manifest::STOP_SECONDS, "-1"),
            "stop-seconds: must be a number of seconds",
        ),
        (
            job("sim.plimsoll.io/run-second", "60"),
            "run-second: unknown key",
        ),
        (
            job(manifest::READY_SECONDS, "soon"),
            "ready-seconds: must be a number of seconds",
        ),
        (
            job(manifest::IMAGE_ARCHITECTURES, "amd64 arm64"),
            "architectures: must be a list of architectures",
        ),
        (outside, "run-seconds: belongs in the annotations of a pod"),
    ] {
        let set = group(0).manifest(MAPI);
        let applying = json!({"steps": [{"at": "1m", "apply": job}]});
        for input in [
            files(applying, std::slice::from_ref(&set)),
            files(json!({}), &[set, job]),
        ] {
            let done = simulate(&["-"], &input);
            let error = &done.errors;
            assert!(done.code == 1 && error.contains(why), "{error}");
        }
    }
}

#[test]
fn an_expendable_pod_may_be_evicted_whatever_the_cutoff_is_set_by() {
    let filler = |kind, priority: i32| {
        let spec = json!({"priority": priority, "volumes": [{"name": "v", "emptyDir": {}}]});
        Workload::new("filler", 1).kind(kind).spec(spec).manifest()
    };
    let threshold = manifest::cluster_autoscaler(json!({"podPriorityThreshold": 9}));
    for (flags, mut objects) in [
        (vec![], vec![filler(Kind::DEPLOYMENT, -11)]),
        (
            vec!["--expendable-pods-priority-cutoff=9"],
            vec![filler(Kind::POD, 8)],
        ),
        (vec![], vec![filler(Kind::DEPLOYMENT, 8), threshold]),
    ] {
        objects.push(group(1).manifest(MAPI));
        let report = play(json!({"flags": flags}), &objects);
        assert_eq!(report["ending"]["nodes"], 0, "{report:#}");
        assert!(verdicts(&report).iter().all(|x| *x == "kept"), "{report:#}");
    }
}

#[test]
fn a_node_is_dead_after_its_groups_own_unready_time() {
    for flavor in [MAPI, Flavor::ClusterApiV1Beta2] {
        let key = format!(
            "{}/autoscaling-options-scaledownunreadytime",
            flavor.api_group()
        );
        let objects = [
            group(2).annotation(&key, "3M").manifest(flavor),
            Workload::new("web", 2).cpu("3").manifest(),
        ];
        let report = play(
            json!({"steps": [{"at": "30m", "stopNode": "a-002"}]}),
            &objects,
        );
        let mut events = report["events"].as_array().unwrap().iter();
        let gone = events.find(|x| x["what"] == "a-002 is gone").unwrap();
        assert!(gone["at"].as_f64().unwrap() < 50.0 * 60.0, "{report:#}");
        assert_eq!(verdict_on(&report, "rightMachine")["verdict"], "kept");
    }
}

#[test]
fn a_lost_journal_is_a_problem_for_an_hour() {
    let deleting = json!([
        {"at": "1m", "delete": {"kind": "ConfigMap", "name": "plimsoll-journal"}},
        {"at": "2m", "apply": Workload::new("web", 1).manifest()},
    ]);
    let mut memory = manifest::object(&Kind::CONFIG_MAP, manifest::NAMESPACE, "plimsoll-memory");
    memory["binaryData"] = json!({"memory": "AAAA"});
    let set = group(0).manifest(MAPI);
    for (steps, objects, is_lost) in [
        (deleting, vec![set.clone()], true),
        (json!([]), vec![set.clone(), memory], true),
        (json!([]), vec![set], false),
    ] {
        for (duration, is_shown) in [("55m", is_lost), ("65m", false)] {
            let notes =
                play(json!({"steps": steps, "duration": duration}), &objects)["notes"].to_string();
            assert_eq!(
                notes.contains("actuator/lost journal"),
                is_shown,
                "{steps} {duration}: {notes}"
            );
        }
    }
}

#[test]
fn input_that_could_not_be_played_within_the_memory_is_refused() {
    let bulk = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bulk"},
        "x": vec![json!({"k": 0}); 200_000]});
    let done = simulate(&["-", "--memory=1"], &bulk.to_string());
    let error = &done.errors;
    assert!(
        error.contains("128 MiB") && error.contains("--memory"),
        "{error}"
    );
    let done = simulate(&["-"], &bulk.to_string());
    assert!(!done.errors.contains("--memory"));
}

#[test]
fn under_an_hourly_wave_a_long_job_ends_and_consolidation_costs_no_more() {
    let group = |name: &str, replicas, cores, price: &str| {
        let mut group = Group::new(name, replicas)
            .bounds(0, 30)
            .shape(Shape::new(cores, 4 * cores));
        group.declares_capacity = true;
        group
            .annotation("plimsoll.io/hourly-price", price)
            .manifest(Flavor::MachineApi)
    };
    let job = Workload::new("long", 1)
        .kind(Kind::JOB)
        .cpu("2")
        .annotation(RUN_SECONDS, "10800");
    let steps = Vec::from_iter((1..=10).map(|half| {
        let replicas = [10, 38][half % 2];
        json!({"at": format!("{}m", 30 * half), "scale": {"kind": "Deployment", "name": "web", "replicas": replicas}})
    }));
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline",
        "metadata": {"name": "wave"}, "spec": {"duration": "6h", "steps": steps}});
    let web = Workload::new("web", 10).cpu("1").manifest();
    let items = [
        group("large", 1, 16, "3.6"),
        group("small", 0, 4, "1.1"),
        web,
        job.manifest(),
        timeline,
    ];
    let input = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let [priced, moved] =
        ["--expander=price", "--consolidate"].map(|x| reports(&["-", x], &input)[0].take());
    assert_eq!(moved["ending"]["runningPods"], 10, "the Job has not ended");
    assert!(moved["bill"]["given"].as_f64().unwrap() <= priced["bill"]["given"].as_f64().unwrap());
}
