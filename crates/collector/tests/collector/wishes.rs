//! ScalingPolicies, CapacityQuotas, CapacityBuffers and Deployments of one replica.

use plimsoll_proto::v1::ScalingPolicy;

use super::*;

fn heeding(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut settings = Settings::default();
    let policy = &mut settings.policy;
    (
        policy.heeds_quotas,
        policy.controls_buffers,
        policy.keeps_buffers,
    ) = (true, true, true);
    policy.drain.as_mut().unwrap().surge_single_replicas = true;
    cluster_with(objects, &settings)
}

fn policy(yaml: &str) -> (ScalingPolicy, String) {
    let policy = object(
        "plimsoll.io/v1alpha1",
        "ScalingPolicy",
        &format!("{HOME}/p"),
    )
    .with(yaml);
    let red = group(MAPI, "MachineSet", "a").with("metadata: {labels: {team: red}}");
    let cluster = cluster([policy, red, group(MAPI, "MachineSet", "b")]);
    (
        cluster.scaling_policies().values().next().unwrap().clone(),
        problems(&cluster).concat(),
    )
}

#[test]
fn a_policy_reads_alike_however_it_is_typed() {
    let clean = policy(
        "spec: {groups: {names: [a]}, disruption: {maxAtOnce: 2, maxPerHour: 4, never: [{days: [Mon], from: '08:00'}]}}",
    );
    let typed = policy("spec: {groups: {selector: {matchLabels: {team: red}}}, schedules: null,
        disruption: {maxAtOnce: '2', maxPerHour: '4', never: [{days: [monday], from: 8:00, to: '24:00'}]}}");
    assert_eq!(
        (
            clean.0.groups.len(),
            clean.0.max_per_hour,
            clean.0.never[0].from_minute,
            &*clean.1
        ),
        (1, Some(4), 480, "")
    );
    assert_eq!(typed, clean);
}

#[test]
fn a_slip_in_a_policy_is_named_and_holds_every_group_that_it_may_select() {
    for (spec, words, groups) in [
        ("timeZone: CEST", "spec.timeZone: \"CEST\"", 2),
        (
            "groups: {names: [a]}, disruption: {nevr: []}",
            "spec.disruption.nevr: unknown field",
            1,
        ),
        (
            "groups: {selector: {team: red}}",
            "team is neither matchLabels",
            2,
        ),
        ("groups: {names: []}", "spec.groups.names: is empty", 2),
        ("groups: [a]", "spec.groups", 2),
        (
            "disruption: {only: []}",
            "spec.disruption.only: is empty",
            2,
        ),
        (
            "disruption: {maxAtOnce: 0.1}",
            "spec.disruption.maxAtOnce: is neither",
            2,
        ),
        (
            "disruption: {maxPerHour: -1}",
            "spec.disruption.maxPerHour",
            2,
        ),
        (
            "disruption: {never: [{from: 8am}]}",
            "never[0].from: \"8am\"",
            2,
        ),
        (
            "disruption: {never: [{from: '08:00', to: '8:00'}]}",
            "never[0].to: equals from",
            2,
        ),
        (
            "disruption: {never: [{days: [Mon-Fri]}]}",
            "never[0].days: \"Mon-Fri\"",
            2,
        ),
        (
            "disruption: {never: [{dates: [2027-02-30]}]}",
            "never[0].dates",
            2,
        ),
        ("schedules: [{name: rush}]", "schedules[0].minReplicas", 2),
        ("maxNodeAge: 30d", "spec.maxNodeAge: \"30d\"", 2),
    ] {
        let (policy, problem) = policy(&format!("spec: {{{spec}}}"));
        assert!(
            policy.invalid.contains(words) && problem.contains(words),
            "{spec}: {problem}"
        );
        assert_eq!(policy.groups.len(), groups, "{spec}");
    }
    assert!(
        policy("disruption: {maxPerHour: 1}")
            .0
            .invalid
            .contains("unknown field")
    );
    assert!(
        policy("spec: {groups: {names: [a, c]}}")
            .1
            .contains("there is no group c")
    );
    assert!(
        policy("metadata: {namespace: default}")
            .1
            .contains("selects no group in namespace default")
    );
}

#[test]
fn a_quota_is_read_in_whole_units_or_is_invalid() {
    let quota = |spec: &str| {
        let quota = object("autoscaling.x-k8s.io/v1beta1", "CapacityQuota", "q")
            .with(&format!("spec: {{{spec}}}"));
        heeding([quota]).quotas()["q"].clone()
    };
    let limits = quota("limits: {resources: {cpu: 6, memory: 32Gi, nodes: '2k'}}").limits;
    assert_eq!(
        limits,
        map(&[("cpu", 6000), ("memory", 32 * GIB), ("nodes", 2000)])
    );
    for spec in [
        "limits: {resources: {cpu: 500m}}",
        "limits: {cpu: 6}",
        "limits: {resources: {cpu: -1}}",
        "",
    ] {
        assert_ne!(quota(spec).invalid, "", "{spec}");
    }
    let bad =
        quota("selector: {matchExpressions: [{key: a, operator: Has}]}, limits: {resources: {}}");
    assert!(bad.invalid.starts_with("spec.selector") && bad.selector.is_none());
}

