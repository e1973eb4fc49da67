//! The manual's recipes for day-to-day jobs and for savings, as they stand there.

use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Folder, PATIENCE, Port, finish, plimsoll, until};

const MANUAL: &str = concat!(
    include_str!("../../../docs/operating.md"),
    include_str!("../../../docs/saving-money.md")
);

/// The arguments of the manual's command that has these words.
fn command(words: &str) -> Vec<&'static str> {
    let lines = MANUAL
        .lines()
        .filter_map(|line| line.strip_prefix("plimsoll "));
    let line = lines
        .map(|line| line.split('#').next().unwrap())
        .find(|line| line.contains(words));
    line.expect(words).split_whitespace().collect()
}

fn policy(field: &str) -> &'static str {
    let mut blocks = MANUAL
        .split("```yaml\n")
        .skip(1)
        .map(|x| x.split("```").next().unwrap());
    blocks.find(|block| block.contains(field)).expect(field)
}

fn typed(group: Group, provider_spec: Value) -> Value {
    let mut manifest = group.manifest(Flavor::MachineApi);
    manifest["spec"]["template"]["spec"]["providerSpec"] = json!({"value": provider_spec});
    manifest
}

fn simulate(policy: &str, objects: &[Value], flags: &[&str]) -> Value {
    let folder = Folder::default();
    let files = [
        folder.write("policy.yaml", policy),
        folder.write("cluster.json", &json!(objects).to_string()),
    ];
    finish(
        plimsoll()
            .arg("simulate")
            .args(files)
            .args(flags)
            .args(["-o", "json"]),
    )
    .require_success()
    .json()
}

fn timeline(steps: Value) -> Value {
    json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"}, "spec": {"steps": steps}})
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn drain_abort_savings_and_prices_on_a_running_plimsoll() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    stage.hurry(true);
    let shape = Shape::default().label("node.kubernetes.io/instance-type", "m6i.xlarge");
    let recipe = json!({"spec": {"template": {"spec": {"providerSpec": {"value": {"instanceType": "m6i.xlarge"}}}}}});
    stage
        .add_group(
            &Group::new("worker", 1)
                .bounds(1, 3)
                .shape(shape)
                .with(recipe),
        )
        .await
        .unwrap();
    let cache = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
    stage
        .api
        .create(&Workload::new("cache", 1).cpu("100m").spec(cache).manifest())
        .await
        .unwrap();
    stage
        .until("it runs", PATIENCE, |view| {
            view.hosts("cache") == ["worker-001"]
        })
        .await
        .unwrap();
    let (port, file) = (
        Port::free(),
        plane.folder.write("prices.csv", "type,price\nother,1\n"),
    );
    let (listen, prices) = (
        format!("--listen={port}"),
        format!("--prices={}", file.display()),
    );
    let _leader = plane.run_plimsoll(
        flavor,
        &[&listen, &prices, "--node-delete-delay-after-taint=1s"],
    );
    let at = format!("--actuator={}", port.url());
    let run =
        async |args: Vec<&str>, code, text| until(&[&args[..], &[&at]].concat(), code, text).await;

    let mut map = manifest::object(&Kind::CONFIG_MAP, NAMESPACE, "plimsoll-prices");
    map["data"] = json!({"prices.csv": include_str!("../../../examples/prices.csv")});
    stage.api.create(&map).await.unwrap();
    run(vec!["status"], 0, "cost 0.192 an hour").await;
    plane
        .folder
        .write("prices.csv", "type;price\r\nM6I.XLARGE;2,5\r\n");
    run(vec!["status"], 0, "cost 2.50 an hour").await;
    plane
        .folder
        .write("prices.csv", "type,price\nm6i.xlarge,cheap\n");
    assert!(
        run(vec!["status"], 0, "line 2: price")
            .await
            .contains("cost 2.50 an hour")
    );

    run(command("--dry-run"), 3, "Waits: it is to be drained").await;
    run(vec!["drain", "worker-001"], 0, "+ drain node worker-001").await;
    run(vec!["status"], 0, "To be drained: worker-001").await;
    run(command("abort"), 0, "+ drain node worker-001").await;

    let busy = Workload::new("busy", 1).cpu("1910m").manifest();
    stage.api.create(&busy).await.unwrap();
    stage
        .until("it has a node", PATIENCE, |view| {
            view.hosts("busy").len() == 1
        })
        .await
        .unwrap();
    let smaller = json!({"spec": {"replicas": 0}});
    stage
        .api
        .patch(&Kind::DEPLOYMENT.path("default", "busy"), &smaller)
        .await
        .unwrap();
    stage
        .api
        .patch(
            &Kind::NODE.path("", "worker-002"),
            &json!({"metadata": {"annotations": {manifest::DO_NOT_DISRUPT: "true"}}}),
        )
        .await
        .unwrap();
    run(
        command("savings"),
        0,
        "1825  Deployment/default/cache: emptyDir",
    )
    .await;

    run(
        [command("--wait"), vec!["--force"]].concat(),
        0,
        "node/worker-001: it is gone",
    )
    .await;
    run(vec!["history"], 0, "aborted: drain node worker-001").await;
}

