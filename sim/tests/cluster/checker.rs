//! Autoscalers that break each promise by hand, and near misses that must pass.

use std::time::Duration;

use plimsoll_sim::{
    Api, Checker, Faults, Flavor, Kind, Object, Promise, Role, Rules, Stage,
    manifest::{self, Group, NAMESPACE, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::{NODE, Trial, taint};
use crate::{MINUTE, cluster, group_path, run};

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
    assert_eq!(
        trial.broken(),
        [Promise::RightMachine, Promise::WorkloadsStayUp]
    );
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
    let load = |cpu| Workload::new("load", 2).cpu(cpu);
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "load"}}});
    let together = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    for (case, load, healthy, expected) in [
        ("it could", load("2"), &["a"][..], 1),
        ("it is not healthy", load("2"), &[], 0),
        ("the pod is too large", load("3"), &["a"], 0),
        (
            "the pod must join its sibling",
            load("2").spec(together),
            &["a"],
            0,
        ),
    ] {
        let (server, stage) = cluster(Flavor::MachineApi, 1).await;
        let shapes = [("a".into(), plimsoll_sim::Shape::default())].into();
        let rules = Rules {
            shapes,
            ..Rules::default()
        };
        let checker = Checker::attach(&server, stage.flavor, stage.clock, rules);
        stage.api.create(&load.manifest()).await.unwrap();
        sleep(2 * MINUTE).await;
        checker.require_service(healthy, Duration::ZERO, MINUTE);
        assert_eq!(checker.violations().len(), expected, "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_outside_the_groups_may_yet_fill_a_quota() {
    use plimsoll_sim::manifest::{NAMESPACE, object, wish};

    for (strays, expected) in [(0, 1), (1, 0)] {
        let (server, stage) = cluster(Flavor::MachineApi, 1).await;
        let limits = json!({"limits": {"resources": {"nodes": 2}}});
        server.load(wish(&plimsoll_sim::Kind::QUOTA, "team", limits));
        let stray = object(&stage.flavor.machine(), NAMESPACE, "stray");
        (0..strays).for_each(|_| server.load(stray.clone()));
        let rules = Rules {
            shapes: [("a".into(), plimsoll_sim::Shape::default())].into(),
            heeds_quotas: true,
            ..Rules::default()
        };
        let checker = Checker::attach(&server, stage.flavor, stage.clock, rules);
        server.load(Workload::new("load", 2).cpu("2").manifest());
        sleep(2 * MINUTE).await;
        checker.require_service(&["a"], Duration::ZERO, MINUTE);
        assert_eq!(checker.violations().len(), expected, "{strays}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_without_a_node_may_go_only_when_overdue_or_above_the_maximum() {
    for (minutes, max, broken) in [
        (0, 4, &[Promise::RightMachine][..]),
        (15, 4, &[]),
        (0, 2, &[]),
    ] {
        let trial = Trial::open().await;
        let bounds =
            json!({"metadata": {"annotations": manifest::bounds(trial.stage.flavor, 1, max)}});
        trial
            .stage
            .api
            .patch(&group_path(&trial.stage), &bounds)
            .await
            .unwrap();
        trial.add_a_dud().await;
        sleep(minutes * MINUTE).await;
        trial.mark("a-003").await;
        trial.resize(&trial.accused, 2).await;
        assert_eq!(trial.broken(), broken, "{minutes} {max}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_minimum_is_judged_by_the_machine_that_goes() {
    for (victim, broken) in [("a-001", &[Promise::Bounds][..]), ("a-003", &[])] {
        let resource_limits = json!({"cores": {"min": 6, "max": 100}});
        let trial = Trial::under(Rules {
            resource_limits,
            ..Rules::default()
        })
        .await;
        trial.add_a_dud().await;
        sleep(15 * MINUTE).await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        trial.mark(victim).await;
        trial.resize(&trial.accused, 2).await;
        assert_eq!(trial.broken(), broken, "{victim}");
    }
}

#[tokio::test(start_paused = true)]
async fn drains_and_removals_at_once_are_counted() {
    for (max_parallel_drains, max_parallel_removals, broken) in [(1, 2, 1), (2, 1, 1), (2, 2, 0)] {
        let trial = Trial::under(Rules {
            max_parallel_drains,
            max_parallel_removals,
            ..Rules::default()
        })
        .await;
        for app in ["web", "api"] {
            run(&trial.stage, Workload::new(app, 1).cpu("1500m"), 1).await;
        }
        for node in [NODE, "/api/v1/nodes/a-002"] {
            trial.accused.patch(node, &taint()).await.unwrap();
        }
        sleep(MINUTE).await;
        trial.evict_from("a-001").await;
        trial.evict_from("a-002").await;
        assert_eq!(trial.broken(), vec![Promise::Bounds; broken]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_young_system_pod_is_protected_unless_it_has_a_budget() {
    for (minutes, has_budget, broken) in [(1, false, 1), (61, false, 0), (1, true, 0)] {
        let trial = Trial::open().await;
        let budget = has_budget.then(|| manifest::budget("dns", json!({"maxUnavailable": 1})));
        for mut manifest in budget
            .into_iter()
            .chain([Workload::new("dns", 1).manifest()])
        {
            manifest["metadata"]["namespace"] = "kube-system".into();
            trial.stage.api.create(&manifest).await.unwrap();
        }
        sleep(minutes * MINUTE).await;
        trial
            .evict_from(&trial.stage.look(|view| view.hosts("dns"))[0])
            .await;
        assert_eq!(trial.broken(), vec![Promise::RightMachine; broken]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_lets_only_work_in_flight_go_on() {
    let in_flight = json!([{"group": "MachineSet/ns/a", "node": "a-001"}]);
    for (paused, operations, broken) in [
        (true, json!([]), 2),
        (true, in_flight, 0),
        (false, json!([]), 0),
    ] {
        let trial = Trial::open().await;
        trial
            .record(json!({"paused": paused, "operations": operations}))
            .await;
        sleep(MINUTE).await;
        trial.resize(&trial.accused, 3).await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        assert_eq!(trial.broken(), vec![Promise::Rest; broken]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_does_not_buy_first_is_caught() {
    // The nodes that it is to buy, the pod's CPUs, its saving, and what is wrong.
    for (nodes, cpu, saving, fault) in [
        (0, "100m", 1, None),
        (1, "100m", 0, Some("before the new nodes of a were ready")),
        (0, "1500m", 1, Some("with no room for it")),
        (1, "100m", 1, Some("does not lower the bill")),
    ] {
        let trial = Trial::open().await;
        let (api, price) = (
            &trial.stage.api,
            json!({"metadata": {"annotations": {"plimsoll.io/hourly-price": "1"}}}),
        );
        api.patch(&group_path(&trial.stage), &price).await.unwrap();
        api.create(&Workload::new("web", 2).cpu(cpu).manifest())
            .await
            .unwrap();
        sleep(MINUTE).await;
        let entry = json!({"id": "r", "stage": "REPLACEMENT_STAGE_REMOVING", "machines": ["ns/a-001"],
            "purchases": [["MachineSet/ns/a", nodes, i64::MAX]], "hourlySavingMicros": saving});
        trial.record(json!({"replacements": [entry]})).await;
        trial.evict_from("a-001").await;
        sleep(2 * MINUTE).await;
        trial.checker.require_rest(MINUTE);
        let first = trial.checker.violations().remove(0);
        assert_eq!(first.promise, Promise::BuyFirst);
        assert!(
            first.message.contains(fault.unwrap_or("still in flight")),
            "{first}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_must_give_back_the_empty_node_that_it_bought_and_no_other() {
    for buys_it in [true, false] {
        let trial = Trial::open().await;
        sleep(MINUTE).await;
        let after = trial.stage.clock.now().as_millisecond() - 1000;
        let entry = json!({"id": "r", "stage": "REPLACEMENT_STAGE_WAITING", "machines": ["ns/a-001"],
            "purchases": [["MachineSet/ns/a", 1, after]]});
        trial.record(json!({"replacements": [entry]})).await;
        if !buys_it {
            trial.record(json!({})).await;
        }
        trial.resize(&trial.accused, 3).await;
        trial.record(json!({})).await;
        sleep(5 * MINUTE).await;
        trial.checker.require_rest(MINUTE);
        let violations = trial.checker.violations();
        let is_blamed = (violations.iter()).any(|x| x.message.contains("did not give back a-003"));
        assert_eq!(is_blamed, buys_it, "{violations:?}");
    }
}

/// The promises about machines that are broken when both nodes are closed, and then drained, under this policy.
async fn drain_both_under(disruption: Value) -> Vec<Promise> {
    let trial = Trial::under(Rules {
        max_parallel_drains: 2,
        ..Rules::default()
    })
    .await;
    trial.server.serve(Kind::SCALING_POLICY);
    let policy = manifest::wish(
        &Kind::SCALING_POLICY,
        "p",
        json!({"disruption": disruption}),
    );
    trial.stage.api.create(&policy).await.unwrap();
    trial
        .stage
        .api
        .create(
            &Workload::new("web", 2)
                .memory("5Gi")
                .stop_time(MINUTE / 4)
                .manifest(),
        )
        .await
        .unwrap();
    sleep(MINUTE).await;
    let pods: Vec<Object> = trial.stage.look(|view| view.pods().cloned().collect());
    for pod in &pods {
        let node = Kind::NODE.path("", pod.node_name().unwrap());
        trial.accused.patch(&node, &taint()).await.unwrap();
    }
    for pod in &pods {
        trial
            .accused
            .post(&format!("{}/eviction", pod.path()), &json!({}))
            .await
            .unwrap();
    }
    trial
        .checker
        .violations()
        .iter()
        .map(|x| x.promise)
        .filter(|promise| *promise != Promise::WorkloadsStayUp)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_drain_must_keep_to_a_policys_windows_count_and_rate() {
    assert_eq!(
        drain_both_under(json!({"maxAtOnce": 2, "maxPerHour": 2, "only": [{}]})).await,
        []
    );
    assert_eq!(
        drain_both_under(json!({"never": [{}]})).await,
        [Promise::Pace; 2]
    );
    assert_eq!(
        drain_both_under(json!({"only": [{"dates": ["1999-01-01"]}]})).await,
        [Promise::Pace; 2]
    );
    assert_eq!(
        drain_both_under(json!({"maxAtOnce": "50%"})).await,
        [Promise::Pace]
    );
    assert_eq!(
        drain_both_under(json!({"maxPerHour": 1})).await,
        [Promise::Pace]
    );
}

#[tokio::test(start_paused = true)]
async fn a_quota_is_a_ceiling_and_a_surge_is_a_leftover() {
    let trial = Trial::under(Rules {
        heeds_quotas: true,
        ..Rules::default()
    })
    .await;
    trial.server.serve(Kind::QUOTA);
    let quota = manifest::wish(
        &Kind::QUOTA,
        "q",
        json!({"limits": {"resources": {"nodes": 3}}}),
    );
    trial.stage.api.create(&quota).await.unwrap();
    let solo = trial
        .stage
        .api
        .create(&Workload::new("solo", 1).manifest())
        .await
        .unwrap();
    sleep(MINUTE).await;
    trial.resize(&trial.accused, 3).await;
    assert_eq!(trial.checker.violations(), []);
    trial
        .accused
        .patch(&solo.path(), &json!({"spec": {"replicas": 2}}))
        .await
        .unwrap();
    trial.resize(&trial.accused, 4).await;
    trial.checker.require_rest(Duration::ZERO);
    let broken = Vec::from_iter(trial.checker.violations().iter().map(|x| x.promise));
    assert_eq!(broken, [Promise::Ceiling, Promise::NoLeftovers]);
}

#[tokio::test(start_paused = true)]
async fn a_ready_node_may_not_go_below_a_schedules_minimum() {
    for (from, age, broken) in [
        ("00:00", MINUTE, &[Promise::Bounds][..]),
        ("23:58", MINUTE, &[]),
        // No autoscaler can know of a policy that was made after its last look.
        ("00:00", Duration::ZERO, &[]),
    ] {
        let trial = Trial::open().await;
        let schedule = json!({"from": from, "minReplicas": 2});
        trial.server.serve(Kind::SCALING_POLICY);
        let spec = json!({"schedules": [schedule]});
        trial
            .create(manifest::wish(&Kind::SCALING_POLICY, "office", spec))
            .await;
        sleep(age).await;
        trial.remove_first_machine().await;
        assert_eq!(trial.broken(), broken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_buffer_is_owed_room_unless_its_namespace_is_the_greedy_one() {
    for (greedy, replicas, broken) in [
        ("other", 0, &[Promise::TenantsApart][..]),
        ("other", 1, &[]),
        ("default", 0, &[]),
    ] {
        let rules = Rules {
            shapes: [("a".into(), plimsoll_sim::Shape::default())].into(),
            ..Rules::default()
        };
        let trial = Trial::of(
            Flavor::MachineApi,
            Group::new("a", replicas).bounds(0, 4),
            rules,
        )
        .await;
        trial.server.serve(Kind::BUFFER);
        trial
            .create(Workload::new("spare", 0).cpu("1").template())
            .await;
        let spec = json!({"podTemplateRef": {"name": "spare"}, "replicas": 1});
        trial
            .create(manifest::wish(&Kind::BUFFER, "spare", spec))
            .await;
        trial.checker.note_greedy(greedy);
        trial.checker.require_buffers_served(&["a"]);
        assert_eq!(trial.broken(), broken);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_was_just_bound_excuses_only_the_room_that_it_took() {
    for (wanted, broken) in [(2, &[][..]), (3, &[Promise::Reasons])] {
        let trial = Trial::open().await;
        trial.server.serve(Kind::REQUEST);
        trial
            .create(Workload::new("whole", 0).cpu("1500m").template())
            .await;
        let request = trial
            .create(manifest::request("gang", false, &[("whole", wanted)]))
            .await;
        sleep(MINUTE).await;
        trial
            .create(Workload::new("late", 1).cpu("1500m").manifest())
            .await;
        sleep(Duration::from_secs(5)).await;
        let provisioned =
            json!({"status": {"conditions": [{"type": "Provisioned", "status": "True"}]}});
        trial
            .accused
            .patch(&(request.path() + "/status"), &provisioned)
            .await
            .unwrap();
        assert_eq!(trial.broken(), broken);
    }
}
