//! Pods are listed in protobuf and watched in JSON. Both must give the same snapshot.

use std::collections::BTreeSet;

use plimsoll_collector::{Settings, read_snapshot, snapshot_of};
use plimsoll_sim::{Kind, Object, manifest};
use serde_json::{Value, json};

use crate::support::ControlPlane;

/// Changes to one plain pod, each of which must show in the snapshot. Together they set every
/// field that the collector reads.
fn variations() -> Vec<Value> {
    let container = |name: &str, fields: Value| {
        let mut container = json!({"name": name, "image": "x"});
        let fields = fields.as_object().unwrap().clone();
        container.as_object_mut().unwrap().extend(fields);
        container
    };
    let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
    let spec = |spec: Value| json!({"spec": spec});
    let volume = |kind: &str, source: Value| {
        spec(json!({"volumes": [{"name": kind.to_lowercase(), kind: source}]}))
    };
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d", "e"]}]});
    let term = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{
        "labelSelector": selector, "namespaces": ["n", "m"], "namespaceSelector": {}, "topologyKey": "zone",
        "matchLabelKeys": ["app"], "mismatchLabelKeys": ["tier"],
    }]});
    let sidecar = container(
        "s",
        json!({"restartPolicy": "Always", "resources": cpu("1")}),
    );
    let status = |name: &str, field: &str, value: Value| {
        let mut status = container(
            name,
            json!({"imageID": "x", "ready": true, "restartCount": 0, "resources": {}}),
        );
        status[field] = value;
        json!([status])
    };
    vec![
        json!({}),
        json!({"metadata": {"labels": {"empty": ""}}}),
        json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "note": "é\u{1b}"}}}),
        json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "gone", "uid": "1", "controller": true}]}}),
        spec(json!({"nodeName": "n1"})),
        spec(json!({"terminationGracePeriodSeconds": 0})),
        spec(json!({"nodeSelector": {"a": "b"}})),
        spec(json!({"priorityClassName": "low"})),
        spec(json!({"runtimeClassName": "heavy"})),
        spec(json!({"schedulingGates": [{"name": "g"}]})),
        spec(json!({"resourceClaims": [{"name": "r", "resourceClaimName": "r"}]})),
        spec(json!({"resourceClaims": [{"name": "t", "resourceClaimTemplateName": "t"}]})),
        spec(json!({"resources": {"requests": {"cpu": "3"}, "limits": {"memory": "1Gi"}}})),
        spec(
            json!({"containers": [container("c", json!({"resources": {"limits": {"example.com/device": 2}}}))]}),
        ),
        spec(
            json!({"containers": [container("c", json!({"ports": [{"containerPort": 1, "hostPort": 2, "protocol": "UDP", "hostIP": "192.0.2.1"}]}))]}),
        ),
        spec(
            json!({"hostNetwork": true, "containers": [container("c", json!({"ports": [{"containerPort": 3}]}))]}),
        ),
        spec(
            json!({"initContainers": [sidecar, container("i", json!({"resources": cpu("1500m")}))]}),
        ),
        spec(
            json!({"tolerations": [{"key": "k", "value": "v", "effect": "NoSchedule"}, {"operator": "Exists"}]}),
        ),
        spec(json!({"affinity": {"podAffinity": term}})),
        spec(json!({"affinity": {"podAntiAffinity": term}})),
        spec(
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
                {"matchExpressions": [{"key": "a", "operator": "Exists"}]},
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]},
            ]}}}}),
        ),
        spec(json!({"topologySpreadConstraints": [
            {"maxSkew": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, "minDomains": 3,
             "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["app"]},
            {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"},
        ]})),
        spec(
            json!({"volumes": [{"name": "memory", "emptyDir": {"medium": "Memory"}}, {"name": "disk", "emptyDir": {}}]}),
        ),
        volume("hostPath", json!({"path": "/x"})),
        volume("persistentVolumeClaim", json!({"claimName": "missing"})),
        volume(
            "ephemeral",
            json!({"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}}),
        ),
        volume("gcePersistentDisk", json!({"pdName": "d"})),
        volume("awsElasticBlockStore", json!({"volumeID": "d"})),
        volume(
            "iscsi",
            json!({"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:d", "lun": 0}),
        ),
        volume("rbd", json!({"monitors": ["192.0.2.1"], "image": "d"})),
        volume("cinder", json!({"volumeID": "d"})),
        volume("vsphereVolume", json!({"volumePath": "d"})),
        volume(
            "azureDisk",
            json!({"diskName": "d", "diskURI": "https://example.com/d.vhd"}),
        ),
        volume("portworxVolume", json!({"volumeID": "d"})),
        json!({"spec": {"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "podAffinityTerm": {"topologyKey": "zone", "labelSelector": {}}},
        ]}}}}),
        json!({"status": {"nominatedNodeName": "n1"}}),
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}),
        json!({"spec": {"nodeName": "n1"}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
        json!({"status": {"containerStatuses": status("c", "resources", cpu("5"))}}),
        json!({"spec": {"initContainers": [sidecar]}, "status": {"initContainerStatuses": status("s", "allocatedResources", json!({"cpu": "6"}))}}),
    ]
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn pods_in_protobuf_and_in_json_give_the_same_snapshot() {
    let plane = ControlPlane::bare().await;
    let api = &plane.api;
    let class = json!({"metadata": {"name": "low"}, "value": -5, "preemptionPolicy": "Never"});
    let path = "/apis/scheduling.k8s.io/v1/priorityclasses";
    api.post(path, &class).await.unwrap();
    let class = json!({"metadata": {"name": "heavy"}, "handler": "h", "overhead": {"podFixed": {"memory": "1Mi"}}});
    let path = "/apis/node.k8s.io/v1/runtimeclasses";
    api.post(path, &class).await.unwrap();

    let deleted = json!({"spec": {"nodeName": "n2"}});
    let variations = [vec![deleted], variations()].concat();
    for (index, variation) in variations.iter().enumerate() {
        let mut pod = manifest::object(&Kind::POD, "default", &format!("p{index}"));
        pod["metadata"]["labels"] = json!({"app": "a", "tier": "t"});
        pod["spec"] = json!({"containers": [{"name": "c", "image": "x"}]});
        json_patch::merge(&mut pod, variation);
        let made = api.create(&pod).await.unwrap();
        if let Some(status) = variation.get("status") {
            api.update_status(&made, status.clone()).await.unwrap();
        }
    }
    let path = Kind::POD.path("default", "p0");
    api.send(http::Method::DELETE, &path, None).await.unwrap();

    let mut objects = api.list(&Kind::POD, "", "").await.unwrap();
    // With a ReplicaSet among the objects, the absence of another counts, as it does in the cluster.
    for (name, replicas) in [("idle", 0), ("other", 3)] {
        let set = manifest::Workload::new(name, replicas).kind(Kind::REPLICA_SET);
        objects.push(api.create(&set.manifest()).await.unwrap());
    }

    let settings = Settings::default();
    let listed = read_snapshot(&settings, api.0.clone(), api.0.clone());
    let listed = listed.await.unwrap();
    let in_json = snapshot_of(objects.iter().map(Object::to_value), &settings);
    assert_eq!(listed.pods, in_json.pods);
    assert_eq!(listed.shapes, in_json.shapes);
    assert_eq!(
        (listed.workloads.len(), &listed.workloads),
        (1, &in_json.workloads)
    );

    assert!(listed.pods.iter().any(|pod| pod.gone_by_unix_ms.is_some()));
    let pods = listed.pods.iter();
    let distinct: BTreeSet<_> = pods.map(|x| (x.shape, x.state, &x.node)).collect();
    assert_eq!(distinct.len(), variations.len());
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn a_refusal_in_protobuf_keeps_its_status_and_its_words() {
    let plane = ControlPlane::bare().await;
    let inner = plane.api.0.clone();
    let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
        if request.uri().path() == "/api/v1/pods" {
            let nobody = http::HeaderValue::from_static("nobody");
            request.headers_mut().insert("impersonate-user", nobody);
        }
        let inner = inner.clone();
        async move { inner.send(request).await }
    });
    let client = kube::Client::new(service, "default");
    let refused = read_snapshot(&Settings::default(), client.clone(), client).await;
    let words = refused.unwrap_err().to_string();
    let expected = r#"missing the right to list and watch pods: pods is forbidden: User "nobody""#;
    assert!(words.starts_with(expected), "{words}");
}
