//! What newer versions of Kubernetes, and other schedulers, add.

use plimsoll_proto::v1::{PodState, Scoring};

use super::*;

#[test]
fn a_scheduling_field_that_is_not_known_is_named_and_not_guessed_at() {
    let near = |more: &str| {
        format!(
            "affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: z, {more}}}]}}}}"
        )
    };
    for (spec, expected) in [
        (
            "schedulingGroup: {podGroupName: g}".into(),
            "the field spec.schedulingGroup",
        ),
        (
            "workloadRef: {name: g}".into(),
            "the field spec.workloadRef",
        ),
        (
            "affinity: {rackAffinity: {}, rowAffinity: {}}".into(),
            "the field rackAffinity in spec.affinity",
        ),
        (near("maxHops: 2"), "the field maxHops in spec.affinity"),
        (near("maxHops: null"), ""),
        (
            "topologySpreadConstraints: [{maxDomains: 2}]".into(),
            "the field maxDomains in spec.topologySpreadConstraints",
        ),
        (
            "topologySpreadConstraints: [{maxDomains: 2, whenUnsatisfiable: ScheduleAnyway}]"
                .into(),
            "",
        ),
        ("dnsFlavour: mint".into(), ""),
    ] {
        assert_eq!(
            shape(&cluster([pod("p", &spec)]), "p").unmodelled,
            expected,
            "{spec}"
        );
    }
}

#[test]
fn a_pod_needs_the_features_that_its_spec_uses() {
    let new = node("new").with("status: {declaredFeatures: [RestartAllContainersOnContainerExits, UserNamespacesHostNetworkSupport]}");
    for (spec, runs_anywhere) in [
        (
            "initContainers: [{restartPolicyRules: [{action: RestartAllContainers}]}]",
            false,
        ),
        (
            "containers: [{restartPolicyRules: [{action: Restart}]}]",
            true,
        ),
        ("hostNetwork: true, hostUsers: false", false),
        ("hostUsers: false", true),
    ] {
        let cluster = cluster([pod("p", spec), node("old"), new.clone()]);
        let runs_on = |name: &str| {
            shape(&cluster, "p")
                .feature_missing_on(&cluster.nodes()[name])
                .is_none()
        };
        assert_eq!(
            (runs_on("old"), runs_on("new")),
            (runs_anywhere, true),
            "{spec}"
        );
    }
}

#[test]
fn the_version_and_the_profile_choose_the_scores_and_a_newer_version_gets_a_note() {
    for (version, profile, scoring, notes) in [
        ("v1.35.9", "LowNodeUtilization", Scoring::Unspecified, 0),
        ("v1.37.0+abc", "", Scoring::BalanceChange, 0),
        ("v1.38.0-eks-1", "HighNodeUtilization", Scoring::Fullest, 1),
        ("nonsense", "NoScoring", Scoring::None, 0),
    ] {
        let cluster = cluster([
            node("n").with(&format!(
                "status: {{nodeInfo: {{kubeletVersion: {version}}}}}"
            )),
            object("config.openshift.io/v1", "Scheduler", "cluster")
                .with(&format!("spec: {{profile: '{profile}'}}")),
        ]);
        assert_eq!(
            (cluster.policy().scoring(), problems(&cluster).len()),
            (scoring, notes),
            "{version}"
        );
    }
}

#[test]
fn every_member_of_a_gang_that_volcano_holds_back_needs_room() {
    for (reason, state) in [
        ("Schedulable", PodState::Unschedulable),
        ("Undetermined", PodState::Unschedulable),
        ("SchedulerError", PodState::Queued),
    ] {
        let waiting = pod("p", "").with(&format!(
            "status: {{conditions: [{{type: PodScheduled, status: 'False', reason: {reason}}}]}}"
        ));
        assert_eq!(cluster([waiting]).pod("d/p").unwrap().state(), state);
    }
}
