use plimsoll_collector::CloudProvider;
use plimsoll_proto::v1::Bounds;

use super::*;

const MIN: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size";

fn bounds(min: i32, max: i32) -> Option<Bounds> {
    Some(Bounds { min, max })
}

fn autoscaler(name: &str, min: i32, max: i32) -> Value {
    object("autoscaling.openshift.io/v1beta1", "MachineAutoscaler", &format!("{HOME}/{name}")).with(&format!(
        "spec: {{minReplicas: {min}, maxReplicas: {max}, scaleTargetRef: {{apiVersion: {MAPI}, kind: MachineSet, name: a}}}}"
    ))
}

#[test]
fn each_api_reaches_the_snapshot_as_data() {
    for (api, marks, counts_deleting, rivals) in [
        (MAPI, 2, false, (true, false)),
        (LEGACY, 2, false, (true, false)),
        (CAPI1, 1, true, (true, true)),
        (CAPI2, 1, true, (false, false)),
    ] {
        let cluster = cluster([group(api, "MachineSet", "a")]);
        let group = only_group(&cluster);
        assert_eq!(group.id, format!("MachineSet/{HOME}/a"));
        assert_eq!(
            (group.replicas, group.bounds, group.frozen.as_str()),
            (2, bounds(1, 5), "")
        );
        assert_eq!(
            (
                group.machine_selector.as_str(),
                &group.machine_owner_uids[..]
            ),
            ("group=a", &["MachineSet-a".to_owned()][..])
        );
        let row = group.api.as_ref().unwrap();
        assert_eq!(
            format!("{}/{} {}", row.group, row.version, row.resource),
            format!("{api} machinesets")
        );
        assert_eq!(
            row.delete_mark_keys[0],
            format!("{}/delete-machine", api_group(api))
        );
        assert_eq!(
            (row.delete_mark_keys.len(), row.counts_deleting_machines),
            (marks, counts_deleting)
        );
        assert_eq!((row.broken_rivals_mark, row.booting_rivals_mark), rivals);
    }
}

#[test]
fn the_cluster_api_group_can_be_renamed() {
    let settings = Settings {
        cluster_api_group: Some("capi.example".into()),
        ..Settings::default()
    };
    let cluster = cluster_with(
        [group("capi.example/v1beta1", "MachineDeployment", "a")],
        &settings,
    );
    assert_eq!(only_group(&cluster).bounds, bounds(1, 5));
}

#[test]
fn bad_bounds_freeze_their_group_and_no_other() {
    for (min, why) in [
        ("9", "above the maximum"),
        ("-1", "not a whole number"),
        ("1.5", "not a whole number"),
        ("", "not a whole number"),
    ] {
        let cluster = cluster([
            group(MAPI, "MachineSet", "a").note(MIN, min),
            group(MAPI, "MachineSet", "b"),
        ]);
        let [bad, good] = cluster.groups().values().collect::<Vec<_>>()[..] else {
            panic!()
        };
        assert!(
            bad.bounds.is_none() && bad.frozen.contains(why) && bad.replicas == 2,
            "{bad:?}"
        );
        assert_eq!((good.bounds, good.frozen.as_str()), (bounds(1, 5), ""));
        assert!(
            matches!(&problems(&cluster)[..], [only] if only.contains(MIN) && only.contains(why))
        );
    }
}

#[test]
fn a_group_without_bounds_or_that_cannot_be_read_still_counts() {
    let plain = cluster([object(MAPI, "MachineSet", "a")]);
    assert_eq!(
        (only_group(&plain).replicas, only_group(&plain).bounds),
        (1, None)
    );
    assert!(plain.problems().is_empty());
    let broken = cluster([group(MAPI, "MachineSet", "a")
        .with("spec: {template: {spec: {taints: [{key: k, effect: Never}]}}}")]);
    assert_eq!(only_group(&broken).replicas, 2);
    assert!(
        only_group(&broken)
            .frozen
            .contains("spec.template.spec.taints[0].effect")
    );
}

