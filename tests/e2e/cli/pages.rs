//! The dashboard and the files of `--html`, in a real Chromium.

use plimsoll_sim::manifest::{Group, Workload};
use plimsoll_sim::{Flavor, Kind};
use serde_json::json;

use crate::support::{Browser, ControlPlane, Folder, PATIENCE, Port, plimsoll, until};

const MARKUP: &str = "<img src=x onerror=alert(1)></style></script>";

async fn require_narrow_fit(browser: &Browser) {
    browser.set_width(340).await;
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    assert_eq!(browser.evaluate(overflow).await, 0);
    browser.set_width(1280).await;
}

async fn require_markup_as_text(browser: &Browser) {
    browser.until_shown(MARKUP).await;
    assert_eq!(browser.evaluate("document.images.length").await, 0);
}

async fn require_quiet(browser: &Browser, own: &str) {
    assert_eq!(browser.console().await, [] as [serde_json::Value; 0]);
    let requests = browser.requests().await;
    assert!(
        requests.iter().any(|url| url.starts_with(own)),
        "{requests:?}"
    );
    let is_own = |url: &String| url.starts_with(own) || url == "data:,";
    assert!(requests.iter().all(is_own), "{requests:?}");
}

#[tokio::test]
#[ignore = "needs a control plane and Chromium"]
async fn the_dashboard_follows_the_cluster_and_says_when_it_cannot() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    stage.hurry(true);
    let group = Group::new("a", 1)
        .bounds(1, 2)
        .annotation("plimsoll.io/hourly-price", "0.5");
    stage.add_group(&group).await.unwrap();
    let (grpc, port) = (Port::free(), Port::free());
    let at = format!("--actuator={}", grpc.url());
    let mut dashboard = plimsoll();
    dashboard.args(["dashboard", &at, &format!("--listen={port}")]);
    let mut dashboard = plane.folder.spawn("dashboard", &mut dashboard);
    let url = dashboard.dashboard_url().await;
    let browser = Browser::start(&plane.folder).await;
    browser.open(&url).await;
    browser.until_shown("No leader answers").await;

    // Nothing below opens a page anew, but for a click.
    let flags = [
        &format!("--listen={grpc}"),
        "--max-nodes-total=9",
        "--leader-elect=false",
    ];
    let mut leader = plane.run_plimsoll(flavor, &flags);
    browser.until_shown("All is well").await;
    browser
        .until_shown("No operation in the last 30 days")
        .await;
    browser.click(".share summary").await;
    let web = Workload::new("web", 3).cpu("1500m").manifest();
    stage.api.create(&web).await.unwrap();
    browser.until_shown("No node is coming for 1 pod").await;
    browser.until_shown("adds 0.50 an hour").await;
    let shown = browser.until_shown("2 ready").await;
    assert!(
        shown.contains("2 of 9") && shown.contains("730 a month"),
        "{shown}"
    );
    require_narrow_fit(&browser).await;

    let waits = |view: plimsoll_sim::View| view.pending_pods().count() == 1;
    stage.until("one pod waits", PATIENCE, waits).await.unwrap();
    let pod = stage.look(|view| view.pending_pods().next().unwrap().name().to_owned());
    browser.click(&format!(".reason a[href*='{pod}']")).await;
    let shown = browser.until_shown("Overview / pod").await;
    assert!(
        shown.contains(&pod) && shown.contains("Raise the maximum of a."),
        "{shown}"
    );
    browser.enter("input", "A").await;
    browser.enter("main a[href*='kind=group']", "").await;
    browser.until_shown("Overview / group").await;
    browser.until_shown("resize a from 1 to 2").await;
    browser.enter("input", MARKUP).await;
    require_markup_as_text(&browser).await;

    browser.click(".brand").await;
    until(&["pause", &at, "--reason", MARKUP], 0, "Paused").await;
    require_markup_as_text(&browser).await;
    browser.click(".share summary").await;
    leader.kill();
    let shown = browser.until_shown("The leader is lost").await;
    assert!(shown.contains("stale") && shown.contains(&pod), "{shown}");
    assert_eq!(
        browser
            .evaluate("document.querySelector('.share').open")
            .await,
        true
    );
    let _leader = plane.run_plimsoll(flavor, &flags);
    until(&["resume", &at], 0, "Resumed").await;
    let fewer = json!({"spec": {"replicas": 2}});
    stage
        .api
        .patch(&Kind::DEPLOYMENT.path("default", "web"), &fewer)
        .await
        .unwrap();
    browser.until_shown("All is well").await;
    require_quiet(&browser, &port.url()).await;

    let ask = async |request: http::request::Builder| {
        let reply = port.send(request.body(Vec::new()).unwrap()).await;
        format!("{:#}", reply.unwrap_err())
    };
    let refusal = ask(http::Request::get("/").header("host", "plimsoll.example.test")).await;
    assert!(refusal.contains("must be localhost"), "{refusal}");
    assert!(
        ask(http::Request::post(url.replace(&port.url(), "")))
            .await
            .contains("405")
    );
    let policy = "fetch('./').then(reply => reply.headers.get('content-security-policy'))";
    assert!(
        browser
            .evaluate(policy)
            .await
            .to_string()
            .contains("default-src 'none'")
    );
    dashboard.kill();
    browser.until_shown("The dashboard has stopped").await;
}

