//! DRA: which devices count, and what a pod or its successor needs.

use plimsoll_proto::rules::{Allocator, gpu_count};

use super::*;

const API: &str = "resource.k8s.io/v1";
const ONE: &str = "{devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}";
const HERE: &str =
    "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [host]}]}]}";

fn slice(name: &str, pool: &str, devices: &str) -> Value {
    object(API, "ResourceSlice", name).with(&format!(
        "spec: {{driver: gpu.io, nodeName: host, pool: {pool}, devices: {devices}}}"
    ))
}

fn whole(devices: &str) -> Value {
    slice(
        "s",
        "{name: host, generation: 1, resourceSliceCount: 1}",
        devices,
    )
}

fn with(more: impl IntoIterator<Item = Value>) -> Cluster {
    let class =
        object(API, "DeviceClass", "gpu").with("spec: {extendedResourceName: example.com/gpu}");
    cluster([node("host"), class].into_iter().chain(more))
}

fn claim(spec: &str) -> Value {
    object(API, "ResourceClaim", "d/c").with(&format!("spec: {spec}"))
}

fn allocated(to: &str) -> Value {
    claim(ONE).with(&format!(
        "metadata: {{finalizers: [resource.kubernetes.io/delete-protection]}}, status: {{reservedFor: {to},
          allocation: {{nodeSelector: {HERE}, devices: {{results: [{{driver: gpu.io, pool: host, device: a}}]}}}}}}"
    ))
}

fn user(name: &str, node: &str) -> Value {
    pod(
        name,
        &format!("nodeName: '{node}', resourceClaims: [{{name: g, resourceClaimName: c}}]"),
    )
}

#[test]
fn only_the_highest_generation_of_a_pool_counts_and_only_when_it_is_complete() {
    let part = |name, generation| {
        slice(
            name,
            &format!("{{name: host, generation: {generation}, resourceSliceCount: 2}}"),
            &format!("[{{name: {name}}}]"),
        )
    };
    let count = |slices: Vec<Value>| {
        let node = with(slices).nodes()["host"].clone();
        assert_eq!(
            node.allocatable.get("gpu.io/devices").copied().unwrap_or(0),
            node.devices.len() as i64
        );
        node.devices.len()
    };
    assert_eq!(count(vec![part("a", 1), part("b", 1)]), 2);
    assert_eq!(count(vec![part("a", 1), part("b", 1), part("c", 2)]), 0);
    assert_eq!(count(vec![part("a", 1), part("b", 2), part("c", 2)]), 2);
}

#[test]
fn an_engine_that_does_not_know_claims_is_told_that_they_are_not_modelled() {
    let cluster = with([whole("[{name: a}]"), claim(ONE), user("p", "")]);
    let shape = shape(&cluster, "p");
    assert_eq!(
        (&*shape.unmodelled, shape.unmodelled_beyond_claims()),
        ("a DRA resource claim", "")
    );
    assert_eq!(shape.claims[0].shared_as, "d/c");
}

#[test]
fn a_named_claim_moves_only_if_it_ends_with_the_pods_of_its_node() {
    let (own, other) = ("{resource: pods, name: p}", "{resource: pods, name: q}");
    let daemon = user("q", "host").note("cluster-autoscaler.kubernetes.io/daemonset-pod", "true");
    let moves = |claim: Value, second: Value| {
        let cluster = with([user("p", "host"), second, claim, whole("[{name: a}]")]);
        assert_eq!(cluster.nodes()["host"].devices[0].holder, "d/p");
        let claim = &shape(&cluster, "p").claims[0];
        assert_eq!(claim.nodes.is_none(), !claim.requests.is_empty());
        claim.nodes.is_none()
    };
    let both = || allocated(&format!("[{own}, {other}]"));
    assert!(moves(both(), user("q", "host")));
    assert!(!moves(both(), daemon));
    assert!(!moves(both(), user("unrelated", "host")));
    assert!(!moves(
        both().with("metadata: {finalizers: []}"),
        user("q", "host")
    ));
    assert!(!moves(
        allocated(&format!(
            "[{own}, {{apiGroup: vm.io, resource: vms, name: v}}]"
        )),
        user("q", "")
    ));
}

#[test]
fn a_successor_needs_what_the_template_says_now() {
    let pod = pod(
        "p",
        "nodeName: host, resourceClaims: [{name: g, resourceClaimTemplateName: t}]",
    )
    .with("status: {resourceClaimStatuses: [{name: g, resourceClaimName: c}]}");
    let objects = || {
        [
            whole("[{name: a}]"),
            allocated("[{resource: pods, name: p}]"),
            pod.clone(),
        ]
    };
    let template = object(API, "ResourceClaimTemplate", "d/t").with(&format!(
        "spec: {{spec: {}}}",
        ONE.replace("gpu}", "gpu, count: 3}")
    ));
    let cluster = with(objects().into_iter().chain([template]));
    assert_eq!(
        shape(&cluster, "p").claims[0].requests[0].choices[0].count,
        3
    );
    assert!(
        shape(&with(objects()), "p")
            .unplaceable
            .contains("template d/t, which does not exist")
    );
}

