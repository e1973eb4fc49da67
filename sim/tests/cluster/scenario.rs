use plimsoll_sim::{
    Clock, Flavor, Server, Stage,
    manifest::{Group, Workload},
    resources::GIB,
    scenario::{Document, Scenario},
};
use serde_json::{Value, json};

use crate::MINUTE;

fn scenario(flavor: Flavor, spec: Value) -> Result<Scenario, String> {
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"}, "spec": spec});
    let values = [
        timeline,
        Group::new("a", 0).manifest(flavor),
        Workload::new("web", 0).memory("5Gi").manifest(),
    ];
    let documents = values.map(|value| Document {
        origin: "t.yaml".into(),
        value,
    });
    Scenario::new(documents.into()).map_err(|error| error.to_string())
}

#[tokio::test(start_paused = true)]
async fn a_timeline_plays_on_shapes_that_it_corrects() {
    for (flavor, kind) in [
        (Flavor::MachineApi, "MachineSet"),
        (Flavor::ClusterApiV1Beta2, "MachineDeployment"),
    ] {
        let spec = json!({"groups": {"a": {"capacity": {"memory": "16Gi"}, "bootTime": "5m"}}, "steps": [
            {"at": "2m", "scale": {"kind": kind, "name": "a", "replicas": "2"}},
            {"at": "0s", "scale": {"kind": kind, "name": "a", "replicas": 1}},
            {"at": "1m", "scale": {"kind": "Deployment", "name": "web", "replicas": 9}},
        ]});
        let scenario = scenario(flavor, spec).unwrap();
        assert_eq!(
            (
                scenario.shapes["a"].amount("cpu"),
                scenario.shapes["a"].amount("memory")
            ),
            (2000, 16 * GIB)
        );
        let clock = Clock::starting_at(scenario.start);
        let server = Server::new(clock, scenario.kinds());
        let stage = Stage::start(server.client("cloud"), flavor, clock)
            .await
            .unwrap();
        scenario.create(&stage).await.unwrap();
        scenario.set_scene(&stage).await.unwrap();
        scenario.play(&stage, |_| {}).await.unwrap();
        for (wait, running) in [(1, 0), (3, 3), (2, 6)] {
            tokio::time::sleep(wait * MINUTE).await;
            assert_eq!(stage.look(|view| view.hosts("web").len()), running);
        }
    }
}

#[test]
fn a_wrong_timeline_names_the_field() {
    let step = |step: Value| json!({"steps": [{"at": "1s", "stopNode": "n"}, step]});
    for (spec, expected) in [
        (json!({"stepz": []}), "spec.stepz: unknown field"),
        (
            json!({"groups": {"b": {}}}),
            "spec.groups.b: there is no such group",
        ),
        (
            json!({"groups": {"a": {"bootTime": 5}}}),
            "spec.groups.a.bootTime: must be a duration",
        ),
        (
            json!({"groups": {"a": {"capacity": {"cpus": 5}}}}),
            "spec.groups.a.capacity.cpus: unknown resource",
        ),
        (
            json!({"groups": {"a": {"capacity": {"cpu": "5x"}}}}),
            "spec.groups.a.capacity.cpu: must be a quantity",
        ),
        (
            step(json!({"stopNode": "n"})),
            "spec.steps[1].at: is required",
        ),
        (
            step(json!({"at": "-1s", "stopNode": "n"})),
            "spec.steps[1].at: must be a duration",
        ),
        (
            step(json!({"at": "1s", "stopNode": "../n"})),
            "spec.steps[1].stopNode: must be the name",
        ),
        (
            step(json!({"at": "1s", "stopNode": "n", "startNode": "n"})),
            "spec.steps[1]: needs exactly one",
        ),
        (
            step(json!({"at": "1s", "scale": {"kind": "Job", "name": "j", "replica": 1}})),
            "spec.steps[1].scale.replica: unknown field",
        ),
        (
            step(json!({"at": "1s", "scale": {"kind": "Job", "name": "j", "replicas": 1e9}})),
            "spec.steps[1].scale.replicas: must be a whole",
        ),
    ] {
        let error = scenario(Flavor::MachineApi, spec).unwrap_err();
        assert!(error.starts_with(&format!("t.yaml: {expected}")), "{error}");
    }
}