#[tokio::test]
async fn the_dashboard_shows_nothing_without_its_own_secret() {
    let (folder, closed) = (Folder::default(), Port::free());
    let start = async |name| {
        let (port, mut command) = (Port::free(), plimsoll());
        command.args([
            "dashboard",
            &format!("--actuator={}", closed.url()),
            &format!("--listen={port}"),
        ]);
        let mut process = folder.spawn(name, &mut command);
        let home = process.dashboard_url().await.replace(&port.url(), "");
        (port, home, process)
    };
    let (port, home, _process) = start("one").await;
    let (_, other_home, _other) = start("other").await;
    let get = async |path: String| {
        port.send(http::Request::get(path).body(Vec::new()).unwrap())
            .await
    };
    for page in ["", "why", "list", "find", "style.css", "live.js"] {
        get(format!("{home}{page}")).await.unwrap();
        for wrong in ["/", &other_home, &format!("{}/", &home[..9])] {
            let refusal = format!("{:#}", get(format!("{wrong}{page}")).await.unwrap_err());
            assert!(refusal.contains("Open the whole address"), "{refusal}");
        }
    }
}

#[tokio::test]
async fn the_dashboard_listens_only_on_loopback() {
    until(&["dashboard", "--listen=:0"], 1, "is not on loopback").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_simulation_and_a_plan_are_each_one_file() {
    let folder = Folder::default();
    let browser = Browser::start(&folder).await;
    let page = folder.path().join("page.html");
    let (flag, url) = (
        format!("--html={}", page.display()),
        format!("file://{}", page.display()),
    );

    until(&["simulate", &flag], 0, "Scenario: ceiling").await;
    browser.open(&url).await;
    let shown = browser.until_shown("Every promise was kept").await;
    assert!(shown.contains("Raise maxNodesTotal"), "{shown}");
    let reason = "document.querySelector('.stuck .name').closest('.reason').innerText";
    let reason = browser.evaluate(reason).await.to_string();
    assert!(
        reason.contains("default/load-") && reason.contains("limit of 10 nodes"),
        "{reason}"
    );
    assert_eq!(
        browser
            .evaluate("document.querySelectorAll('.chart .line').length")
            .await,
        9
    );
    require_narrow_fit(&browser).await;
    let mut backgrounds = Vec::new();
    for scheme in ["dark", "light"] {
        browser.set_scheme(scheme).await;
        backgrounds.push(
            browser
                .evaluate("getComputedStyle(document.body).backgroundColor")
                .await,
        );
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
    require_quiet(&browser, &url).await;

    let dump = include_str!("../../../examples/dump.yaml");
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": MARKUP, "namespace": "default"},
        "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": "900"}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}});
    let dump = folder.write("dump.yaml", &format!("{dump}\n---\n{pod}"));
    until(
        &["plan", "-f", dump.to_str().unwrap(), &flag],
        0,
        "SCALE-UP",
    )
    .await;
    browser.open(&url).await;
    require_markup_as_text(&browser).await;
    require_narrow_fit(&browser).await;
    require_quiet(&browser, &url).await;
}
