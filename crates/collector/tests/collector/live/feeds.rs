//! The feeds that run are those that the served APIs call for now.

use super::*;

const BOUNDS: &str = "autoscaling.openshift.io/v1beta1";

fn without_the_right_to_read_bounds() -> Rig {
    let rig = Rig::new(vec![Kind::new(BOUNDS, "MachineAutoscaler")], []);
    *rig.denied.lock().unwrap() = vec![("v1beta1/machineautoscalers", 403)];
    rig
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_becomes_required_is_waited_for() {
    let rig = without_the_right_to_read_bounds();
    let mut reader = rig.reader().await;
    reader.read_for(5 * SECOND).await;
    assert!(rig.collector.is_synced() && reader.stale.is_empty());

    let set = group(LEGACY, "MachineSet", "a");
    rig.server.load(machine("m", &set));
    rig.server.load(set);
    reader.read_for(100 * SECOND).await;
    let missing = "missing the right to list and watch machineautoscalers";
    assert!(reader.stale.starts_with(missing), "{:?}", reader.stale);

    rig.denied.lock().unwrap().clear();
    reader.read_for(4 * SECOND).await;
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_is_no_longer_wanted_leaves_no_object_and_no_problem() {
    let rig = without_the_right_to_read_bounds();
    let hosted = group(CAPI2, "MachineDeployment", "hosted");
    let owned = group(CAPI2, "MachineSet", "hosted-1").owned_by(&hosted);
    for object in [machine("h", &owned), owned, hosted.clone()] {
        rig.server.load(object);
    }
    let mut reader = rig.reader().await;
    reader.read_for(5 * SECOND).await;
    assert_eq!(only_group(&reader.cluster).name, "hosted");
    assert!(problems(&reader.cluster)[0].starts_with("MachineAutoscaler: missing the right"));

    // Beside Machine API, only Cluster API's mirrors are read, and only one namespace's bounds.
    let set = group(MAPI, "MachineSet", "a");
    rig.server.load(machine("m", &set));
    rig.server.load(set);
    reader.read_for(11 * SECOND).await;
    rig.assert_current(&reader).await;
    rig.server.load(hosted.with("spec: {replicas: 3}"));
    reader.read_for(SECOND).await;
    assert_eq!(only_group(&reader.cluster).name, "a");
}

#[tokio::test(start_paused = true)]
async fn groups_without_machines_outlast_a_brief_denial_of_their_api() {
    let empty = group(MAPI, "MachineSet", "a").with("spec: {replicas: 0}");
    let rig = Rig::new(Flavor::MachineApi.kinds(), [empty]);
    let mut reader = rig.reader().await;
    for (seconds, groups) in [(20, 1), (40, 0)] {
        reader.read_for(5 * SECOND).await;
        *rig.denied.lock().unwrap() = vec![("openshift.io", 404)];
        rig.link.cut_watches(false);
        reader.read_for(seconds * SECOND).await;
        assert_eq!(reader.cluster.groups().len(), groups);
        assert_eq!(reader.stale.is_empty(), groups == 0);
        rig.denied.lock().unwrap().clear();
        reader.read_for(11 * SECOND).await;
        rig.assert_current(&reader).await;
    }
}
