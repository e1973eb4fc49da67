//! Finds the leader among the chart's actuator pods, and reaches it through a forwarded port.
//!
//! The pods are asked who leads. The Lease is not read, because it may be in another cluster.

use std::collections::BTreeSet;
use std::io;

use anyhow::{Context, anyhow, bail};
use futures::stream::{FuturesUnordered, StreamExt};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ListParams, ObjectList};
use kube::{Api, Client, Resource, ResourceExt};
use plimsoll_proto::v1::GetStatusResponse;
use serde::de::DeserializeOwned;

use super::actuator::Actuator;
use crate::connect::{self, Credentials, Pem, Role, plain};

const ACTUATORS: &str = "app.kubernetes.io/name=plimsoll,app.kubernetes.io/component=actuator";
const RELEASE_LABEL: &str = "app.kubernetes.io/instance";
const MOST_PODS_ASKED: usize = 8;

/// Without `credentials`, it takes those of the first of `roles` that the user can get and use.
pub async fn leader(
    client: Client,
    namespace: Option<&str>,
    release: Option<&str>,
    credentials: Option<Credentials>,
    roles: &[Role],
) -> anyhow::Result<Actuator> {
    let listed = labelled::<Pod>(&client, &(), namespace, ACTUATORS).await;
    let (pods, place) = listed.context("cannot list the actuator's pods")?;
    let pods = candidates(pods, release, &place)?;
    let ask = |pod| ask(&client, pod, credentials.as_ref(), roles);
    let mut answers: FuturesUnordered<_> = pods.iter().take(MOST_PODS_ASKED).map(ask).collect();
    let mut fallback = Err(anyhow!("no actuator answered"));
    while let Some(answer) = answers.next().await {
        match answer {
            Ok((status, actuator)) if status.leading => return Ok(actuator),
            answer if fallback.is_err() => fallback = answer.map(|(_, actuator)| actuator),
            _ => {}
        }
    }
    fallback
}

/// The objects with these labels, and where they were looked for.
pub(super) async fn labelled<K>(
    client: &Client,
    kind: &K::DynamicType,
    namespace: Option<&str>,
    labels: &str,
) -> anyhow::Result<(Vec<K>, String)>
where
    K: Resource + Clone + DeserializeOwned,
{
    let list = async |namespace| {
        let request = kube::core::Request::new(K::url_path(kind, namespace));
        let request = request.list(&ListParams::default().labels(labels));
        let list = client.request::<ObjectList<K>>(request.map_err(kube::Error::BuildRequest)?);
        list.await.map(|list| list.items)
    };
    if namespace.is_none() {
        match list(None).await {
            Ok(items) => return Ok((items, "in any namespace".into())),
            Err(kube::Error::Api(status)) if status.code == 403 => {}
            Err(error) => return Err(plain(error)),
        }
    }
    let namespace = namespace.unwrap_or(client.default_namespace());
    let items = list(Some(namespace)).await.map_err(plain)?;
    Ok((items, format!("in namespace {namespace}")))
}

/// The running pods of the one release that is meant. It never guesses among several.
fn candidates(mut pods: Vec<Pod>, release: Option<&str>, place: &str) -> anyhow::Result<Vec<Pod>> {
    let release_of = |pod: &Pod| pod.labels().get(RELEASE_LABEL).cloned().unwrap_or_default();
    pods.retain(|pod| release.is_none_or(|release| release == release_of(pod)));
    let flags = |pod: &Pod| {
        let namespace = pod.namespace().unwrap_or_default();
        format!("-n {namespace} --release {}", release_of(pod))
    };
    let releases: Vec<String> = pods
        .iter()
        .map(flags)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    match releases.as_slice() {
        [] => bail!(
            "no actuator pod{} was found {place}: check -n and --context, or give --actuator URL",
            release
                .map(|name| format!(" of release {name}"))
                .unwrap_or_default()
        ),
        [_] => {}
        several => bail!(
            "Plimsoll is installed more than once: give {}",
            several.join(", or ")
        ),
    }
    let phase = |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.clone());
    let states: Vec<String> = pods
        .iter()
        .map(|pod| {
            format!(
                "{} is {}",
                pod.name_any(),
                phase(pod).unwrap_or("Pending".into())
            )
        })
        .collect();
    pods.retain(|pod| phase(pod).as_deref() == Some("Running"));
    if pods.is_empty() {
        bail!("no actuator pod is running: {}", states.join(", "));
    }
    Ok(pods)
}

