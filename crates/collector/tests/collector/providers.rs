//! What is read from providers' own settings.

use plimsoll_proto::keys::{INSTANCE_TYPE_LABEL, OS_LABEL, REGION_LABEL, WORKER_LABEL, ZONE_LABEL};
use plimsoll_proto::v1::ImpliedNode;

use super::*;

fn machine_set(settings: &str) -> Value {
    group(MAPI, "MachineSet", "a").with(&format!(
        "spec: {{template: {{spec: {{providerSpec: {{value: {{{settings}}}}}}}}}}}"
    ))
}

fn built_from(kind: &str, name: &str, template: &str) -> Value {
    group(CAPI2, kind, name).with(&format!(
        "spec: {{template: {{spec: {{infrastructureRef: {{apiGroup: infra.example, kind: Mold, name: {template}}}}}}}}}"
    ))
}

fn implied(objects: impl IntoIterator<Item = Value>) -> ImpliedNode {
    only_group(&cluster(objects))
        .implied
        .clone()
        .unwrap_or_default()
}

/// Instance type, region, zone and GiB of disk.
fn summary(node: &ImpliedNode) -> String {
    let label = |key: &str| node.labels.get(key).map_or("-", String::as_str);
    let labels = [INSTANCE_TYPE_LABEL, REGION_LABEL, ZONE_LABEL].map(label);
    format!("{} {}", labels.join(" "), node.disk_bytes / GIB)
}

#[test]
fn machine_api_providers_tell_type_place_and_disk() {
    for (settings, expected) in [
        (
            "instanceType: c7g.large, placement: {region: r, availabilityZone: r-b}, \
             blockDevices: [{deviceName: /dev/xvdb, ebs: {volumeSize: 900}}, {ebs: {volumeSize: 60}}]",
            "c7g.large r r-b 60",
        ),
        (
            "vmSize: Standard_D2s_v5, location: West Europe, zone: '3', osDisk: {diskSizeGB: 64}",
            "Standard_D2s_v5 westeurope 3 64",
        ),
        (
            "machineType: e2-medium, region: r, zone: r-c, disks: [{sizeGb: 9}, {boot: true, sizeGb: 70}]",
            "e2-medium r r-c 70",
        ),
        (
            "flavor: big, availabilityZone: az2, rootVolume: {diskSize: 30}",
            "big - az2 30",
        ),
        ("diskGiB: 90", "- - - 90"),
        ("systemDiskSize: 40Gi", "- - - 40"),
        (
            "zone: 7, flavor: {id: x}, disks: none, diskGiB: -1",
            "- - - 0",
        ),
    ] {
        assert_eq!(summary(&implied([machine_set(settings)])), expected);
    }
}

#[test]
fn cluster_api_tells_them_in_its_template_and_failure_domain() {
    let mold = object("infra.example/v1", "Mold", &format!("{HOME}/t"))
        .with("spec: {template: {spec: {vmSize: F4, osDisk: {diskSizeGB: 50, osType: Windows}}}}");
    let deployment = built_from("MachineDeployment", "a", "t")
        .with("spec: {template: {spec: {failureDomain: fd}}}");
    let node = implied([deployment, mold]);
    assert_eq!(summary(&node), "F4 - fd 50");
    assert_eq!(
        (node.labels[OS_LABEL].as_str(), node.taints.len()),
        ("windows", 0)
    );
    for (domains, expected) in [("[x]", "- - x 0"), ("[x, z]", "- - - 0")] {
        let pool =
            group(CAPI2, "MachinePool", "a").with(&format!("spec: {{failureDomains: {domains}}}"));
        assert_eq!(summary(&implied([pool])), expected);
    }
}

#[test]
fn openshift_labels_tell_the_role_and_the_operating_system() {
    let node = implied([machine_set("").with(
        "spec: {template: {metadata: {labels: {machine.openshift.io/os-id: Windows, \
         machine.openshift.io/cluster-api-machine-role: worker}}}}",
    )]);
    assert_eq!(
        node.labels,
        map(&[(OS_LABEL, "windows"), (WORKER_LABEL, "")])
    );
    assert_eq!(
        (node.taints[0].key.as_str(), node.taints[0].value.as_str()),
        ("os", "Windows")
    );
}

#[test]
fn a_size_may_come_from_the_provider_or_from_openshifts_keys_on_cluster_api() {
    let hosted = group(CAPI1, "MachineDeployment", "a")
        .note("machine.openshift.io/vCPU", "6")
        .note("machine.openshift.io/memoryMb", "8192");
    let size = |group: Value| {
        only_group(&cluster([group]))
            .template
            .clone()
            .unwrap()
            .capacity
    };
    for group in [
        machine_set("numCPUs: 6, memoryMiB: 8192"),
        machine_set("vcpuSockets: 3, vcpusPerSocket: 2, memorySize: 8Gi"),
        hosted.clone(),
    ] {
        assert_eq!(
            size(group),
            map(&[("cpu", 6000), ("memory", 8 * GIB), ("pods", 110)])
        );
    }
    assert_eq!(
        size(hosted.note("machine.openshift.io/GPU", "2"))["nvidia.com/gpu"],
        2
    );
}