#[test]
fn an_edited_template_reaches_every_machine_without_a_wait() {
    let image = |id: &str| json!({"ami": {"id": id}});
    let edit = json!({"spec": {"template": {"spec": {"providerSpec": {"value": image("new")}}}}});
    let objects = [
        typed(Group::new("a", 3).bounds(3, 4), image("old")),
        Workload::new("web", 3).cpu("1500m").manifest(),
        timeline(json!([{"at": "1m", "patch": {"kind": "MachineSet", "name": "a", "with": edit}}])),
    ];
    let report = &simulate(policy("replaceOutdated"), &objects, &[])["scenarios"][0];
    assert_eq!(
        (&report["evictions"], &report["waiting"]["pods"]),
        (&json!(3), &json!(0)),
        "{report:#}"
    );
    assert_eq!(report["ending"]["replicas"], json!({"a": 3}));
    assert!(
        report["events"]
            .to_string()
            .contains("providerSpec.value.ami.id")
    );
}

#[test]
fn licensed_nodes_stay_and_spot_keeps_to_its_share() {
    let mut licensed = Group::new("licensed", 1)
        .bounds(0, 1)
        .shape(Shape::new(1, 4).label("licensed", "true"));
    licensed.declares_capacity = true;
    let objects = [
        licensed.manifest(Flavor::MachineApi),
        typed(Group::new("demand", 0).bounds(0, 9), json!({})),
        typed(
            Group::new("spot", 0).bounds(0, 9),
            json!({"spotMarketOptions": {}}),
        ),
        Workload::new("web", 6).cpu("1500m").manifest(),
    ];
    let report = &simulate(policy("maxSpotShare"), &objects, &["--expander=price"])["scenarios"][0];
    assert_eq!(
        report["ending"]["replicas"],
        json!({"licensed": 1, "demand": 3, "spot": 3}),
        "{report:#}"
    );
    assert!((0.4..0.5).contains(&report["risk"]["spotShare"].as_f64().unwrap()));
}

#[test]
fn a_dump_has_savings_by_the_prices_in_a_file() {
    let (folder, mut objects) = (Folder::default(), super::what_if::dear_cluster());
    objects[0]["metadata"]["annotations"]
        .as_object_mut()
        .unwrap()
        .remove("plimsoll.io/hourly-price");
    objects[0]["spec"]["template"]["spec"]["providerSpec"] =
        json!({"value": {"instanceType": "big"}});
    let empty = objects
        .iter_mut()
        .find(|x| x["kind"] == "Node" && x["metadata"]["name"] == "n2");
    empty.unwrap()["metadata"]["annotations"] = json!({manifest::DO_NOT_DISRUPT: "true"});
    std::fs::create_dir(folder.path().join("dump")).unwrap();
    folder.write("dump/all.json", &json!(objects).to_string());
    folder.write("prices.csv", "type,price\nbig,20\n");
    let found = finish(
        plimsoll()
            .current_dir(folder.path())
            .args(command("savings -f")),
    )
    .require_success();
    assert!(
        found.output.contains("14600  Node/n2: annotation"),
        "{found:?}"
    );
}

#[test]
fn a_bad_day_plays() {
    let played = finish(plimsoll().args(command("bad-day")).args(["-o", "json"]))
        .require_success()
        .json();
    let report = &played["scenarios"][0];
    let events = report["events"].as_array().unwrap();
    let at = |words: &str, after: f64| {
        let mut times = events
            .iter()
            .filter(|x| x["what"].as_str().unwrap().contains(words))
            .map(|x| x["at"].as_f64().unwrap());
        times.find(|at| *at >= after).expect(words)
    };
    let notice = at("termination notice", 0.0);
    assert!(at("worker-b grows", notice) < notice + 10.0, "{events:#?}");
    let (down, back) = (at("goes down", 0.0), at("is back", 0.0));
    assert!(
        at("worker-b grows", down) < down + 400.0 && down + 400.0 < back,
        "{events:#?}"
    );
    assert!(
        report["risk"]["workloads"]["Deployment/default/web"]["fewestReady"]["ready"]
            .as_i64()
            .unwrap()
            < 7
    );
}

#[test]
fn a_compared_flag_holds_over_the_cluster_autoscaler() {
    let objects = [
        manifest::cluster_autoscaler(
            json!({"resourceLimits": {"maxNodesTotal": 2}, "scaleDown": {"enabled": true}}),
        ),
        Group::new("a", 1).bounds(1, 9).manifest(Flavor::MachineApi),
        Workload::new("web", 4).cpu("3").manifest(),
    ];
    let played = simulate(
        "",
        &objects,
        &[
            "--compare=--max-nodes-total=4 --scale-down-enabled=false",
            "--compare=--v=2",
        ],
    );
    let pending = played["comparisons"][0]["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|x| &x["pendingPods"]);
    assert_eq!(Vec::from_iter(pending), [2, 0, 2]);
}