fn deployment(yaml: &str) -> Value {
    object("apps/v1", "Deployment", "d/web")
        .with("spec: {replicas: 1, selector: {matchLabels: {app: web}}, template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}}")
        .with(yaml)
}

fn buffer(name: &str, spec: &str) -> Value {
    object(
        "autoscaling.x-k8s.io/v1beta1",
        "CapacityBuffer",
        &format!("d/{name}"),
    )
    .with("spec: {scalableRef: {apiGroup: apps, kind: Deployment, name: web}}")
    .with(&format!("spec: {{{spec}}}"))
}

#[test]
fn a_buffer_counts_as_its_definition_says() {
    for (spec, count) in [
        ("replicas: 3, percentage: 25", Ok(5)),
        ("replicas: 7, percentage: 25", Ok(7)),
        ("percentage: 1", Ok(1)),
        ("percentage: 200, limits: {cpu: 2500m}", Ok(2)),
        ("limits: {cpu: 4, memory: 1Gi}", Ok(4)),
        ("replicas: 1, limits: {memory: 1Gi}", Err("names nothing")),
        ("", Err("needs replicas")),
        ("replicas: 2000000000", Err("the most is 10000")),
        (
            "replicas: 1, scalableRef: {name: gone}",
            Err("there is no Deployment d/gone"),
        ),
        (
            "replicas: 1, scalableRef: {kind: Rollout}",
            Err("is not one of"),
        ),
    ] {
        let cluster = heeding([deployment("spec: {replicas: 18}"), buffer("b", spec)]);
        let buffer = &cluster.buffers()["d/b"];
        assert_eq!(buffer.replicas, count.unwrap_or(0), "{spec}");
        assert!(
            count
                .err()
                .is_none_or(|words| problems(&cluster).concat().contains(words)),
            "{spec}"
        );
    }
    assert!(
        heeding([buffer("b", "provisioningStrategy: other")])
            .buffers()
            .is_empty()
    );
}

#[test]
fn buffers_take_after_the_newest_pod_and_share_a_resource_quota_oldest_first() {
    let live = |name: &str, year: i32, cpu: i32| {
        pod(
            name,
            &format!("containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]"),
        )
        .with(&format!(
            "metadata: {{labels: {{app: web}}, creationTimestamp: '{year}-01-01T00:00:00Z'}}"
        ))
    };
    let cluster = heeding([
        deployment(""),
        live("new", 2021, 2),
        live("old", 2020, 3),
        object("v1", "ResourceQuota", "d/q")
            .with("spec: {hard: {requests.cpu: 15}}, status: {used: {requests.cpu: 5}}"),
        buffer("a", "replicas: 4").with("metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}"),
        buffer("b", "replicas: 4"),
    ]);
    let counts = Vec::from_iter(
        cluster
            .buffers()
            .values()
            .map(|x| (x.replicas, &*x.limited_by)),
    );
    assert_eq!(counts, [(1, "q"), (4, "")]);
}

#[test]
fn with_injection_alone_a_buffer_is_what_its_status_says() {
    let mut settings = Settings::default();
    settings.policy.keeps_buffers = true;
    let template = object("v1", "PodTemplate", "d/t").with("template: {spec: {containers: []}}");
    let ready = "status: {replicas: 3, podTemplateRef: {name: t}, conditions: [{type: ReadyForProvisioning, status: 'True'}]}";
    let cluster = cluster_with(
        [
            template,
            buffer("a", "replicas: 9").with(ready),
            buffer("b", "replicas: 9"),
        ],
        &settings,
    );
    assert_eq!(
        Vec::from_iter(cluster.buffers().values().map(|x| x.replicas)),
        [3]
    );
}