async fn ask(
    client: &Client,
    pod: &Pod,
    given: Option<&Credentials>,
    roles: &[Role],
) -> anyhow::Result<(GetStatusResponse, Actuator)> {
    let ask_with = async |credentials: Option<Credentials>| {
        let actuator = forward(client, pod, credentials)?;
        anyhow::Ok((actuator.status().await?, actuator))
    };
    // A pod that names no Secret serves plain text.
    let secret_of = |role: &Role| {
        let annotation = format!("plimsoll.io/{}-secret", role.name());
        Some((role.name(), pod.annotations().get(&annotation)?))
    };
    let secrets = Vec::from_iter(roles.iter().filter_map(secret_of));
    if given.is_some() || secrets.is_empty() {
        return ask_with(given.cloned()).await;
    }
    let namespace = pod.namespace().unwrap_or_default();
    let (mut unread, mut unanswered) = (Vec::new(), None);
    for (role, secret) in secrets {
        match from_secret(Api::namespaced(client.clone(), &namespace), secret).await {
            // A new certificate is refused until the kubelet has brought the pod its authority.
            Ok(credentials) => match ask_with(Some(credentials)).await {
                Ok(answer) => return Ok(answer),
                Err(error) => unanswered = Some(error),
            },
            Err(error) => unread.push(format!(
                "cannot use the {role}'s certificate in Secret {namespace}/{secret}: {error:#}"
            )),
        }
    }
    Err(unanswered.unwrap_or_else(|| anyhow!(unread.join("; "))))
}

fn forward(
    client: &Client,
    pod: &Pod,
    credentials: Option<Credentials>,
) -> anyhow::Result<Actuator> {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let port = grpc_port(pod).with_context(|| format!("pod {name} has no port named grpc"))?;
    let shown = format!("{namespace}/{name}");
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    let open = move || {
        let (pods, name) = (pods.clone(), name.clone());
        async move {
            let failed =
                |why: String| io::Error::other(format!("cannot forward port {port}: {why}"));
            let forwarder = pods.portforward(&name, &[port]).await;
            let mut forwarder = forwarder.map_err(|error| failed(refusal(error)))?;
            forwarder
                .take_stream(port)
                .ok_or_else(|| failed("no stream".into()))
        }
    };
    let channel = connect::channel_over(open, Role::Actuator, credentials.as_ref());
    Ok(Actuator::new(shown, channel))
}

fn grpc_port(pod: &Pod) -> Option<u16> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    let port = ports.find(|port| port.name.as_deref() == Some("grpc"))?;
    port.container_port.try_into().ok()
}

async fn from_secret(secrets: Api<Secret>, name: &str) -> anyhow::Result<Credentials> {
    let mut data = secrets
        .get(name)
        .await
        .map_err(plain)?
        .data
        .unwrap_or_default();
    let mut part = |key: &str| {
        let bytes = data.remove(key).map(|bytes| bytes.0);
        bytes.with_context(|| format!("it has no {key}"))
    };
    Credentials::from_pem(Pem {
        cert: part("tls.crt")?,
        key: part("tls.key")?,
        ca: part("ca.crt")?,
    })
}

fn refusal(error: kube::Error) -> String {
    use kube::client::UpgradeConnectionError::ProtocolSwitch;
    match error {
        kube::Error::UpgradeConnection(ProtocolSwitch(http::StatusCode::FORBIDDEN)) => {
            "it needs the rights get and create on pods/portforward".into()
        }
        error => plain(error).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(namespace: &str, release: &str, name: &str, phase: &str) -> Pod {
        let metadata =
            json!({"namespace": namespace, "name": name, "labels": {RELEASE_LABEL: release}});
        serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
    }

    fn chosen(pods: &[Pod], release: Option<&str>) -> String {
        match candidates(pods.to_vec(), release, "here") {
            Ok(pods) => pods.iter().map(Pod::name_any).collect(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn only_the_running_pods_of_one_release_are_asked() {
        let pods = [
            pod("one", "prod", "a", "Running"),
            pod("one", "prod", "b", "Failed"),
            pod("two", "test", "c", "Pending"),
        ];
        assert_eq!(chosen(&pods[..2], None), "a");
        assert_eq!(chosen(&pods, Some("prod")), "a");
        assert_eq!(
            chosen(&pods, Some("test")),
            "no actuator pod is running: c is Pending"
        );
        assert!(chosen(&pods, None).ends_with("-n one --release prod, or -n two --release test"));
        assert!(
            chosen(&pods, Some("x")).starts_with("no actuator pod of release x was found here")
        );
    }
}
