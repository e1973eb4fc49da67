//! `plan`, `simulate` and `status` say when a setting, a manifest or a dump is not what it seems.
//! A simulation's notes end with the problems in its actuator's status, so they stand for both.

use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload, cluster_autoscaler};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::{Value, json};

use crate::support::{Folder, finish, plimsoll};

const MAPI: Flavor = Flavor::MachineApi;
const ACCELERATOR: &str = "cluster-api/accelerator";

fn answer(command: &[&str], objects: &[Value], flags: &[&str]) -> Value {
    let folder = Folder::default();
    let file = folder.write("in.json", &json!(objects).to_string());
    let mut run = plimsoll();
    run.args(command).arg(file).args(flags).args(["-o", "json"]);
    finish(&mut run).require_success().json()
}

fn plan(objects: &[Value], flags: &[&str]) -> Value {
    answer(&["plan", "-f"], objects, flags)
}

fn simulate(objects: &[Value], flags: &[&str]) -> Value {
    answer(&["simulate"], objects, flags)["scenarios"][0].take()
}

/// Requires just these codes and words from `plan`, and the same sentences from `simulate`.
#[track_caller]
fn assert_findings(objects: &[Value], flags: &[&str], expected: &[(&str, &str)]) {
    let (plan, notes) = (
        plan(objects, flags),
        simulate(objects, flags)["notes"].take(),
    );
    let (audit, notes) = (plan["audit"].as_array().unwrap(), notes.as_array().unwrap());
    assert_eq!(audit.len(), expected.len(), "{audit:#?}");
    assert_eq!(
        plan["status"]["problems"].as_array().unwrap().len(),
        audit.len()
    );
    for (finding, (code, words)) in audit.iter().zip(expected) {
        let message = finding["message"].as_str().unwrap();
        assert!(
            finding["code"] == *code && message.contains(words),
            "{finding}"
        );
        let tells = |note: &&Value| note.as_str().unwrap().ends_with(message);
        assert_eq!(
            notes.iter().filter(tells).count(),
            1,
            "{message} in {notes:#?}"
        );
    }
}

fn group(name: &str) -> Value {
    Group::new(name, 0).bounds(0, 4).manifest(MAPI)
}

fn object(api_version: &str, kind: &str, namespace: &str, rest: Value) -> Value {
    let mut object = rest;
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    object["metadata"]["name"] = "x".into();
    object["metadata"]["namespace"] = namespace.into();
    object
}

fn table(namespace: &str, priorities: &str) -> Value {
    let name = "cluster-autoscaler-priority-expander";
    let mut map = manifest::object(&Kind::CONFIG_MAP, namespace, name);
    map["data"] = json!({"priorities": priorities});
    map
}

/// A Machine of the group with its Node, cleaned of every UID.
fn member(group: &str, name: &str, shape: &Shape) -> [Value; 2] {
    let mut machine = manifest::object(&MAPI.machine(), NAMESPACE, name);
    machine["metadata"]["ownerReferences"] =
        json!([{"kind": "MachineSet", "name": group, "controller": true}]);
    machine["status"] = json!({"phase": "Running", "nodeRef": {"name": name}});
    let mut node = manifest::node(name, shape);
    node["spec"]["providerID"].take();
    [machine, node]
}

fn pod(namespace: &str, name: &str, node: Option<&str>) -> Value {
    let mut pod = Workload::new(name, 1)
        .kind(Kind::POD)
        .cpu("1500m")
        .manifest();
    pod["metadata"]["namespace"] = namespace.into();
    pod["spec"]["nodeName"] = json!(node);
    if node.is_none() {
        let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        pod["status"] = json!({"phase": "Pending", "conditions": [verdict]});
    }
    pod
}

#[test]
fn a_gpu_limit_that_counts_nothing_is_a_finding() {
    let limit = |kind| {
        cluster_autoscaler(
            json!({"resourceLimits": {"gpus": [{"type": kind, "min": 0, "max": 2}]}}),
        )
    };
    let gpus = |shape: Shape| {
        Group::new("g", 0)
            .bounds(0, 4)
            .shape(shape.gpus(1))
            .manifest(MAPI)
    };
    let (typed, bare) = (
        gpus(Shape::default().label(ACCELERATOR, "t4")),
        gpus(Shape::default()),
    );
    assert_findings(&[typed.clone(), limit("t4")], &[], &[]);
    assert_findings(
        &[typed.clone(), limit("T4")],
        &[],
        &[("void-limit", "its values are t4")],
    );
    assert_findings(
        &[typed],
        &["--gpu-total=a100:0:2"],
        &[("void-limit", "\"a100\" limits nothing")],
    );
    assert_findings(
        &[bare, limit("t4")],
        &[],
        &[
            ("void-limit", "nothing has that label"),
            ("unlimited-gpus", ACCELERATOR),
        ],
    );
}