#[test]
fn what_cannot_be_evaluated_is_declined_with_its_cause() {
    let selecting = |text: &str| {
        ONE.replace(
            "gpu}",
            &format!("gpu, selectors: [{{cel: {{expression: \"{text}\"}}}}]}}"),
        )
    };
    for (spec, cause) in [
        (
            selecting("url('a').getHost() == ''"),
            "which is not supported",
        ),
        (
            ONE.replace("gpu}", "gpu, warranty: long}"),
            "the field warranty",
        ),
        (
            ONE.replace("]}}", "], constraints: [{nearAttribute: a/b}]}}"),
            "other than matchAttribute",
        ),
        (ONE.replace("gpu}", "gpu, count: many}"), "cannot be read"),
    ] {
        let devices = whole("[{name: a, attributes: {model: {string: t4}}}, {name: b}]");
        let cluster = with([user("p", ""), claim(&spec), devices]);
        let why = shape(&cluster, "p").unmodelled_beyond_claims();
        assert!(why.contains(cause), "{spec}: {why}");
    }
    let broken = object(API, "ResourceClaim", "d/broken").with("status: {allocation: 1}");
    let cluster = with([user("p", ""), claim(ONE), broken]);
    assert!(
        shape(&cluster, "p")
            .unmodelled_beyond_claims()
            .contains("d/broken cannot be read")
    );
}

/// How many more pods with the claim `spec` the node serves, and what stops the next.
fn served(spec: &str, objects: impl IntoIterator<Item = Value>) -> (usize, String) {
    let own = object(API, "ResourceClaim", "d/own").with(&format!("spec: {spec}"));
    let pod = pod("p", "resourceClaims: [{name: g, resourceClaimName: own}]");
    let cluster = with(objects.into_iter().chain([own, pod]));
    let mut shape = shape(&cluster, "p").clone();
    shape.claims[0].shared_as.clear();
    let mut allocator = Allocator::new(&cluster);
    for count in 0..99 {
        match allocator.find(&shape, (0, &cluster.nodes()["host"]), &mut 0) {
            Ok(grant) => allocator.take(grant),
            Err(why) => return (count, format!("{why:?}")),
        }
    }
    panic!("there is no end to the devices");
}

fn asking(more: &str) -> String {
    ONE.replace("gpu}", &format!("gpu, {more}}}"))
}

#[test]
fn partitions_last_as_long_as_their_counters() {
    let part = |name, gib| {
        format!(
            "{{name: {name}, consumesCounters: [{{counterSet: card, counters: {{memory: {{value: {gib}Gi}}}}}}]}}"
        )
    };
    let devices = [
        part("a", 10),
        part("whole", 40),
        part("b", 10),
        part("c", 20),
        part("d", 10),
    ];
    let card = || whole(&format!("[{}]", devices.join(", ")));
    let counted =
        || card().with("spec: {sharedCounters: [{name: card, counters: {memory: {value: 40Gi}}}]}");
    assert_eq!(served(ONE, [counted()]).0, 3);
    assert_eq!(served(ONE, [counted(), allocated("[]")]).0, 2);
    assert_eq!(served(&asking("count: 4"), [counted()]).0, 0);
    assert!(served(ONE, [card()]).1.starts_with("Unmodelled"));
    assert_eq!(
        with([counted()]).nodes()["host"].allocatable["gpu.io/devices"],
        1
    );
}

#[test]
fn the_slices_of_one_card_count_as_one_gpu() {
    let device = |name, parent| {
        format!("{{name: {name}, attributes: {{parentUUID: {{string: {parent}}}}}}}")
    };
    let devices = [
        device("a", "one"),
        device("b", "one"),
        device("c", "two"),
        "{name: d}".into(),
    ];
    let cluster = with([whole(&format!("[{}]", devices.join(", ")))]);
    assert_eq!(gpu_count(&cluster.nodes()["host"].allocatable), 3);
}

#[test]
fn a_shared_device_serves_claims_as_its_policy_rounds_them() {
    let link = |policy: &str| {
        whole(&format!(
            "[{{name: a, allowMultipleAllocations: true, capacity: {{rate: {{value: 100, requestPolicy: {policy}}}}}}}]"
        ))
    };
    let range = "{default: 10, validRange: {min: 10, step: 20, max: 60}}";
    for (policy, requests, expected) in [
        ("null", "{}", 1),
        ("null", "{rate: 30}", 3),
        ("null", "{other: 1}", 0),
        (range, "{}", 10),
        (range, "{rate: 1}", 10),
        (range, "{rate: 11}", 3),
        (range, "{rate: 51}", 0),
        ("{default: 25, validValues: [25, 50]}", "{rate: 26}", 2),
        ("{default: 25, validValues: [25, 50]}", "{rate: 51}", 0),
    ] {
        let spec = asking(&format!("capacity: {{requests: {requests}}}"));
        assert_eq!(
            served(&spec, [link(policy)]).0,
            expected,
            "{policy} {requests}"
        );
    }
    let share = "status: {allocation: {devices: {results: [{driver: gpu.io, pool: host, device: a, shareID: x, consumedCapacity: {rate: 70}}]}}}";
    assert_eq!(served(ONE, [link(range), allocated("[]").with(share)]).0, 3);
    assert_eq!(served(ONE, [link(range), allocated("[]")]).0, 0);
}

