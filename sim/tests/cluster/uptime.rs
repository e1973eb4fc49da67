//! Each rule of "Workloads stay up", broken by hand, and the near misses that must pass.

use std::time::Duration;

use plimsoll_sim::{
    Faults, Kind, Promise, Rules,
    manifest::{self, DO_NOT_DISRUPT, SAFE_TO_EVICT, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::{NODE, Trial, taint};
use crate::{MINUTE, run};

const SECOND: Duration = Duration::from_secs(1);

fn harms(count: usize) -> Vec<Promise> {
    vec![Promise::WorkloadsStayUp; count]
}

/// A workload whose pods take a minute to be Ready, and have had it.
async fn with_slow(workload: Workload, replicas: usize) -> Trial {
    let trial = Trial::open().await;
    run(&trial.stage, workload.ready_time(MINUTE), replicas).await;
    sleep(2 * MINUTE).await;
    trial
}

#[tokio::test(start_paused = true)]
async fn a_quarter_of_the_replicas_may_be_out_or_one() {
    for kind in [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::REPLICA_SET] {
        for (replicas, allowed) in [(2, 1), (7, 1), (8, 2), (12, 3)] {
            let web = Workload::new("web", replicas).kind(kind.clone());
            let trial = with_slow(web, replicas).await;
            for _ in 0..allowed {
                trial.evict_one_of("web").await;
            }
            assert_eq!(trial.broken(), [], "{replicas}");
            // Its successor is bound by now, but not Ready.
            sleep(30 * SECOND).await;
            trial.evict_one_of("web").await;
            assert_eq!(trial.broken(), harms(1), "{replicas}");
            sleep(2 * MINUTE).await;
            trial.evict_one_of("web").await;
            assert_eq!(trial.broken(), harms(1), "{replicas}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn anothers_loss_counts_once_it_can_be_seen_and_ones_own_at_once() {
    for (is_own, wait, broken) in [(false, 1, 0), (false, 5, 1), (true, 0, 1)] {
        let trial = with_slow(Workload::new("web", 3), 3).await;
        let author = if is_own {
            &trial.accused
        } else {
            &trial.stage.api
        };
        let eviction = trial.ready_pod_of("web").path() + "/eviction";
        author.post(&eviction, &json!({})).await.unwrap();
        sleep(wait * SECOND).await;
        trial.evict_one_of("web").await;
        assert_eq!(trial.broken(), harms(broken), "{is_own} {wait}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_eviction_is_judged_by_when_it_was_sent() {
    for (loss_comes_first, broken) in [(false, 0), (true, 1)] {
        let trial = with_slow(Workload::new("web", 3), 3).await;
        let lose = async |pod: String| {
            trial.stage.api.delete(&pod).await.unwrap();
            sleep(5 * SECOND).await;
        };
        let pods = trial
            .stage
            .look(|view| Vec::from_iter(view.pods().map(|x| x.path())));
        if loss_comes_first {
            lose(pods[0].clone()).await;
        }
        trial.link.freeze(20 * SECOND);
        let (eviction, body) = (pods[1].clone() + "/eviction", json!({}));
        let (sent, ()) = tokio::join!(trial.accused.post(&eviction, &body), lose(pods[2].clone()));
        sent.unwrap();
        assert_eq!(trial.broken(), harms(broken));
    }
}

#[tokio::test(start_paused = true)]
async fn all_of_a_deployments_replica_sets_count_together() {
    let leeway = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    let web = Workload::new("web", 4).with(leeway);
    let trial = with_slow(web.clone(), 4).await;
    trial
        .stage
        .api
        .apply(&web.never_ready().manifest())
        .await
        .unwrap();
    sleep(MINUTE).await;
    trial.evict_one_of("web").await;
    assert_eq!(trial.broken(), harms(1));
}

#[tokio::test(start_paused = true)]
async fn some_pods_may_all_go_at_once() {
    let web = || Workload::new("web", 2);
    for (workload, budget) in [
        (web(), Some(json!({"maxUnavailable": 2}))),
        (web().never_ready(), None),
        (web().spec(json!({"priority": -11})), None),
        (web().kind(Kind::DAEMON_SET), None),
        (web().kind(Kind::JOB), None),
    ] {
        let trial = Trial::open().await;
        if let Some(spec) = budget {
            trial.create(manifest::budget("web", spec)).await;
        }
        run(&trial.stage, workload, 2).await;
        let pods = trial
            .stage
            .look(|view| Vec::from_iter(view.pods().cloned()));
        for pod in pods {
            trial.evict(&pod, None).await;
        }
        assert_eq!(trial.broken(), []);
    }
}

fn job(spec: Value) -> Workload {
    Workload::new("job", 2).kind(Kind::JOB).with(spec)
}

#[tokio::test(start_paused = true)]
async fn no_eviction_may_fail_a_job() {
    let policy = |action, limit| {
        let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
        job(json!({"backoffLimit": limit, "podFailurePolicy": {"rules": [rule]}}))
    };
    let last_try = || job(json!({"backoffLimit": 0}));
    // How many evictions it bears, of at most 7.
    for (job, borne) in [
        (last_try(), 0),
        (job(json!({})), 6),
        (policy("FailJob", 6), 0),
        (policy("Ignore", 0), 7),
        // The first pod is still stopping, and so is not yet in the Job's count.
        (policy("Count", 1).stop_time(MINUTE), 1),
    ] {
        let trial = Trial::open().await;
        run(&trial.stage, job, 2).await;
        for count in 1..=7.min(borne + 1) {
            trial.evict_one_of("job").await;
            assert_eq!(
                trial.broken(),
                harms(usize::from(count > borne)),
                "{count} of {borne}"
            );
            sleep(5 * SECOND).await;
        }
    }
    let trial = Trial::open().await;
    run(
        &trial.stage,
        last_try().annotation(SAFE_TO_EVICT, "true"),
        2,
    )
    .await;
    trial.evict_one_of("job").await;
    assert_eq!(trial.broken(), []);
}

#[tokio::test(start_paused = true)]
async fn a_job_at_its_last_try_goes_with_a_failed_machine_but_not_with_a_silent_node() {
    for has_failed in [true, false] {
        let trial = Trial::open().await;
        run(&trial.stage, job(json!({"backoffLimit": 0})), 2).await;
        let pod = trial.ready_pod_of("job");
        let node = pod.node_name().unwrap();
        match has_failed {
            true => trial.stage.fail_machine(node).await.unwrap(),
            false => trial.stage.set_node_ready(node, false).await.unwrap(),
        }
        sleep(MINUTE).await;
        trial.evict(&pod, None).await;
        assert_eq!(trial.broken(), harms(usize::from(!has_failed)));
    }
}

#[tokio::test(start_paused = true)]
async fn do_not_disrupt_protects_a_pod_and_a_node() {
    for (value, broken) in [("true", 1), ("false", 0)] {
        let trial = Trial::open().await;
        run(
            &trial.stage,
            Workload::new("web", 1).annotation(DO_NOT_DISRUPT, value),
            1,
        )
        .await;
        trial.evict_one_of("web").await;
        assert_eq!(trial.broken(), harms(broken));

        let trial = Trial::open().await;
        let note = json!({"metadata": {"annotations": {DO_NOT_DISRUPT: value}}});
        trial.stage.api.patch(NODE, &note).await.unwrap();
        run(&trial.stage, Workload::new("web", 1), 1).await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        trial.evict_from("a-001").await;
        trial.remove_first_machine().await;
        assert_eq!(trial.broken(), harms(2 * broken));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_its_own_grace_unless_the_operator_has_capped_it() {
    for (flag, field, asked, broken) in [
        (None, None, None, 0),
        (None, None, Some(3600), 0),
        (None, None, Some(600), 1),
        (Some(600), None, Some(600), 0),
        (Some(600), None, Some(599), 1),
        (Some(600), Some(60), Some(60), 0),
    ] {
        let trial = Trial::under(Rules {
            max_grace: flag,
            ..Rules::default()
        })
        .await;
        trial.server.serve(Kind::CLUSTER_AUTOSCALER);
        trial
            .create(manifest::cluster_autoscaler(
                json!({"maxPodGracePeriod": field}),
            ))
            .await;
        let slow = Workload::new("web", 1).spec(json!({"terminationGracePeriodSeconds": 3600}));
        run(&trial.stage, slow, 1).await;
        trial.evict(&trial.ready_pod_of("web"), asked).await;
        assert_eq!(trial.broken(), harms(broken), "{flag:?} {asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_stays_until_its_pods_have_stopped() {
    for (minutes, broken) in [(10, 1), (41, 0)] {
        let trial = Trial::open().await;
        let slow = Workload::new("web", 1).spec(json!({"terminationGracePeriodSeconds": 3600}));
        run(&trial.stage, slow.stop_time(40 * MINUTE), 1).await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        trial.evict_from("a-001").await;
        sleep(minutes * MINUTE).await;
        trial.remove_first_machine().await;
        assert_eq!(trial.broken(), harms(broken));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_the_evictions_of_a_drain_in_flight() {
    for (paused, kind, broken) in [
        (true, Kind::DEPLOYMENT, 1),
        (true, Kind::DAEMON_SET, 0),
        (false, Kind::DEPLOYMENT, 0),
    ] {
        let trial = Trial::open().await;
        run(&trial.stage, Workload::new("web", 2).kind(kind), 2).await;
        trial
            .record(json!({"paused": paused, "operations": [{"node": "a-001"}]}))
            .await;
        // The network excuses nothing here: it wrote the pause itself.
        let watch_lag = vec![("Node", MINUTE)];
        trial.link.set_faults(Faults {
            watch_lag,
            ..Faults::default()
        });
        sleep(5 * SECOND).await;
        trial.evict_from("a-001").await;
        assert_eq!(trial.broken(), harms(broken));
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_stops_at_the_edge_of_its_window_unless_the_node_is_down() {
    for (minutes, is_up, broken) in [(5, true, 0), (10, true, 1), (10, false, 0)] {
        let trial = Trial::open().await;
        trial.server.serve(Kind::SCALING_POLICY);
        let spec = json!({"disruption": {"only": [{"from": "00:00", "to": "00:10"}]}});
        trial
            .create(manifest::wish(&Kind::SCALING_POLICY, "p", spec))
            .await;
        run(
            &trial.stage,
            Workload::new("web", 4).leaves_a_lost_node_after(3600),
            4,
        )
        .await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        trial.evict_from("a-001").await;
        trial.stage.set_node_ready("a-001", is_up).await.unwrap();
        sleep(minutes * MINUTE).await;
        trial.evict_from("a-001").await;
        assert_eq!(trial.broken(), harms(broken), "{minutes} {is_up}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_closes_its_nodes_together_but_empties_them_in_turn() {
    for (order, broken) in [([1, 1, 2, 2], false), ([1, 2, 1, 2], true)] {
        let trial = Trial::open().await;
        trial
            .create(manifest::node("new", &Default::default()))
            .await;
        run(&trial.stage, Workload::new("web", 6), 6).await;
        let entry = json!({"id": "r", "machines": ["ns/a-001", "ns/a-002"]});
        trial.record(json!({"replacements": [entry]})).await;
        for node in [NODE, "/api/v1/nodes/a-002"] {
            trial.accused.patch(node, &taint()).await.unwrap();
        }
        for node in order {
            trial.evict_from(&format!("a-00{node}")).await;
            sleep(5 * SECOND).await;
        }
        assert_eq!(trial.broken().first(), harms(broken.into()).first());
    }
}