#[test]
fn a_quota_that_limits_nothing_is_a_finding() {
    let shape = Shape::default().label(ACCELERATOR, "t4").gpus(1);
    let group = Group::new("g", 0).bounds(0, 4).shape(shape).manifest(MAPI);
    let judge = |labels: Value, resources: Value, words: Option<&str>| {
        let spec = json!({"selector": {"matchLabels": labels}, "limits": {"resources": resources}});
        let objects = [group.clone(), manifest::wish(&Kind::QUOTA, "team", spec)];
        let expected = Vec::from_iter(words.map(|words| ("void-limit", words)));
        assert_findings(&objects, &["--capacity-quotas-enabled"], &expected);
    };
    let sound = json!({"nodes": 1, "cpu": 8, "memory": "8Gi", "t4": 1, "nvidia.com/gpu": 1});
    judge(json!({ACCELERATOR: "t4"}), sound.clone(), None);
    judge(
        json!({"pool": "mian"}),
        sound,
        Some("spec.selector: matches no"),
    );
    judge(
        json!({}),
        json!({}),
        Some("spec.limits.resources: is empty"),
    );
    for key in ["CPU", "cpus", "node", "limits.cpu", "T4"] {
        let words = format!("spec.limits.resources.{key}: limits nothing");
        judge(json!({}), json!({key: 8}), Some(&words));
    }
}

#[test]
fn a_request_of_a_misspelt_class_is_a_finding_but_another_controllers_is_not() {
    for (class, is_misspelt) in [
        ("best-effort-atomic-scale-up", true),
        ("check-capacity.kubernetes.io", true),
        ("check-capacty.autoscaling.x-k8s.io", true),
        ("queued-provisioning.gke.io", false),
    ] {
        let mut request = manifest::request("gang", true, &[("worker", 2)]);
        request["spec"]["provisioningClassName"] = class.into();
        let expected = Vec::from_iter(is_misspelt.then_some(("invalid", class)));
        assert_findings(
            &[group("a"), request],
            &["--enable-provisioning-requests"],
            &expected,
        );
    }
}

#[test]
fn priorities_and_balancing_that_decide_nothing_are_findings() {
    let (a, b, asked) = (group("a"), group("b"), ["--expander=priority"]);
    let with = |map: Value| [a.clone(), b.clone(), map];
    for namespace in [NAMESPACE, "kube-system"] {
        assert_findings(&with(table(namespace, "9: [/a$]\n1: [.*]")), &asked, &[]);
    }
    let hint = format!(
        "\"^a$\" matches no autoscaled group; it is tested on ids such as MachineSet/{NAMESPACE}/a"
    );
    assert_findings(
        &with(table(NAMESPACE, "9: [^a$]\n1: [.*]")),
        &asked,
        &[("void-pattern", &hint)],
    );
    assert_findings(
        &with(table(NAMESPACE, "9: ['(']")),
        &asked,
        &[("invalid", "not a regular expression")],
    );
    assert_findings(
        &with(table(NAMESPACE, "9: [.*]")),
        &[],
        &[("unused-priorities", "is not used")],
    );
    assert_findings(
        &[group("a")],
        &asked,
        &[("missing-priorities", "was not found")],
    );
    assert_findings(
        &[a, b],
        &["--balance-similar-node-groups", "--balancing-label=teir"],
        &[("void-label", "\"teir\"")],
    );
}

#[test]
fn a_manifest_that_is_ignored_is_a_finding() {
    let unheeded = "does not act on this kind";
    for (api_version, kind, namespace, words) in [
        (
            "machine.openshift.io/v1beta1",
            "MachineSet",
            "shop",
            "metadata.namespace: is not openshift-machine-api",
        ),
        (
            "autoscaling.openshift.io/v1beta1",
            "MachineAutoscaler",
            "shop",
            "metadata.namespace: is not",
        ),
        (
            "cluster.x-k8s.io/v1alpha4",
            "MachineDeployment",
            "shop",
            "v1alpha4 is not a version that is read",
        ),
        (
            "machine.openshift.com/v1beta1",
            "MachineSet",
            NAMESPACE,
            "machine.openshift.com is not a machine API",
        ),
        (
            "autoscaling.k8s.io/v1",
            "ClusterAutoscaler",
            "",
            "is not of the API group autoscaling.openshift.io",
        ),
        (
            "extensions/v1beta1",
            "DaemonSet",
            "shop",
            "apiVersion: is not apps/v1",
        ),
        (
            "autoscaling.x-k8s.io/v1alpha1",
            "CapacityQuota",
            "",
            "is heeded only with --capacity-quotas-enabled",
        ),
        (
            "autoscaling.x-k8s.io/v1",
            "ProvisioningRequest",
            "shop",
            "is heeded only with --enable-provisioning-requests",
        ),
        ("karpenter.sh/v1", "NodePool", "", unheeded),
    ] {
        let stray = object(
            api_version,
            kind,
            namespace,
            json!({"spec": {"replicas": 0}}),
        );
        assert_findings(&[group("a"), stray], &[], &[("invalid", words)]);
    }
    let bystanders = [
        ("v1", "ConfigMap"),
        ("v1", "Service"),
        ("batch.volcano.sh/v1alpha1", "Job"),
    ];
    let bystanders =
        bystanders.map(|(api_version, kind)| object(api_version, kind, "shop", json!({})));
    assert_findings(&[&bystanders[..], &[group("a")]].concat(), &[], &[]);
}