#[test]
fn a_single_replica_knows_its_hpa_and_a_quota_that_would_refuse_a_second_pod() {
    let sized = "spec: {template: {spec: {containers: [{resources: {requests: {cpu: 500m}, limits: {cpu: 700m}}}]}}}";
    let beside =
        |other: Value| heeding([deployment(sized), other]).single_replicas()["d/web"].clone();
    for (key, kind, is_its) in [
        ("d/h", "Deployment", true),
        ("d/h", "StatefulSet", false),
        ("e/h", "Deployment", false),
    ] {
        let scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", key).with(&format!(
            "spec: {{scaleTargetRef: {{kind: {kind}, name: web}}}}"
        ));
        assert_eq!(beside(scaler).not_now.contains(key), is_its, "{key} {kind}");
    }
    for (name, used, enough, too_little) in [
        ("pods", "1", "2", "1"),
        ("count/pods", "1", "2", "1"),
        ("requests.cpu", "500m", "1", "999m"),
        ("limits.cpu", "700m", "1400m", "1399m"),
    ] {
        let full = |hard: &str| {
            let yaml = format!(
                "spec: {{hard: {{{name}: '{hard}'}}}}, status: {{used: {{{name}: '{used}'}}}}"
            );
            beside(object("v1", "ResourceQuota", "d/q").with(&yaml)).full_quota
        };
        assert_eq!([full(enough), full(too_little)], ["", "d/q"], "{name}");
    }
}

#[test]
fn a_deployment_tells_whether_it_may_be_surged() {
    const APPLIED: &str = "metadata: {managedFields: [{manager: helm, operation: Apply, fieldsV1: {'f:spec': {'f:replicas': {}}}}]}";
    let claim = |name: &str, mode: &str| {
        object("v1", "PersistentVolumeClaim", &format!("d/{name}"))
            .with(&format!("spec: {{accessModes: [{mode}]}}"))
    };
    let read = |yaml: &str| {
        let objects = [
            deployment(yaml),
            claim("once", "ReadWriteOnce"),
            claim("pod", "ReadWriteOncePod"),
            claim("many", "ReadWriteMany"),
        ];
        let single = heeding(objects).single_replicas().get("d/web").cloned();
        single.map(|x| (!x.never.is_empty(), !x.not_now.is_empty(), x.surged))
    };
    let mounting = |name: &str| {
        format!(
            "spec: {{template: {{spec: {{volumes: [{{persistentVolumeClaim: {{claimName: {name}}}}}]}}}}}}"
        )
    };
    for yaml in [
        "spec: {strategy: {type: Recreate}}",
        "spec: {strategy: {rollingUpdate: {maxSurge: 0}}}",
        "spec: {strategy: {rollingUpdate: {maxSurge: 0%}}}",
        "metadata: {annotations: {plimsoll.io/surge: false}}",
        "spec: {template: {metadata: {annotations: {plimsoll.io/surge: 'false'}}}}",
        &mounting("once"),
        &mounting("pod"),
    ] {
        assert_eq!(read(yaml), Some((true, false, false)), "{yaml}");
    }
    for yaml in [
        "spec: {paused: true}",
        APPLIED,
        "status: {replicas: 2, updatedReplicas: 1}",
        "metadata: {generation: 2}, status: {observedGeneration: 1}",
    ] {
        assert_eq!(read(yaml), Some((false, true, false)), "{yaml}");
    }
    assert_eq!(read(&mounting("many")), Some((false, false, false)));
    let accepting = format!(
        "{APPLIED}, spec: {{template: {{metadata: {{annotations: {{plimsoll.io/surge: 'true'}}}}}}}}"
    );
    assert_eq!(read(&accepting), Some((false, false, false)));
    let of_the_status = APPLIED.replace("f:spec", "f:status");
    assert_eq!(read(&of_the_status), Some((false, false, false)));
    let at_two = |managers: &[&str]| {
        let entries = managers
            .iter()
            .map(|x| format!("{{manager: {x}, fieldsV1: {{'f:spec': {{'f:replicas': {{}}}}}}}}"));
        read(&format!(
            "spec: {{replicas: 2}}, metadata: {{managedFields: [{}]}}",
            Vec::from_iter(entries).join(",")
        ))
    };
    assert_eq!(at_two(&["plimsoll-surge"]), Some((false, false, true)));
    assert_eq!(
        [
            at_two(&["flux"]),
            at_two(&["plimsoll-surge", "flux"]),
            at_two(&[])
        ],
        [None; 3]
    );
}

#[test]
fn a_budget_tells_whether_a_second_replica_would_satisfy_it() {
    for (spec, allows) in [
        ("minAvailable: 1", true),
        ("minAvailable: 50%", true),
        ("maxUnavailable: 1", true),
        ("minAvailable: 51%", false),
        ("minAvailable: 2", false),
        ("maxUnavailable: 0", false),
        ("maxUnavailable: 0%", false),
    ] {
        let budget = object("policy/v1", "PodDisruptionBudget", "d/b").with(&format!(
            "spec: {{{spec}}}, status: {{expectedPods: 1, currentHealthy: 1}}"
        ));
        assert_eq!(
            cluster([budget]).budgets()["d/b"].allows_after_surge,
            allows,
            "{spec}"
        );
    }
}