#[test]
fn a_machine_of_an_earlier_template_is_outdated() {
    let is_outdated =
        |objects: Vec<Value>| cluster(objects).machines()[&format!("{HOME}/m")].outdated;
    for (built, expected) in [("new", false), ("old", true)] {
        let set = machine_set("instanceType: new");
        let member = machine("m", &set).with(&format!(
            "spec: {{providerSpec: {{value: {{instanceType: {built}}}}}}}"
        ));
        assert_eq!(is_outdated(vec![set, member]), expected);

        let deployment = built_from("MachineDeployment", "a", "new");
        let set = built_from("MachineSet", "a-1", built).owned_by(&deployment);
        assert_eq!(
            is_outdated(vec![machine("m", &set), set, deployment]),
            expected
        );
    }
}

#[test]
fn spot_is_recognised_on_each_cloud_and_both_apis() {
    for (settings, is_spot) in [
        ("spotMarketOptions: {}", true),
        ("spotMarketOptions: {maxPrice: '0.1'}", true),
        ("marketType: Spot", true),
        ("preemptible: true", true),
        ("provisioningModel: Spot", true),
        ("spotVMOptions: {}", true),
        ("spotMarketOptions: null", false),
        ("marketType: CapacityBlock", false),
        ("preemptible: false", false),
    ] {
        let mold = object("infra.example/v1", "Mold", &format!("{HOME}/t"));
        let mold = mold.with(&format!("spec: {{template: {{spec: {{{settings}}}}}}}"));
        for objects in [
            vec![machine_set(settings)],
            vec![built_from("MachineDeployment", "a", "t"), mold],
        ] {
            assert_eq!(only_group(&cluster(objects)).spot, is_spot, "{settings}");
        }
    }
    for spec in [
        "capacityType: spot, awsLaunchTemplate: {}",
        "awsLaunchTemplate: {spotMarketOptions: {}}",
    ] {
        let mold = object("infra.example/v1", "Mold", &format!("{HOME}/t"))
            .with(&format!("spec: {{{spec}}}"));
        assert!(
            only_group(&cluster([built_from("MachinePool", "a", "t"), mold])).spot,
            "{spec}"
        );
    }
}

#[test]
fn a_malformed_price_is_a_problem_and_never_zero() {
    let priced = |price| cluster([machine_set("").note("plimsoll.io/hourly-price", price)]);
    assert_eq!(
        only_group(&priced("0.384")).hourly_price_micros,
        Some(384_000)
    );
    let cluster = priced("0,384");
    let group = only_group(&cluster);
    assert_eq!(
        (
            group.hourly_price_micros,
            group.price_is_unreadable,
            &*group.frozen
        ),
        (None, true, "")
    );
    assert!(
        problems(&cluster)[0]
            .contains("annotation plimsoll.io/hourly-price: \"0,384\" is not a price")
    );
}

#[test]
fn a_managed_pool_names_its_type_and_market_at_the_top_of_its_spec() {
    let read = |kind: &str, spec: &str| {
        let reference =
            format!("{{apiGroup: infrastructure.cluster.x-k8s.io, kind: {kind}, name: p}}");
        let pool = group(CAPI2, "MachinePool", "p").with(&format!(
            "spec: {{template: {{spec: {{infrastructureRef: {reference}}}}}}}"
        ));
        let settings = object(
            "infrastructure.cluster.x-k8s.io/v1beta1",
            kind,
            &format!("{HOME}/p"),
        );
        only_group(&cluster([
            pool,
            settings.with(&format!("spec: {{{spec}}}")),
        ]))
        .clone()
    };
    let mixed = |share| {
        format!(
            "awsLaunchTemplate: {{instanceType: x}}, mixedInstancesPolicy: {{instancesDistribution: {{onDemandPercentageAboveBaseCapacity: {share}}}}}"
        )
    };
    for (kind, spec, is_spot) in [
        (
            "AWSManagedMachinePool",
            "instanceType: x, capacityType: spot, awsLaunchTemplate: {name: t}",
            true,
        ),
        ("ROSAMachinePool", "instanceType: x", false),
        (
            "AzureManagedMachinePool",
            "sku: x, scaleSetPriority: Spot",
            true,
        ),
        ("GCPManagedMachinePool", "machineType: x, spot: true", true),
        ("AWSMachinePool", &mixed(0), true),
        ("AWSMachinePool", &mixed(20), false),
    ] {
        let group = read(kind, spec);
        let labels = &group.implied.as_ref().unwrap().labels;
        assert_eq!(
            (&*labels["node.kubernetes.io/instance-type"], group.spot),
            ("x", is_spot),
            "{spec}"
        );
    }
    let hash = |spec| read("ROSAMachinePool", spec).template_key;
    assert_ne!(hash("instanceType: x"), hash("instanceType: y"));
    assert_eq!(
        hash("instanceType: x"),
        hash("instanceType: x, providerIDList: [a]")
    );
}