#[test]
fn what_a_dump_lacks_is_noted() {
    let mut claiming = pod("shop", "db", None);
    claiming["spec"]["volumes"] =
        json!([{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}]);
    let claim = |spec| object("v1", "PersistentVolumeClaim", "shop", json!({"spec": spec}));
    let counting = object(
        "policy/v1",
        "PodDisruptionBudget",
        "bank",
        json!({"status": {"expectedPods": 3}}),
    );
    let scaler = object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "shop",
        json!({}),
    );
    let ordinary = || pod("shop", "web", None);
    for (more, words) in [
        (vec![claiming], "no PersistentVolumeClaim,"),
        (
            vec![claim(json!({"storageClassName": "gp3"}))],
            "no StorageClass,",
        ),
        (
            vec![claim(json!({"volumeName": "v"}))],
            "no PersistentVolume,",
        ),
        (
            vec![pod("openshift-dns", "dns", None), pod("default", "x", None)],
            "as a must-gather does",
        ),
        (vec![ordinary(), counting], "no pod of the namespace bank"),
        (
            vec![scaler],
            "ignored: HorizontalPodAutoscaler of autoscaling/v2",
        ),
    ] {
        for run in [plan, simulate] {
            let notes = |objects: &[Value]| run(objects, &[])["notes"].to_string();
            let lacking = notes(&[&more[..], &[group("a")]].concat());
            assert!(lacking.contains(words), "{words} in {lacking}");
            assert!(!notes(&[group("a"), ordinary()]).contains(words), "{words}");
        }
    }
}

#[test]
fn a_dump_without_its_infrastructure_is_balanced_if_it_tells_the_platform() {
    for (provider, sizes, words) in [
        (
            "GCPMachineProviderSpec",
            vec![3, 3],
            "the platform is taken to be GCP",
        ),
        ("", vec![5], "no Infrastructure, so groups"),
    ] {
        let mut objects = Vec::from(["p", "q", "r", "s"].map(|name| pod("shop", name, None)));
        for name in ["a", "b"] {
            let shape = Shape::default().label("topology.gke.io/zone", &format!("zone-{name}"));
            let spec = json!({"spec": {"template": {"spec": {"providerSpec": {"value": {"kind": provider}}}}}});
            objects.push(Group::new(name, 1).bounds(0, 9).with(spec).manifest(MAPI));
            objects.extend(member(name, name, &shape));
            objects.push(pod("shop", name, Some(name)));
        }
        let plan = plan(&objects, &["--balance-similar-node-groups"]);
        let resizes = plan["scaleUp"]["plan"]["resizes"].as_array().unwrap();
        let grown: Vec<_> = resizes.iter().map(|x| x["to"].as_u64().unwrap()).collect();
        assert_eq!(grown, sizes);
        assert!(
            plan["notes"].to_string().contains(words),
            "{}",
            plan["notes"]
        );
    }
}

#[test]
fn a_machine_without_a_uid_can_be_removed() {
    let set = Group::new("a", 1).bounds(0, 4).manifest(MAPI);
    let objects = [&member("a", "idle", &Shape::default())[..], &[set]].concat();
    let down = plan(&objects, &["--scale-down-unneeded-time=0s"])["scaleDown"].take();
    assert_eq!(
        down["plan"]["removals"][0]["machine"],
        format!("{NAMESPACE}/idle"),
        "{down:#}"
    );
    assert_eq!(down["verdicts"][0]["refusal"], "REFUSAL_UNSPECIFIED");
}

#[test]
fn the_manual_saves_every_kind_that_the_collector_may_list() {
    let rights = include_str!("../../../helm/plimsoll/templates/_rights.tpl");
    let (collectors, _) = rights.split_once("plimsoll.rights.actuator").unwrap();
    let lists = collectors
        .lines()
        .filter_map(|x| x.trim().strip_prefix("resources: ["));
    let kinds: Vec<_> = lists
        .flat_map(|x| x.trim_end_matches(']').split(", "))
        .collect();
    assert!(kinds.contains(&"infrastructures"));
    let (_, recipe) = include_str!("../../../docs/plan.md")
        .split_once("## Files")
        .unwrap();
    let saved: Vec<_> = recipe.split([' ', ',', '.', '`', '\n']).collect();
    for kind in kinds.into_iter().filter(|kind| *kind != "\"*\"") {
        assert!(saved.contains(&kind), "{kind}");
    }
}