#[test]
fn decisive_annotations_are_listed_as_seen() {
    let seen = |objects: Vec<Value>| -> Vec<Option<String>> {
        only_group(&cluster(objects))
            .decisive_annotations
            .iter()
            .map(|x| x.value.clone())
            .collect()
    };
    assert_eq!(
        seen(vec![group(CAPI2, "MachineSet", "a")]),
        [None, Some("1".into()), Some("5".into())]
    );
    assert_eq!(
        seen(vec![group(MAPI, "MachineSet", "a"), autoscaler("x", 0, 9)]),
        []
    );
}

#[test]
fn a_machine_autoscaler_outweighs_annotations() {
    let set = group(MAPI, "MachineSet", "a").note(MIN, "nonsense");
    let valid = cluster([set.clone(), autoscaler("x", 0, 9)]);
    assert_eq!(
        (only_group(&valid).bounds, problems(&valid)),
        (bounds(0, 9), vec![])
    );

    let invalid = cluster([group(MAPI, "MachineSet", "a"), autoscaler("x", 8, 2)]);
    assert!(only_group(&invalid).bounds.is_none() && !only_group(&invalid).frozen.is_empty());
    assert_eq!(
        problems(&invalid),
        [format!(
            "MachineAutoscaler/{HOME}/x: spec.minReplicas: the minimum of 8 is above the maximum of 2"
        )]
    );

    let claimed = set.note(
        "autoscaling.openshift.io/machineautoscaler",
        &format!("{HOME}/y"),
    );
    let rivals = cluster([claimed, autoscaler("x", 0, 9), autoscaler("y", 2, 3)]);
    assert_eq!(only_group(&rivals).bounds, bounds(2, 3));
    assert!(problems(&rivals)[0].contains("already has MachineAutoscaler"));
    assert!(
        problems(&cluster([
            group(MAPI, "MachineSet", "b"),
            autoscaler("x", 0, 9)
        ]))[0]
            .contains("does not exist")
    );
}

#[test]
fn every_kind_of_pause_freezes_and_a_paused_rollout_does_not() {
    let deployment = group(CAPI2, "MachineDeployment", "a");
    let set = group(CAPI2, "MachineSet", "a-1").owned_by(&deployment);
    let owner = object(CAPI2, "Cluster", &format!("{HOME}/lab"));
    let paused = |object: &Value| object.clone().note("cluster.x-k8s.io/paused", "");
    let frozen = |objects: Vec<Value>| only_group(&cluster(objects)).frozen.clone();
    assert_eq!(
        frozen(vec![
            deployment.clone().with("spec: {paused: true}"),
            owner.clone(),
            set.clone()
        ]),
        ""
    );
    assert_eq!(
        frozen(vec![paused(&deployment)]),
        "it is annotated cluster.x-k8s.io/paused"
    );
    assert_eq!(
        frozen(vec![deployment.clone(), paused(&set)]),
        "its MachineSet a-1 is paused"
    );
    assert_eq!(
        frozen(vec![deployment.clone(), paused(&owner)]),
        "its Cluster lab is paused"
    );
    assert_eq!(
        frozen(vec![deployment, owner.with("spec: {paused: true}")]),
        "its Cluster lab is paused"
    );
}

#[test]
fn a_rollout_stops_shrinking_only() {
    let deployment = group(CAPI1, "MachineDeployment", "a");
    let set = |name, revision: &str, sizes: (i32, i32)| {
        let set = group(CAPI1, "MachineSet", name).owned_by(&deployment);
        set.with(&format!(
            "spec: {{replicas: {}}}, status: {{replicas: {}}}",
            sizes.0, sizes.1
        ))
        .note("machinedeployment.clusters.x-k8s.io/revision", revision)
    };
    for (old, new, is_rolling) in [
        (set("old", "9", (0, 0)), set("new", "10", (2, 2)), false),
        (set("old", "", (0, 0)), set("new", "", (2, 2)), false),
        (set("old", "9", (0, 1)), set("new", "10", (2, 2)), true),
        (set("old", "9", (2, 2)), set("new", "10", (0, 0)), true),
        (set("old", "", (1, 1)), set("new", "", (1, 1)), true),
    ] {
        let cluster = cluster([deployment.clone(), machine("m", &old), old, new]);
        let group = only_group(&cluster);
        assert_eq!(
            (!group.cannot_shrink.is_empty(), group.frozen.as_str()),
            (is_rolling, "")
        );
        assert_eq!(
            group.machine_owner_uids,
            ["MachineSet-new", "MachineSet-old"]
        );
        assert_eq!(cluster.members(&group.id).count(), 1);
    }
}

