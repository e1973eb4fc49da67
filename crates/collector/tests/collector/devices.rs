//! DRA: which devices count, and what a pod or its successor needs.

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
            selecting("device.attributes['gpu.io'].model == 't4'"),
            "a selector that fails on a device",
        ),
        (
            selecting("url('a').getHost() == ''"),
            "which is not supported",
        ),
        (
            ONE.replace("gpu}", "gpu, capacity: {requests: {memory: 1Gi}}}"),
            "a share of a device's capacity",
        ),
        (
            ONE.replace("]}}", "], constraints: [{distinctAttribute: a/b}]}}"),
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

#[test]
fn partitions_and_shares_are_never_counted_on() {
    let devices = "[{name: a, consumesCounters: [{counterSet: s}]}, {name: b, allowMultipleAllocations: true}]";
    let cluster = with([whole(devices), claim(ONE), user("p", "")]);
    let allocator = plimsoll_proto::rules::Allocator::new(&cluster);
    let found = allocator.find(shape(&cluster, "p"), (0, &cluster.nodes()["host"]), &mut 0);
    assert!(matches!(
        found,
        Err(plimsoll_proto::rules::Shortfall::Unmodelled(_))
    ));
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
