//! The dashboard says what is true of limits, pauses, nodes and searches, in a real Chromium.

use plimsoll_sim::manifest::{self, Group, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::json;

use crate::support::{Browser, ControlPlane, Crds, PATIENCE, Port, plimsoll, until};

#[tokio::test]
#[ignore = "needs a control plane and Chromium"]
async fn it_names_what_holds_the_cluster_and_finds_what_is_asked_for() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    plane.install(Crds::Upstream).await;
    let stage = plane.stage(flavor).await;
    stage.hurry(true);
    let shape = Shape::new(4, 16)
        .gpus(1)
        .label("cluster-api/accelerator", "t4");
    let priced = |x: Group| x.bounds(1, 9).annotation("plimsoll.io/hourly-price", "0.5");
    stage
        .add_group(&priced(Group::new("gpu", 2).shape(shape)))
        .await
        .unwrap();
    let web = Workload::new("web", 2).cpu("3").gpus(1).manifest();
    stage.api.create(&web).await.unwrap();
    let quota = manifest::wish(
        &Kind::QUOTA,
        "team",
        json!({"limits": {"resources": {"cpu": 12}}}),
    );
    stage.api.create(&quota).await.unwrap();
    let runs = |view: plimsoll_sim::View| view.hosts("web").len() == 2;
    stage.until("both pods run", PATIENCE, runs).await.unwrap();
    let node = stage.look(|view| view.hosts("web")[0].clone());

    let (grpc, port) = (Port::free(), Port::free());
    let (at, listen) = (
        format!("--actuator={}", grpc.url()),
        format!("--listen={grpc}"),
    );
    let flags = [
        &listen,
        "--gpu-total=t4:0:3",
        "--capacity-quotas-enabled",
        "--leader-elect=false",
    ];
    let _leader = plane.run_plimsoll(flavor, &flags);
    let mut dashboard = plimsoll();
    dashboard.args(["dashboard", &at, &format!("--listen={port}")]);
    let mut dashboard = plane.folder.spawn("dashboard", &mut dashboard);
    let (url, browser) = (
        dashboard.dashboard_url().await,
        Browser::start(&plane.folder).await,
    );
    browser.open(&url).await;
    browser.until_shown("All is well").await;

    // A pause holds a pod, and a long reason leaves room for the rest.
    until(
        &["pause", &at, "--reason", &"why not ".repeat(25)],
        0,
        "Paused",
    )
    .await;
    let scale = async |replicas: usize| {
        let (path, spec) = (
            Kind::DEPLOYMENT.path("default", "web"),
            json!({"spec": {"replicas": replicas}}),
        );
        stage.api.patch(&path, &spec).await.unwrap();
    };
    scale(3).await;
    let shown = browser
        .until_shown("1 pod waits because of the pause")
        .await;
    assert!(
        shown.contains("would be added for it, but Plimsoll is paused"),
        "{shown}"
    );
    assert!(!shown.contains("none is stuck"), "{shown}");
    browser.set_width(390).await;
    let bottom = "document.querySelector('#verdict .banner').getBoundingClientRect().bottom";
    assert!(browser.evaluate(bottom).await.as_f64().unwrap() < 450.0);
    browser.click(".reason a[href*='kind=pod']").await;
    let shown = browser.until_shown("Overview / pod").await;
    assert!(shown.contains("because of the pause"), "{shown}");

    // What is unfolded or focused stays so, while the page changes around it.
    browser.click(".brand").await;
    browser.click(".share summary").await;
    let link = "document.querySelector('.share a')";
    let focused = browser
        .evaluate(&format!("({link}.focus(), {link}.href)"))
        .await;
    until(&["resume", &at], 0, "Resumed").await;
    browser
        .until_shown("2 limits are reached: gpu/t4, 3 of 3; team: cpu, 12 of 12")
        .await;
    assert!(browser.evaluate(bottom).await.as_f64().unwrap() < 720.0);
    scale(4).await;
    let shown = browser.until_shown("No node is coming for 1 pod").await;
    assert!(
        shown.contains("--gpu-total") && shown.contains("CapacityQuota team"),
        "{shown}"
    );
    assert_eq!(
        browser.evaluate("document.activeElement.href").await,
        focused
    );
    assert_eq!(
        browser
            .evaluate("document.activeElement.closest('.share').open")
            .await,
        true
    );
    scale(3).await;

    for (text, kind) in [
        ("WEB-", "pod"),
        (&format!("node/{node}"), "node"),
        ("MachineSet/openshift-machine-api/gpu", "group"),
    ] {
        browser.open(&format!("{url}find?name={text}")).await;
        browser.click(&format!("main a[href*='kind={kind}']")).await;
        browser.until_shown(&format!("Overview / {kind}")).await;
    }
    browser
        .open(&format!("{url}why?kind=node&name={node}"))
        .await;
    let shown = browser
        .until_shown("its going would save about 365 a month")
        .await;
    assert!(
        shown.contains("in the group gpu") && shown.contains("default/web-"),
        "{shown}"
    );
    for (address, words) in [
        ("why?kind=node&name=nobody", "It is not in the cluster."),
        ("history", "resize gpu from 2 to 3"),
        ("nowhere", "Nothing is at this address"),
    ] {
        browser.open(&format!("{url}{address}")).await;
        browser.until_shown(words).await;
    }

    // The stand-in's scheduler would take a pod of any scheduler's name.
    let api = stage.api.clone();
    drop(stage);
    let mut lost = manifest::object(&Kind::POD, "default", "lost");
    lost["spec"] = json!({"schedulerName": "nobody", "containers": [{"name": "a", "image": "a"}]});
    api.create(&lost).await.unwrap();
    browser.open(&url).await;
    browser.until_shown("spec.schedulerName").await;
    let shown = browser.until_shown("No node is coming for 1 pod").await;
    assert!(shown.contains("Waits"), "{shown}");
}