#[test]
fn a_pool_shrinks_only_if_it_has_machines() {
    let pool = group(CAPI2, "MachinePool", "p")
        .note("plimsoll.io/honours-delete-marks", "true")
        .with("spec: {providerIDList: ['aws:///a/i-1', 'aws:///a/i-2']}");
    let host = node("n").with("spec: {providerID: 'aws:///a/i-1'}");
    let bare = cluster([pool.clone(), host.clone()]);
    assert!(only_group(&bare).cannot_shrink.contains("cannot be chosen"));
    assert_eq!(
        (bare.machines().len(), &bare.machine_of("n").unwrap().group),
        (1, &only_group(&bare).id)
    );

    let member = object(CAPI2, "Machine", &format!("{HOME}/m"))
        .with("metadata: {labels: {cluster.x-k8s.io/pool-name: p}}, spec: {providerID: i-1}");
    let full = cluster([pool.clone(), host, member]);
    let group = only_group(&full);
    assert_eq!(
        (
            group.cannot_shrink.as_str(),
            group.machine_selector.as_str()
        ),
        ("", "cluster.x-k8s.io/pool-name=p")
    );
    assert!(group.machine_owner_uids.is_empty());
    assert_eq!(
        full.members(&group.id)
            .map(|x| x.uid.as_str())
            .collect::<Vec<_>>(),
        ["Machine-m"]
    );
    assert!(
        !only_group(&cluster([
            pool.note("cluster.x-k8s.io/replicas-managed-by", "x")
        ]))
        .frozen
        .is_empty()
    );
}

#[test]
fn of_two_mirrored_sets_the_authoritative_one_counts() {
    for (spec, status, namespace, is_frozen) in [
        ("MachineAPI", "MachineAPI", HOME, false),
        ("ClusterAPI", "Migrating", HOME, true),
        ("MachineAPI", "ClusterAPI", HOME, true),
        ("ClusterAPI", "ClusterAPI", "openshift-cluster-api", false),
    ] {
        let set = group(MAPI, "MachineSet", "a").with(&format!(
            "spec: {{authoritativeAPI: {spec}}}, status: {{authoritativeAPI: {status}}}"
        ));
        let mirror =
            group(CAPI2, "MachineSet", "a").with("metadata: {namespace: openshift-cluster-api}");
        let hosted =
            group(CAPI2, "MachineSet", "guest").with("metadata: {namespace: clusters-guest}");
        let cluster = cluster([
            machine("m", &set),
            machine("m", &mirror),
            machine("g", &hosted),
            set,
            mirror,
            hosted,
            autoscaler("x", 0, 9),
        ]);
        let group = only_group(&cluster);
        assert_eq!(
            (
                group.namespace.as_str(),
                !group.frozen.is_empty(),
                group.bounds
            ),
            (namespace, is_frozen, bounds(0, 9))
        );
        assert_eq!(
            cluster.machines().keys().collect::<Vec<_>>(),
            [&format!("{namespace}/m")]
        );
    }
}

