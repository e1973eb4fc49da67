//! The name of each series, with its labels.

use plimsoll_proto::v1::actuator_service_server::ActuatorService;
use plimsoll_sim::{Kind, manifest::wish};
use prometheus_client::encoding::text::encode;
use serde_json::json;

use crate::list::List;
use crate::scene::Scene;

#[tokio::test(start_paused = true)]
async fn no_metric_is_lost() {
    let wishes = vec![
        wish(&Kind::SCALING_POLICY, "office", json!({})),
        wish(
            &Kind::QUOTA,
            "team",
            json!({"limits": {"resources": {"nodes": 100}}}),
        ),
        wish(&Kind::BUFFER, "spare", json!({})),
    ];
    let flags = [
        "--capacity-quotas-enabled",
        "--capacity-buffer-controller-enabled",
    ];
    let scene = Scene::start_with([Scene::cluster(), wishes].concat(), &flags);
    scene.resume().await;
    let savings = scene
        .actuator
        .get_savings(tonic::Request::new(Default::default()));
    savings.await.unwrap();
    let mut registry = plimsoll::serve::telemetry::registry("run");
    registry.register_collector(scene.actuator.metrics());
    let mut text = String::new();
    encode(&mut text, &registry).unwrap();

    let mut list = List::default();
    let samples = || text.lines().filter(|line| !line.starts_with('#'));
    for sample in samples() {
        let (series, _value) = sample.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, ""));
        let labels = labels.split("\",").filter_map(|pair| pair.split_once('='));
        list.add(name, labels.map(|(label, _)| label));
    }
    list.require_pinned_in("metrics.txt");
    for declared in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
        let (name, _kind) = declared.split_once(' ').unwrap();
        assert!(
            samples().any(|sample| sample.starts_with(name)),
            "{name} has no sample in this scene, so nothing pins it"
        );
    }
}
