//! Autoscalers that break each promise by hand, and near misses that must pass.

use std::time::Duration;

use plimsoll_sim::{
    Api, Checker, Faults, Flavor, Kind, Link, Promise, Role, Rules, Server, Stage,
    manifest::{self, NAMESPACE, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{MINUTE, cluster, group_path, run};

const NODE: &str = "/api/v1/nodes/a-001";

/// Group `a` has 2 nodes and bounds of 1..4; the ceiling is 3 nodes.
struct Trial {
    server: Server,
    stage: Stage,
    link: Link,
    accused: Api,
    checker: Checker,
}

impl Trial {
    async fn open() -> Self {
        let (server, stage) = cluster(Flavor::MachineApi, 2).await;
        let rules = Rules {
            resource_limits: json!({"maxNodesTotal": 3}),
            ..Rules::default()
        };
        let checker = Checker::attach(&server, stage.flavor, stage.clock, rules);
        let link = server.link("accused", Role::Autoscaler, 0);
        Self {
            accused: Api(link.client()),
            server,
            stage,
            link,
            checker,
        }
    }

    async fn resize(&self, by: &Api, replicas: u32) {
        by.patch(
            &group_path(&self.stage),
            &json!({"spec": {"replicas": replicas}}),
        )
        .await
        .unwrap();
        sleep(MINUTE).await;
    }

    async fn choose_victim(&self) {
        self.accused.patch(NODE, &taint()).await.unwrap();
        let mark = json!({"metadata": {"annotations": {self.stage.flavor.marks()[0]: "mine"}}});
        self.accused
            .patch(&self.stage.flavor.machine().path(NAMESPACE, "a-001"), &mark)
            .await
            .unwrap();
    }

    fn broken(&self) -> Vec<Promise> {
        self.checker
            .violations()
            .iter()
            .map(|violation| violation.promise)
            .collect()
    }
}

fn taint() -> Value {
    json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}})
}

#[tokio::test(start_paused = true)]
async fn a_careful_round_trip_breaks_nothing() {
    let trial = Trial::open().await;
    trial.resize(&trial.accused, 3).await;
    trial.choose_victim().await;
    trial.resize(&trial.accused, 2).await;
    trial.checker.require_rest(MINUTE);
    assert_eq!(trial.broken(), []);
}

