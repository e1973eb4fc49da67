use std::{pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher::{self, Event};
use plimsoll_sim::{
    Ambush, Api, Faults, Flavor, Kind, Role,
    manifest::{Workload, budget},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{MINUTE, cluster, group_path, run};

#[tokio::test(start_paused = true)]
async fn writes_are_conditional_and_idle_ones_keep_their_version() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    let (api, path) = (&stage.api, group_path(&stage));
    let group = api.get(&path).await.unwrap();
    let resize = async |replicas: i32, metadata| {
        api.patch(
            &format!("{path}/scale"),
            &json!({"metadata": metadata, "spec": {"replicas": replicas}}),
        )
        .await
    };
    let read = json!({"resourceVersion": group.version()});
    assert_eq!(
        resize(1, read.clone()).await.unwrap().version(),
        group.version()
    );
    assert_eq!(
        resize(-1, read.clone()).await.unwrap_err().code(),
        Some(422)
    );
    assert_eq!(
        resize(2, json!({"uid": "another"}))
            .await
            .unwrap_err()
            .code(),
        Some(409)
    );
    resize(0, read.clone()).await.unwrap();
    assert_eq!(resize(3, read).await.unwrap_err().code(), Some(409));
    let group = api
        .patch(&path, &json!({"metadata": {"annotations": {"a": "b"}}}))
        .await
        .unwrap();
    assert_eq!(
        (group.replicas(), &group["metadata"]["generation"]),
        (0, &json!(2))
    );
}

#[tokio::test(start_paused = true)]
async fn eviction_keeps_budgets() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    stage
        .api
        .create(&budget("web", json!({"maxUnavailable": "50%"})))
        .await
        .unwrap();
    run(
        &stage,
        Workload::new("web", 2)
            .cpu("1")
            .stop_time(Duration::from_secs(20)),
        2,
    )
    .await;
    let pods = stage
        .api
        .list(&Kind::POD, "default", "labelSelector=app%3Dweb")
        .await
        .unwrap();
    let evict = async |index: usize, uid: &str| {
        let eviction = json!({"deleteOptions": {"preconditions": {"uid": uid}}});
        stage
            .api
            .post(&(pods[index].path() + "/eviction"), &eviction)
            .await
            .map(drop)
            .map_err(|error| error.code())
    };
    assert_eq!(evict(0, "another").await, Err(Some(409)));
    assert_eq!(evict(0, pods[0].uid()).await, Ok(()));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(evict(1, pods[1].uid()).await, Err(Some(429)));
    sleep(MINUTE).await;
    assert_eq!(evict(1, pods[1].uid()).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_pages_lags_and_lists_again() {
    let (server, stage) = cluster(Flavor::MachineApi, 3).await;
    let (link, lag) = (
        server.link("reader", Role::Autoscaler, 1),
        Duration::from_secs(7),
    );
    let mut events = pin!(watcher::watcher(
        kube::Api::<Node>::all(link.client()),
        watcher::Config::default().page_size(2)
    ));
    let listed: Vec<_> = events.by_ref().take(5).collect().await;
    assert!(matches!(
        listed[3..],
        [Ok(Event::InitApply(_)), Ok(Event::InitDone)]
    ));
    assert!(
        timeout(20 * MINUTE, events.next()).await.is_err(),
        "timeouts and bookmarks are no events"
    );

    link.set_faults(Faults {
        watch_lag: vec![("Node", lag)],
        ..Faults::default()
    });
    let start = Instant::now();
    stage
        .api
        .patch(
            "/api/v1/nodes/a-001",
            &json!({"spec": {"unschedulable": true}}),
        )
        .await
        .unwrap();
    assert!(matches!(events.next().await, Some(Ok(Event::Apply(_)))));
    assert!(start.elapsed() >= lag);

    link.cut_watches(true);
    assert!(matches!(events.next().await, Some(Err(_))));
    assert!(matches!(events.next().await, Some(Ok(Event::Init))));
}

#[tokio::test(start_paused = true)]
async fn a_write_lands_after_its_sender_has_died() {
    let (server, stage) = cluster(Flavor::MachineApi, 1).await;
    let link = server.link("doomed", Role::Autoscaler, 1);
    let (api, path) = (Api(link.client()), group_path(&stage));
    link.set_ambush(Some(Ambush {
        after: 0,
        path: "machinesets",
        freeze: MINUTE,
        kill: true,
    }));
    let resize = async |replicas: u32| {
        api.patch(&path, &json!({"spec": {"replicas": replicas}}))
            .await
    };
    tokio::select! {
        _ = resize(2) => panic!("a frozen link answered"),
        () = link.killed() => {}
    }
    assert!(resize(3).await.is_err());
    assert_eq!(stage.api.get(&path).await.unwrap().replicas(), 1);
    sleep(2 * MINUTE).await;
    assert_eq!(stage.api.get(&path).await.unwrap().replicas(), 2);
}
