//! What an API server sends has its types already, so nothing is coerced.

use super::*;

/// The stand-in stores no nulls, so `nil` is written for them, and replaced on the way out.
fn with_nulls(json: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(json)
        .replace("\"nil\"", "null")
        .into()
}

fn saved(objects: &[Value]) -> Cluster {
    let json = with_nulls(&serde_json::to_vec(objects).unwrap());
    cluster(serde_json::from_slice::<Vec<Value>>(&json).unwrap())
}

async fn served(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let server = server(Flavor::MachineApi.kinds());
    objects.into_iter().for_each(|object| server.load(object));
    let inner = server.client("c");
    let service = tower::service_fn(move |request| {
        let inner = inner.clone();
        async move {
            let (head, body) = inner.send(request).await?.into_parts();
            let body = Body::from(with_nulls(&body.collect_bytes().await?));
            kube::Result::<_>::Ok(http::Response::from_parts(head, body))
        }
    });
    let (settings, client) = (Settings::default(), kube::Client::new(service, "default"));
    let snapshot = read_snapshot(&settings, client.clone(), client).await;
    snapshot.unwrap().into()
}

#[tokio::test(start_paused = true)]
async fn a_quoted_number_is_read_from_a_file_and_refused_from_a_server() {
    let quoted = policy::autoscaler("resourceLimits: {maxNodesTotal: '3'}");
    assert_eq!(cluster([quoted.clone()]).limits().max_nodes, Some(3));
    assert_eq!(
        served([quoted]).await.policy().halted,
        "ClusterAutoscaler/default: spec.resourceLimits.maxNodesTotal: invalid type: string \"3\", expected i32"
    );
}

#[tokio::test(start_paused = true)]
async fn null_is_absent_and_a_list_is_no_struct_wherever_they_come_from() {
    let nulls = "nodeName: n1, priority: nil, hostNetwork: nil, preemptionPolicy: nil, \
        affinity: nil, volumes: nil, nodeSelector: {a: nil}, tolerations: [{effect: nil}], \
        containers: [{resources: {requests: {cpu: nil}, limits: {cpu: 1}}}]";
    let plain = "nodeName: n1, tolerations: [{}], containers: [{resources: {limits: {cpu: 1}}}]";
    let objects = [
        node("n1"),
        pod("nulls", nulls),
        pod("plain", plain),
        pod("list", "nodeName: n1, containers: [{}, {resources: []}]"),
        policy::autoscaler("resourceLimits: {cores: {min: 0, max: nil}}"),
    ];
    for cluster in [saved(&objects), served(objects).await] {
        assert_eq!(shape(&cluster, "nulls"), shape(&cluster, "plain"));
        assert_eq!(
            problems(&cluster),
            [
                "ClusterAutoscaler/default: spec.resourceLimits.cores.max: is missing, so scaling is halted",
                "Pod/d/list: spec.containers[1].resources: invalid type: sequence, expected an object",
            ]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn scaling_resumes_when_an_unreadable_autoscaler_is_mended_or_removed() {
    let broken = policy::autoscaler("resourceLimits: many");
    let rig = Rig::new(Flavor::MachineApi.kinds(), []);
    let mut reader = rig.reader().await;
    for is_mended in [true, false] {
        rig.server.load(broken.clone());
        reader.read_for(SECOND).await;
        assert_ne!(reader.cluster.policy().halted, "");
        if is_mended {
            rig.server.load(policy::autoscaler(""));
        } else {
            rig.delete(&broken).await;
        }
        reader.read_for(SECOND).await;
        assert_eq!(reader.cluster.policy().halted, "");
        assert_eq!(problems(&reader.cluster), [""; 0]);
    }
}