#[tokio::test(start_paused = true)]
async fn growth_past_the_limits_is_caught() {
    let trial = Trial::open().await;
    trial.resize(&trial.accused, 5).await;
    assert_eq!(trial.broken(), [Promise::Ceiling, Promise::Bounds]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_another_added_is_an_excuse_only_until_it_can_be_seen() {
    for (lag, broken) in [
        (Duration::ZERO, vec![Promise::Ceiling]),
        (2 * MINUTE, vec![]),
    ] {
        let trial = Trial::open().await;
        trial.link.set_faults(Faults {
            watch_lag: (!lag.is_zero())
                .then_some(("Node", lag))
                .into_iter()
                .collect(),
            ..Faults::default()
        });
        trial
            .stage
            .api
            .create(&manifest::control_plane_node("extra"))
            .await
            .unwrap();
        sleep(MINUTE).await;
        trial.resize(&trial.accused, 3).await;
        assert_eq!(trial.broken(), broken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_blind_decrement_is_caught() {
    let trial = Trial::open().await;
    trial.resize(&trial.accused, 1).await;
    assert_eq!(trial.broken(), [Promise::Once, Promise::RightMachine]);
}

#[tokio::test(start_paused = true)]
async fn a_protected_pod_may_be_neither_evicted_nor_run_over() {
    let trial = Trial::open().await;
    run(
        &trial.stage,
        Workload::new("bare", 1).kind(Kind::POD).stop_time(MINUTE),
        1,
    )
    .await;
    trial
        .accused
        .post("/api/v1/namespaces/default/pods/bare/eviction", &json!({}))
        .await
        .unwrap();
    trial.choose_victim().await;
    trial.resize(&trial.accused, 1).await;
    assert_eq!(trial.broken(), [Promise::RightMachine; 2]);
}

#[tokio::test(start_paused = true)]
async fn an_expendable_pod_is_protected_only_if_it_asks_to_be() {
    for (priority, safe, broken) in [(-11, "", 0), (-10, "", 1), (-11, "false", 1)] {
        let trial = Trial::open().await;
        let pod = Workload::new("bare", 1)
            .kind(Kind::POD)
            .spec(json!({"priority": priority}))
            .annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", safe);
        run(&trial.stage, pod, 1).await;
        let eviction = "/api/v1/namespaces/default/pods/bare/eviction";
        trial.accused.post(eviction, &json!({})).await.unwrap();
        assert_eq!(trial.broken(), vec![Promise::RightMachine; broken]);
    }
}

#[tokio::test(start_paused = true)]
async fn leftovers_restlessness_and_silence_are_caught() {
    let trial = Trial::open().await;
    trial
        .stage
        .api
        .patch(NODE, &json!({"spec": {"unschedulable": true}}))
        .await
        .unwrap();
    trial
        .accused
        .patch(NODE, &json!({"spec": {"unschedulable": null}}))
        .await
        .unwrap();
    trial.accused.patch(NODE, &taint()).await.unwrap();
    trial.checker.require_rest(MINUTE);
    trial
        .checker
        .require_reasons(|object| object.name() != "a-002");
    assert_eq!(
        trial.broken(),
        [
            Promise::NoLeftovers,
            Promise::Rest,
            Promise::NoLeftovers,
            Promise::Reasons
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_deposed_leader_may_not_resize() {
    let trial = Trial::open().await;
    let successor = Api(trial.server.link("successor", Role::Autoscaler, 0).client());
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "successor"});
    successor.create(&lease).await.unwrap();
    trial.resize(&successor, 3).await;
    trial.choose_victim().await;
    trial.resize(&trial.accused, 2).await;
    assert_eq!(trial.broken(), [Promise::Once]);
}

#[tokio::test(start_paused = true)]
async fn lifting_a_mark_while_an_undone_decrement_is_on_its_way_is_not_excused() {
    let trial = Trial::open().await;
    let watch_lag = vec![("MachineSet", Duration::from_secs(3))];
    let late = trial.server.link("late", Role::Controller, 0);
    let Trial {
        stage,
        accused,
        checker,
        ..
    } = trial;
    let (flavor, clock, person, path) = (
        stage.flavor,
        stage.clock,
        stage.api.clone(),
        group_path(&stage),
    );
    drop(stage);
    let _stage = Stage::start(late.client(), flavor, clock).await.unwrap();
    late.set_faults(Faults {
        watch_lag,
        ..Faults::default()
    });
    let machine = flavor.machine().path(NAMESPACE, "a-001");
    let mark = |value: Value| json!({"metadata": {"annotations": {flavor.marks()[0]: value}}});
    accused.patch(&machine, &mark("mine".into())).await.unwrap();
    accused
        .patch(&path, &json!({"spec": {"replicas": 1}}))
        .await
        .unwrap();
    sleep(Duration::from_secs(1)).await;
    person
        .patch(&path, &json!({"spec": {"replicas": 2}}))
        .await
        .unwrap();
    accused.patch(&machine, &mark(Value::Null)).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(checker.violations()[0].promise, Promise::RightMachine);
}

#[tokio::test(start_paused = true)]
async fn a_pod_must_not_wait_while_a_healthy_group_could_serve_it() {
    for (cpu, healthy, expected) in [("2", &["a"][..], 1), ("2", &[], 0), ("3", &["a"], 0)] {
        let (server, stage) = cluster(Flavor::MachineApi, 1).await;
        let shapes = [("a".into(), plimsoll_sim::Shape::default())].into();
        let rules = Rules {
            shapes,
            ..Rules::default()
        };
        let checker = Checker::attach(&server, stage.flavor, stage.clock, rules);
        stage
            .api
            .create(&Workload::new("load", 2).cpu(cpu).manifest())
            .await
            .unwrap();
        sleep(2 * MINUTE).await;
        checker.require_service(healthy, Duration::ZERO, MINUTE);
        assert_eq!(checker.violations().len(), expected, "{cpu} {healthy:?}");
    }
}
