use plimsoll_proto::v1::NodeTemplate;

use super::*;

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";

fn template(objects: impl IntoIterator<Item = Value>) -> NodeTemplate {
    only_group(&cluster(objects)).template.clone().unwrap()
}

#[test]
fn machine_api_declares_a_node_in_either_spelling() {
    let older = group(MAPI, "MachineSet", "a")
        .with("spec: {template: {spec: {metadata: {labels: {a: b}}, taints: [{key: t, effect: NoSchedule}]}}}")
        .note("machine.openshift.io/vCPU", "4")
        .note("machine.openshift.io/memoryMb", "16384")
        .note("machine.openshift.io/GPU", "2");
    assert_eq!(
        template([older.clone()]).capacity,
        map(&[
            ("cpu", 4000),
            ("memory", 16 * GIB),
            ("nvidia.com/gpu", 2),
            ("pods", 110)
        ])
    );
    let newer = [
        ("cpu", "1500m"),
        ("memory", "0"),
        ("maxPods", "30"),
        ("labels", "c=d,junk,e="),
        ("taints", "t=v:NoSchedule"),
    ];
    let both = template([newer.iter().fold(older.clone(), |set, (key, value)| {
        set.note(&format!("{CAPACITY}/{key}"), value)
    })]);
    assert_eq!(
        both.capacity,
        map(&[
            ("cpu", 1500),
            ("memory", 16 * GIB),
            ("nvidia.com/gpu", 2),
            ("pods", 30)
        ])
    );
    assert_eq!(
        (both.labels, both.taints.len()),
        (map(&[("a", "b"), ("c", "d"), ("e", "")]), 2)
    );

    let wrong = cluster([older.note("machine.openshift.io/GPU", "two")]);
    assert!(
        only_group(&wrong)
            .template
            .as_ref()
            .unwrap()
            .capacity
            .is_empty()
    );
    assert!(problems(&wrong)[0].contains("annotation machine.openshift.io/GPU: \"two\""));
}

#[test]
fn cluster_api_declares_a_node_by_its_infrastructure_template() {
    let infrastructure = object("infra.example/v1", "LabTemplate", &format!("{HOME}/t"))
        .with("spec: {template: {size: big}}, status: {capacity: {cpu: '8', memory: 32Gi, pods: '9'}, nodeInfo: {architecture: arm64}}");
    for (api, reference) in [
        (CAPI1, "apiVersion: infra.example/v1"),
        (CAPI2, "apiGroup: infra.example"),
    ] {
        let deployment = group(api, "MachineDeployment", "a")
            .with(&format!("spec: {{template: {{spec: {{infrastructureRef: {{{reference}, kind: LabTemplate, name: t}}}}}}}}"))
            .with("spec: {template: {metadata: {labels: {kept.node.cluster.x-k8s.io/a: b, dropped: c}}, spec: {taints: [{key: t, effect: NoSchedule}]}}}")
            .note(&format!("{CAPACITY}/cpu"), "6")
            .note(&format!("{CAPACITY}/gpu-count"), "1")
            .note(&format!("{CAPACITY}/taints"), "t=new:NoSchedule")
            .note(&format!("{CAPACITY}/csi-driver"), "ebs=25,nfs=0");
        let node = template([infrastructure.clone(), deployment.clone()]);
        assert_eq!(
            node.capacity,
            map(&[("cpu", 6000), ("memory", 32 * GIB), ("pods", 110)])
        );
        assert_eq!(
            node.labels,
            map(&[
                ("kept.node.cluster.x-k8s.io/a", "b"),
                ("kubernetes.io/arch", "arm64")
            ])
        );
        assert_eq!(
            (
                node.taints.len(),
                node.taints[0].value.as_str(),
                node.volume_limits
            ),
            (1, "new", map(&[("ebs", 25)]))
        );

        let key = |a: &Value, b: &Value| only_group(&cluster([a.clone(), b.clone()])).template_key;
        let original = key(&deployment, &infrastructure);
        assert_eq!(
            key(
                &deployment.clone().with("spec: {replicas: 0}"),
                &infrastructure
            ),
            original
        );
        assert_ne!(
            key(
                &deployment
                    .clone()
                    .with("spec: {template: {spec: {version: v2}}}"),
                &infrastructure
            ),
            original
        );
        assert_ne!(
            key(
                &deployment.clone().note(&format!("{CAPACITY}/taints"), ""),
                &infrastructure
            ),
            original
        );
        assert_ne!(
            key(
                &deployment,
                &infrastructure
                    .clone()
                    .with("spec: {template: {size: small}}")
            ),
            original
        );

        let alone = cluster([deployment]);
        assert_eq!(
            (only_group(&alone).frozen.as_str(), problems(&alone)),
            ("", vec![])
        );
    }
}