#[test]
fn other_clusters_are_left_out_and_unselected_groups_only_count() {
    let ours = group(CAPI2, "MachineSet", "a").with("metadata: {labels: {scale: 'yes'}}");
    let fixed = group(CAPI2, "MachineSet", "b");
    let theirs = group(CAPI2, "MachineSet", "c").with("spec: {clusterName: other}");
    let control_plane =
        object(CAPI2, "Machine", &format!("{HOME}/cp")).with("spec: {clusterName: other}");
    let hub = group(MAPI, "MachineSet", "hub");
    let objects = vec![
        machine("a1", &ours),
        machine("c1", &theirs),
        ours,
        fixed,
        theirs,
        control_plane,
        hub,
    ];
    let seen = |flag: &str, more: Vec<Value>| {
        let settings = Settings {
            cloud_provider: CloudProvider::ClusterApi,
            auto_discovery: vec![flag.parse().unwrap()],
            ..Settings::default()
        };
        let cluster = cluster_with([objects.clone(), more].concat(), &settings);
        let groups = cluster
            .groups()
            .values()
            .map(|x| format!("{}{}", x.name, if x.bounds.is_some() { "+" } else { "" }));
        format!(
            "{} / {}",
            groups.collect::<Vec<_>>().join(" "),
            cluster.machines().len()
        )
    };
    assert_eq!(seen("clusterapi:", vec![]), "a+ b+ c+ / 3");
    assert_eq!(seen("clusterapi:clusterName=lab", vec![]), "a+ b+ / 1");
    assert_eq!(seen("clusterapi:scale=yes", vec![]), "a+ b / 1");
    assert_eq!(seen("clusterapi:namespace=elsewhere", vec![]), " / 0");
    assert_eq!(
        seen(
            "clusterapi:",
            vec![node("n").note("cluster.x-k8s.io/cluster-name", "lab")]
        ),
        "a+ b+ / 1"
    );
    for wrong in [
        "asg:tag=x",
        "clusterapi:x",
        "clusterapi:a=1,a=2",
        "clusterapi:namespace=../x",
    ] {
        assert!(
            wrong.parse::<plimsoll_collector::AutoDiscovery>().is_err(),
            "{wrong}"
        );
    }
}

#[test]
fn an_option_that_cannot_be_read_is_reported_and_ignored() {
    let option = |name| format!("machine.openshift.io/autoscaling-options-{name}");
    let cluster = cluster([group(MAPI, "MachineSet", "a")
        .note(&option("scaledownunneededtime"), "1H30M")
        .note(&option("scaledownutilizationthreshold"), "NaN")]);
    let (group, options) = (only_group(&cluster), only_group(&cluster).options.unwrap());
    assert_eq!(
        (options.unneeded_time_ms, options.utilization_threshold),
        (Some(5_400_000), None)
    );
    assert!(
        group.frozen.is_empty() && problems(&cluster)[0].contains("scaledownutilizationthreshold")
    );
}

#[test]
fn a_saved_group_that_would_not_be_read_is_reported() {
    let misplaced = cluster([group(MAPI, "MachineSet", "a").with("metadata: {namespace: x}")]);
    assert_eq!(
        problems(&misplaced),
        [format!(
            "MachineSet/x/a: metadata.namespace: is not {HOME}, so it is ignored"
        )]
    );
    assert!(
        problems(&cluster([group(
            "cluster.x-k8s.io/v1alpha3",
            "MachineSet",
            "a"
        )]))[0]
            .contains("v1alpha3")
    );
}

#[test]
fn auto_discovery_that_selects_no_group_is_reported() {
    let asked = |flags: &[&str], api| {
        let settings = Settings {
            auto_discovery: flags.iter().map(|flag| flag.parse().unwrap()).collect(),
            ..Settings::default()
        };
        problems(&cluster_with([group(api, "MachineSet", "a")], &settings))
    };
    let (right, wrong) = ("clusterapi:clusterName=lab", "clusterapi:namespace=x,a=b");
    assert_eq!(asked(&[right], CAPI2), [""; 0]);
    assert_eq!(asked(&[wrong], MAPI), [""; 0]);
    let told = [format!(
        "--node-group-auto-discovery: no group matches {wrong}"
    )];
    assert_eq!(asked(&[wrong], CAPI2), told);
    assert_eq!(asked(&[right, wrong], CAPI2), told);
}
