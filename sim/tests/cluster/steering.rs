//! Soft taints and deletion costs that must not be there.

use plimsoll_sim::manifest::{DELETION_COST, Workload};
use plimsoll_sim::{Promise, Rules};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::{NODE, Trial};
use crate::{MINUTE, run};

fn cost(value: Value) -> Value {
    json!({"metadata": {"annotations": {DELETION_COST: value}}})
}

/// Two nodes of 2 CPUs, each with one pod.
async fn steering(cpu: &str, may_set_deletion_costs: bool) -> Trial {
    let rules = Rules {
        may_set_deletion_costs,
        ..Rules::default()
    };
    let trial = Trial::under(rules).await;
    run(&trial.stage, Workload::new("web", 2).cpu(cpu), 2).await;
    trial
}

#[tokio::test(start_paused = true)]
async fn at_rest_a_soft_taint_or_a_cost_stays_only_on_a_spare_node() {
    let taint = json!({"spec": {"taints": [{"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"}]}});
    for (cpu, broken) in [("500m", vec![]), ("1500m", vec![Promise::NoLeftovers])] {
        for is_taint in [true, false] {
            let trial = steering(cpu, true).await;
            let (path, patch) = match is_taint {
                true => (NODE.into(), taint.clone()),
                false => (trial.ready_pod_of("web").path(), cost(json!("-18760815"))),
            };
            trial.accused.patch(&path, &patch).await.unwrap();
            sleep(2 * MINUTE).await;
            trial.checker.require_rest(MINUTE);
            assert_eq!(trial.broken(), broken, "{cpu} {patch}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_edit_of_a_pod_is_caught() {
    let ours = cost(json!("-18760815"));
    for (may, before, edit) in [
        (false, Value::Null, ours.clone()),
        (true, json!("5"), ours),
        (true, json!("5"), cost(Value::Null)),
        (true, Value::Null, cost(json!("-1"))),
        (
            true,
            Value::Null,
            json!({"metadata": {"labels": {"a": "b"}}}),
        ),
    ] {
        let trial = steering("1", may).await;
        let pod = trial.ready_pod_of("web").path();
        trial.stage.api.patch(&pod, &cost(before)).await.unwrap();
        trial.accused.patch(&pod, &edit).await.unwrap();
        assert_eq!(trial.broken(), [Promise::NoLeftovers], "{edit}");
    }
}