#[test]
fn a_distinct_attribute_and_a_least_capacity_choose_among_devices() {
    let device = |name, root, gib| {
        format!(
            "{{name: {name}, attributes: {{root: {{int: {root}}}}}, capacity: {{memory: {{value: {gib}Gi}}}}}}"
        )
    };
    let devices = [
        device("a", 0, 16),
        device("b", 0, 16),
        device("c", 0, 80),
        device("d", 1, 16),
    ];
    let slice = || [whole(&format!("[{}]", devices.join(", ")))];
    let apart = asking("count: 2").replace(
        "]}}",
        "], constraints: [{distinctAttribute: gpu.io/root}]}}",
    );
    assert_eq!(served(&apart, slice()).0, 1);
    assert_eq!(
        served(&asking("capacity: {requests: {memory: 40Gi}}"), slice()).0,
        1
    );
}

#[test]
fn a_selector_that_fails_counts_only_on_a_device_that_could_be_given() {
    let slice = || whole("[{name: a}, {name: b, attributes: {model: {string: t4}}}]");
    let picky = "selectors: [{cel: {expression: \"device.attributes['gpu.io'].model == 't4'\"}}]";
    assert_eq!(served(&asking(picky), [slice(), allocated("[]")]).0, 1);
    assert!(served(&asking(picky), [slice()]).1.starts_with("Fails"));
    for more in ["adminAccess: true", "allocationMode: All"] {
        let (_, why) = served(
            &asking(&format!("{picky}, {more}")),
            [slice(), allocated("[]")],
        );
        assert!(why.starts_with("Fails"), "{why}");
    }
}

#[test]
fn a_device_in_use_that_its_driver_no_longer_lists_is_still_the_nodes() {
    let cluster = with([whole("[]"), allocated("[{resource: pods, name: p}]")]);
    assert_eq!(cluster.nodes()["host"].devices[0].holder, "d/p");
}

#[test]
fn a_taint_rule_keeps_claims_from_the_devices_that_it_selects() {
    let rule = |selector: &str, effect: &str| {
        object("resource.k8s.io/v1beta2", "DeviceTaintRule", "r").with(&format!(
            "spec: {{deviceSelector: {selector}, taint: {{key: worn, effect: {effect}}}}}"
        ))
    };
    let slice = || whole("[{name: a}, {name: b}]");
    for (selector, effect, expected) in [
        ("{}", "NoSchedule", 0),
        ("{}", "None", 2),
        ("null", "NoSchedule", 2),
        ("{driver: gpu.io, device: a}", "NoExecute", 1),
        ("{pool: host, device: b}", "NoSchedule", 1),
        ("{pool: other}", "NoSchedule", 2),
        ("{driver: nic.io}", "NoSchedule", 2),
    ] {
        assert_eq!(
            served(ONE, [slice(), rule(selector, effect)]).0,
            expected,
            "{selector} {effect}"
        );
        let tolerant = asking("tolerations: [{key: worn, operator: Exists}]");
        assert_eq!(served(&tolerant, [slice(), rule(selector, effect)]).0, 2);
    }
    let cluster = with([
        rule("{deviceClassName: gpu}", "NoSchedule"),
        claim(ONE),
        user("p", ""),
    ]);
    assert!(
        shape(&cluster, "p")
            .unmodelled
            .contains("DeviceTaintRule r cannot be read")
    );
}

#[test]
fn a_pod_is_told_when_only_a_beta_version_of_dra_is_served() {
    let cluster = cluster([
        object("resource.k8s.io/v1beta1", "ResourceClaim", "d/c"),
        user("p", ""),
    ]);
    let shape = shape(&cluster, "p");
    assert!(shape.unmodelled.contains("v1 is not served") && shape.unplaceable.is_empty());
}

#[test]
fn a_class_serves_its_extended_resources() {
    for resource in ["example.com/gpu", "deviceclass.resource.kubernetes.io/gpu"] {
        let pod = pod(
            "p",
            &format!("containers: [{{resources: {{limits: {{{resource}: 2}}}}}}]"),
        );
        let cluster = with([pod]);
        let shape = shape(&cluster, "p");
        assert_eq!(
            (&*shape.claims[0].resource, &*shape.unmodelled),
            (resource, "")
        );
        assert_eq!(shape.claims[0].requests[0].choices[0].count, 2);
    }
}
