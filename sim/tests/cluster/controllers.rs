use plimsoll_sim::{
    Flavor, Kind, Outcome,
    manifest::{NAMESPACE, RUN_SECONDS, Workload},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{MINUTE, cluster, group_path, run};

#[tokio::test(start_paused = true)]
async fn a_blind_decrement_takes_the_busy_machine_and_a_marked_one_does_not() {
    for flavor in Flavor::ALL {
        let (_server, stage) = cluster(flavor, 3).await;
        run(&stage, Workload::new("web", 1).cpu("1"), 1).await;
        let resize = async |replicas: usize| {
            let scale = group_path(&stage) + "/scale";
            stage
                .api
                .patch(&scale, &json!({"spec": {"replicas": replicas}}))
                .await
                .unwrap();
            sleep(MINUTE).await;
            assert_eq!(stage.look(|view| view.nodes().count()), replicas);
        };
        let busy = stage.look(|view| view.hosts("web")).remove(0);
        resize(2).await;
        assert_eq!(stage.undrained()[0].machine, busy);

        let hosts = stage.look(|view| view.hosts("web"));
        let idle = stage
            .look(|view| view.machines("a"))
            .into_iter()
            .find(|name| *name != hosts[0])
            .unwrap();
        let mark = json!({"metadata": {"annotations": {flavor.marks()[0]: "yes"}}});
        stage
            .api
            .patch(&flavor.machine().path(NAMESPACE, &idle), &mark)
            .await
            .unwrap();
        resize(1).await;
        assert_eq!(stage.look(|view| view.machines("a")), hosts);
        assert_eq!(stage.undrained().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_without_quota_fails_and_holds_its_slot() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    stage.reshape("a", |shape| shape.outcome = Outcome::OutOfQuota);
    stage
        .api
        .patch(&group_path(&stage), &json!({"spec": {"replicas": 2}}))
        .await
        .unwrap();
    sleep(MINUTE).await;
    let phases: Vec<String> =
        stage.look(|view| view.all_machines().map(|m| m.phase().into()).collect());
    assert_eq!(phases, ["Running", "Failed"]);
}

#[tokio::test(start_paused = true)]
async fn pods_take_room_and_keep_their_constraints() {
    let (_server, stage) = cluster(Flavor::MachineApi, 2).await;
    run(
        &stage,
        Workload::new("agent", 0)
            .kind(Kind::DAEMON_SET)
            .memory("3Gi"),
        2,
    )
    .await;
    run(&stage, Workload::new("web", 9).memory("2Gi"), 4).await;
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}]}}});
    run(
        &stage,
        Workload::new("db", 3).kind(Kind::STATEFUL_SET).spec(apart),
        2,
    )
    .await;
    run(&stage, Workload::new("lost", 1).pool("b"), 0).await;
    run(
        &stage,
        Workload::new("batch", 4)
            .kind(Kind::JOB)
            .cpu("2")
            .annotation(RUN_SECONDS, "20"),
        2,
    )
    .await;
    sleep(MINUTE).await;
    assert_eq!(
        stage.look(|view| view.pods().filter(|pod| pod.is_finished()).count()),
        4
    );
    assert_eq!(stage.look(|view| view.pending_pods().count()), 7);
}
