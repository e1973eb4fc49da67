use plimsoll_proto::v1::{Expander, Range};

use super::*;

pub fn autoscaler(spec: &str) -> Value {
    object(
        "autoscaling.openshift.io/v1",
        "ClusterAutoscaler",
        "default",
    )
    .with(&format!("spec: {{{spec}}}"))
}

fn flags() -> Settings {
    let mut settings = Settings::default();
    settings.policy.limits.as_mut().unwrap().max_nodes = Some(7);
    settings
        .policy
        .scale_down
        .as_mut()
        .unwrap()
        .delay_after_add_ms = 1234;
    settings
}

#[test]
fn the_cluster_autoscaler_overrides_flags_field_by_field() {
    let spec = "resourceLimits: {cores: {min: 8, max: 64}, memory: {min: 4, max: 6400000}, gpus: [{type: a100, min: 0, max: 4}]}, \
        scaleDown: {enabled: true, unneededTime: 1.5m, utilizationThreshold: '0.4'}, expanders: [Priority, LeastWaste]";
    for version in ["v1", "v1alpha1"] {
        let cluster = cluster_with(
            [autoscaler(spec).with(&format!("apiVersion: autoscaling.openshift.io/{version}"))],
            &flags(),
        );
        let (limits, down) = (cluster.limits(), cluster.scale_down_policy());
        assert_eq!(limits.max_nodes, Some(7));
        assert_eq!(
            limits.cpu_millis,
            Some(Range {
                min: 8000,
                max: Some(64_000)
            })
        );
        assert_eq!(
            limits.memory_bytes,
            Some(Range {
                min: 4 * GIB,
                max: None
            })
        );
        assert_eq!(limits.gpus["a100"].max, Some(4));
        assert_eq!(
            (
                down.delay_after_add_ms,
                down.unneeded_time_ms,
                down.utilization_threshold
            ),
            (1234, 90_000, 0.4)
        );
        assert_eq!(
            cluster.scale_up_policy().expanders().collect::<Vec<_>>(),
            [Expander::Priority, Expander::LeastWaste]
        );
    }
    let off = cluster_with(
        [autoscaler(
            "resourceLimits: {maxNodesTotal: 0}, scaleDown: {enabled: false, unneededTime: junk}",
        )],
        &flags(),
    );
    assert_eq!(
        (
            off.limits().max_nodes,
            off.scale_down_policy().enabled,
            off.policy().halted.as_str()
        ),
        (None, false, "")
    );
}

#[test]
fn an_invalid_setting_halts_and_names_its_field() {
    for (spec, field) in [
        (
            "resourceLimits: {maxNodesTotal: -1}",
            "resourceLimits.maxNodesTotal",
        ),
        (
            "resourceLimits: {maxNodesTotal: ten}",
            "resourceLimits.maxNodesTotal",
        ),
        (
            "resourceLimits: {maxNodesTotal: 99999999999}",
            "resourceLimits.maxNodesTotal",
        ),
        (
            "resourceLimits: {maxNodeTotal: 10}",
            "resourceLimits.maxNodeTotal",
        ),
        ("resourceLimits: [10]", "resourceLimits"),
        (
            "resourceLimits: {cores: {min: 9, max: 8}}",
            "resourceLimits.cores",
        ),
        (
            "resourceLimits: {memory: {min: 9}}",
            "resourceLimits.memory",
        ),
        (
            "resourceLimits: {gpus: [{type: '', min: 0, max: 1}]}",
            "resourceLimits.gpus[0].type",
        ),
        (
            "scaleDown: {enabled: true, delayAfterAdd: 10min}",
            "scaleDown.delayAfterAdd",
        ),
        (
            "scaleDown: {enabled: true, utilizationThreshold: '50'}",
            "scaleDown.utilizationThreshold",
        ),
        ("expanders: [Cheapest]", "expanders[0]"),
    ] {
        let cluster = cluster([autoscaler(spec)]);
        let halted = &cluster.policy().halted;
        assert!(
            halted.starts_with(&format!("ClusterAutoscaler/default: spec.{field}: ")),
            "{spec}: {halted}"
        );
        assert_eq!(cluster.problems().len(), 1);
    }
}

#[test]
fn only_the_named_cluster_autoscaler_is_honoured_and_it_may_be_required() {
    let other = autoscaler("resourceLimits: {maxNodesTotal: 3}").with("metadata: {name: other}");
    let ignored = cluster([other.clone()]);
    assert_eq!(
        (ignored.limits().max_nodes, ignored.policy().halted.as_str()),
        (None, "")
    );
    assert!(problems(&ignored)[0].contains("ignored"));
    let required = Settings {
        require_cluster_autoscaler: true,
        ..Settings::default()
    };
    assert!(
        cluster_with([other], &required)
            .policy()
            .halted
            .contains("does not exist")
    );
    assert_eq!(
        cluster_with([autoscaler("")], &required).policy().halted,
        ""
    );
}

#[test]
fn an_invalid_priority_table_is_reported_and_filters_nothing() {
    let with_table = |text: &str| {
        let mut map = object(
            "v1",
            "ConfigMap",
            "kube-system/cluster-autoscaler-priority-expander",
        );
        map["data"] = json!({"priorities": text});
        cluster([map])
    };
    let valid = with_table("10:\n  - .*\n\"50\": [spot, gpu]\n");
    let rules: Vec<_> = valid
        .scale_up_policy()
        .priorities
        .iter()
        .map(|x| (x.priority, x.patterns.len()))
        .collect();
    assert_eq!((rules, problems(&valid)), (vec![(50, 2), (10, 1)], vec![]));
    for text in ["10: ['(']", "high: [a]", "[1"] {
        let invalid = with_table(text);
        assert!(
            invalid.scale_up_policy().priorities.is_empty() && invalid.policy().halted.is_empty()
        );
        assert!(
            problems(&invalid)[0].contains("data.priorities: "),
            "{text}"
        );
    }
}

#[test]
fn the_platform_adds_labels_to_ignore() {
    let platform = object("config.openshift.io/v1", "Infrastructure", "cluster")
        .with("status: {platformStatus: {type: GCP}}");
    let cluster = cluster([platform, autoscaler("balancingIgnoredLabels: [mine]")]);
    for label in ["mine", "kubernetes.io/hostname", "topology.gke.io/zone"] {
        assert!(
            cluster
                .scale_up_policy()
                .balancing_ignored_labels
                .contains(&label.into()),
            "{label}"
        );
    }
}
