//! Manifests that a real API server accepts, for tests to share.

use std::time::Duration;

use serde_json::{Value, json};

pub use crate::shape::DRIVER;
use crate::{
    Flavor, Kind, Shape,
    object::{merged, text},
    resources::{self, GPU},
};

/// Where groups and Machines live.
pub const NAMESPACE: &str = "openshift-machine-api";
/// Where those of Cluster API live, if there are two APIs.
const SECOND_NAMESPACE: &str = "openshift-cluster-api";
/// On a pod: how many seconds it takes to stop, within its grace period. The default is none.
pub const STOP_SECONDS: &str = "sim.plimsoll.io/stop-seconds";
/// On a pod: after how many seconds it succeeds. The default is never.
pub const RUN_SECONDS: &str = "sim.plimsoll.io/run-seconds";
/// On a pod: how many seconds it takes to be Ready, or [`NEVER`]. By default its probes tell, or
/// its controller's `minReadySeconds`; with neither, it is Ready at once.
pub const READY_SECONDS: &str = "sim.plimsoll.io/ready-seconds";
pub const NEVER: &str = "never";
/// On a pod: what its images are built for, with commas. Elsewhere it is never Ready.
pub const IMAGE_ARCHITECTURES: &str = "sim.plimsoll.io/architectures";
pub const ARCHITECTURE: &str = "kubernetes.io/arch";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
/// The taint of a node whose kubelet does not answer.
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// On a pod or a node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On a volume, its claim or its class: it keeps no node.
pub const EXPENDABLE: &str = "plimsoll.io/expendable";
/// On a MachinePool.
pub const HONOURS_MARKS: &str = "plimsoll.io/honours-delete-marks";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// On a ReplicaSet: the replicas of its Deployment.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// The finalizer that a Job's pod has until its end is counted.
pub const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";

/// A node group: a MachineSet on Machine API, a MachineDeployment on Cluster API.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    pub replicas: usize,
    pub bounds: Option<(usize, usize)>,
    /// Its nodes are labelled `pool=NAME`.
    pub shape: Shape,
    /// Whether annotations state the node's size. The default is true for a group that starts empty.
    pub declares_capacity: bool,
    /// A bare MachineSet in place of a MachineDeployment. Of two APIs, it is Cluster API's.
    pub bare_set: bool,
    /// On Cluster API, a MachinePool with Machines.
    pub is_pool: bool,
    /// `Random`, `Newest` or `Oldest`.
    pub delete_policy: Option<&'static str>,
    patch: Value,
}

impl Group {
    pub fn new(name: &str, replicas: usize) -> Self {
        Self {
            name: name.into(),
            replicas,
            bounds: None,
            shape: Shape::default().label("pool", name),
            declares_capacity: replicas == 0,
            bare_set: false,
            is_pool: false,
            delete_policy: None,
            patch: json!({}),
        }
    }

    /// States the bounds in annotations. [`machine_autoscaler`] is the other way.
    pub fn bounds(mut self, min: usize, max: usize) -> Self {
        self.bounds = Some((min, max));
        self
    }

    pub fn shape(mut self, shape: Shape) -> Self {
        self.shape = shape.label("pool", &self.name);
        self
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Selects every Machine that is labelled so, as Cluster API's own examples select by cluster.
    pub fn wide_selector(self) -> Self {
        let selector = json!({"matchLabels": {"cluster": "lab"}});
        let mut wide = self.with(json!({"spec": {"selector": selector, "template": {"metadata": {"labels": {"cluster": "lab"}}}}}));
        wide.patch["spec"]["selector"]["matchLabels"]["group"] = Value::Null;
        wide
    }

    /// Merges anything else into the manifest.
    pub fn with(mut self, patch: Value) -> Self {
        self.patch = merged(self.patch, &patch);
        self
    }

    pub fn manifest(&self, flavor: Flavor) -> Value {
        let (flavor, namespace) = match flavor {
            Flavor::Both if self.bare_set => (Flavor::ClusterApiV1Beta2, SECOND_NAMESPACE),
            Flavor::Both => (Flavor::MachineApi, NAMESPACE),
            single => (single, NAMESPACE),
        };
        let kind = match () {
            () if self.is_pool => "MachinePool",
            () if flavor.has_deployments() && !self.bare_set => "MachineDeployment",
            () => "MachineSet",
        };
        let is_deployment = kind == "MachineDeployment";
        let labels = json!({"group": self.name});
        let mut machine = match flavor {
            Flavor::MachineApi | Flavor::Legacy => {
                json!({"providerSpec": {}, "metadata": {"labels": self.shape.labels}})
            }
            _ => json!({"clusterName": "lab", "bootstrap": {"dataSecretName": "none"},
                        "infrastructureRef": {"kind": "LabMachineTemplate", "name": self.name}}),
        };
        let mut spec = json!({"replicas": self.replicas, "selector": {"matchLabels": labels}});
        match flavor {
            Flavor::MachineApi | Flavor::Legacy | Flavor::Both => {
                machine["taints"] = json!(self.shape.taints)
            }
            Flavor::ClusterApiV1Beta1 => {
                machine["infrastructureRef"]["apiVersion"] =
                    json!("infrastructure.cluster.x-k8s.io/v1beta1");
            }
            Flavor::ClusterApiV1Beta2 => {
                machine["infrastructureRef"]["apiGroup"] = json!("infrastructure.cluster.x-k8s.io")
            }
        }
        if flavor.is_cluster_api() {
            spec["clusterName"] = json!("lab");
        }
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": machine});
        if let Some(policy) = self.delete_policy {
            spec = merged(spec, &delete_policy(flavor, is_deployment, policy));
        }
        let manifest = json!({
            "apiVersion": flavor.api_version(),
            "kind": kind,
            "metadata": {"name": self.name, "namespace": namespace, "annotations": self.annotations(flavor)},
            "spec": spec,
        });
        merged(manifest, &self.patch)
    }

    fn annotations(&self, flavor: Flavor) -> Value {
        let mut notes = self
            .bounds
            .map_or(json!({}), |(min, max)| bounds(flavor, min, max));
        if self.is_pool {
            notes["plimsoll.io/honours-delete-marks"] = "true".into();
        }
        if !self.declares_capacity {
            return notes;
        }
        let mut declare =
            |name: &str, value: String| notes[format!("{CAPACITY}/{name}")] = value.into();
        let shape = &self.shape;
        declare("cpu", resources::format(shape.amount("cpu")));
        declare("memory", resources::format(shape.amount("memory")));
        let labels = shape
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        declare("labels", labels.collect::<Vec<_>>().join(","));
        if shape.amount(GPU) > 0 {
            declare("gpu-count", resources::format(shape.amount(GPU)));
            declare("gpu-type", GPU.into());
        }
        if flavor.is_cluster_api() && !shape.taints.is_empty() {
            let spell = |t: &Value| {
                format!(
                    "{}={}:{}",
                    text(&t["key"]),
                    text(&t["value"]),
                    text(&t["effect"])
                )
            };
            declare(
                "taints",
                shape.taints.iter().map(spell).collect::<Vec<_>>().join(","),
            );
        }
        notes
    }
}

/// The part of a group's `spec` that names its victim policy.
pub(crate) fn delete_policy(flavor: Flavor, is_deployment: bool, policy: &str) -> Value {
    match flavor {
        Flavor::ClusterApiV1Beta2 => json!({"deletion": {"order": policy}}),
        _ if is_deployment => {
            json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"deletePolicy": policy}}})
        }
        _ => json!({"deletePolicy": policy}),
    }
}

/// The annotations that state a group's bounds.
pub fn bounds(flavor: Flavor, min: usize, max: usize) -> Value {
    let [min_key, max_key] = flavor.bound_keys();
    json!({min_key: min.to_string(), max_key: max.to_string()})
}

/// Replicated pods in the namespace `default`, labelled `app=NAME`. A Deployment unless told otherwise.
#[derive(Clone, Debug)]
pub struct Workload {
    name: String,
    kind: Kind,
    replicas: usize,
    resources: Value,
    template: Value,
    own_spec: Value,
}

impl Workload {
    pub fn new(name: &str, replicas: usize) -> Self {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {}});
        Self {
            name: name.into(),
            kind: Kind::DEPLOYMENT,
            replicas,
            resources: json!({}),
            template,
            own_spec: json!({}),
        }
    }

    /// A ReplicaSet, StatefulSet, DaemonSet, Job, or one bare Pod.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    pub fn cpu(self, quantity: &str) -> Self {
        self.resources(json!({"requests": {"cpu": quantity}}))
    }

    pub fn memory(self, quantity: &str) -> Self {
        self.resources(json!({"requests": {"memory": quantity}}))
    }

    pub fn gpus(self, count: u32) -> Self {
        let gpus = json!({GPU: count.to_string()});
        self.resources(json!({"requests": gpus, "limits": gpus}))
    }

    /// Keeps the pods to the nodes of one [`Group`].
    pub fn pool(self, group: &str) -> Self {
        self.spec(json!({"nodeSelector": {"pool": group}}))
    }

    /// Each pod gets a ResourceClaim of its own, from this template.
    pub fn claims(self, template: &str) -> Self {
        self.spec(
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}),
        )
    }

    pub fn stop_time(self, time: Duration) -> Self {
        self.annotation(STOP_SECONDS, &time.as_secs_f64().to_string())
    }

    pub fn ready_time(self, time: Duration) -> Self {
        self.annotation(READY_SECONDS, &time.as_secs_f64().to_string())
    }

    pub fn never_ready(self) -> Self {
        self.annotation(READY_SECONDS, NEVER)
    }

    /// The pods mount a claim, such as that of a [`local_volume`].
    pub fn mounts(self, claim: &str) -> Self {
        self.spec(
            json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}),
        )
    }

    /// On a node that does not answer, the pods are marked for deletion after this many seconds.
    pub fn leaves_a_lost_node_after(self, seconds: u64) -> Self {
        let toleration = json!({"key": UNREACHABLE, "operator": "Exists",
            "effect": "NoExecute", "tolerationSeconds": seconds});
        self.spec(json!({"tolerations": [toleration]}))
    }

    /// Merges anything else into the controller's own `spec`, such as a strategy or a `backoffLimit`.
    pub fn with(mut self, patch: Value) -> Self {
        self.own_spec = merged(self.own_spec, &patch);
        self
    }

    /// Annotates the pods.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.template = merged(
            self.template,
            &json!({"metadata": {"annotations": {key: value}}}),
        );
        self
    }

    /// Merges anything else into the pods' `spec`.
    pub fn spec(mut self, patch: Value) -> Self {
        self.template = merged(self.template, &json!({"spec": patch}));
        self
    }

    fn resources(mut self, patch: Value) -> Self {
        self.resources = merged(self.resources, &patch);
        self
    }

    /// A PodTemplate of its pods.
    pub fn template(&self) -> Value {
        let manifest = self.manifest();
        let template = object(
            &Kind::POD_TEMPLATE,
            "default",
            crate::object::text(&manifest["metadata"]["name"]),
        );
        merged(template, &json!({"template": manifest["spec"]["template"]}))
    }

    pub fn manifest(&self) -> Value {
        let container =
            json!({"name": "main", "image": "example/app", "resources": self.resources});
        let template = merged(json!({"spec": {"containers": [container]}}), &self.template);
        let selector = json!({"matchLabels": {"app": self.name}});
        let body = match &*self.kind.name {
            "Pod" => template,
            "DaemonSet" => json!({"spec": {"selector": selector, "template": template}}),
            "Job" => json!({"spec": {"parallelism": self.replicas, "completions": self.replicas,
                "template": merged(template, &json!({"spec": {"restartPolicy": "Never"}}))}}),
            _ => {
                json!({"spec": {"replicas": self.replicas, "selector": selector, "template": template}})
            }
        };
        let body = merged(body, &json!({"spec": self.own_spec}));
        merged(object(&self.kind, "default", &self.name), &body)
    }
}

/// An object with nothing but its identity.
pub fn object(kind: &Kind, namespace: &str, name: &str) -> Value {
    let mut object =
        json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}});
    if kind.is_namespaced() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// A disruption budget for a [`Workload`]. `spec` is like `{"minAvailable": 1}`.
pub fn budget(app: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"matchLabels": {"app": app}}}), &spec);
    merged(
        object(&Kind::BUDGET, "default", app),
        &json!({"spec": spec}),
    )
}

/// A volume on one node's own disk, and the claim of the same name that it is bound to.
pub fn local_volume(name: &str, node: &str) -> [Value; 2] {
    let [volume, claim] = volume(name, "kubernetes.io/hostname", node);
    let source = json!({"spec": {"csi": null, "local": {"path": "/mnt/disk"}}});
    [merged(volume, &source), claim]
}

/// A disk that any node of a zone can attach, and its claim.
pub fn zonal_volume(name: &str, zone: &str) -> [Value; 2] {
    volume(name, ZONE, zone)
}

fn volume(name: &str, key: &str, value: &str) -> [Value; 2] {
    let (size, modes) = (json!({"storage": "10Gi"}), ["ReadWriteOnce"]);
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    let volume = json!({"capacity": size, "accessModes": modes, "storageClassName": "disk",
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    let claim = json!({"resources": {"requests": size}, "accessModes": modes,
        "storageClassName": "disk", "volumeName": name});
    [
        wish(&Kind::VOLUME, name, volume),
        wish(&Kind::CLAIM, name, claim),
    ]
}

/// A HorizontalPodAutoscaler for a [`Workload`] that is a Deployment.
pub fn pod_autoscaler(app: &str, min: usize, max: usize) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": app});
    let spec = json!({"minReplicas": min, "maxReplicas": max, "scaleTargetRef": target});
    wish(&Kind::POD_AUTOSCALER, app, spec)
}

pub fn machine_autoscaler(group: &str, min: usize, max: usize) -> Value {
    let target = json!({"apiVersion": Flavor::MachineApi.api_version(), "kind": "MachineSet", "name": group});
    let spec = json!({"minReplicas": min, "maxReplicas": max, "scaleTargetRef": target});
    merged(
        object(&Kind::MACHINE_AUTOSCALER, NAMESPACE, group),
        &json!({"spec": spec}),
    )
}

/// On a pod: the name of the ProvisioningRequest whose room it takes.
pub const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";

/// The class `gpu`, of all that [`DRIVER`] offers.
pub fn device_class() -> Value {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    merged(
        object(&Kind::DEVICE_CLASS, "", "gpu"),
        &json!({"spec": {"selectors": selectors}}),
    )
}

/// A ResourceClaim or a template for some of that class's devices: of one model, or of any.
pub fn device_claim(kind: &Kind, name: &str, model: Option<&str>, count: usize) -> Value {
    let selectors = model.map(|x| json!([{"cel": {"expression": format!("device.attributes['{DRIVER}'].model == '{x}'")}}]));
    let exactly = merged(
        json!({"deviceClassName": "gpu", "count": count}),
        &json!({"selectors": selectors}),
    );
    let spec = json!({"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}});
    wish(
        kind,
        name,
        if *kind == Kind::DEVICE_TEMPLATE {
            json!({"spec": spec})
        } else {
            spec
        },
    )
}

/// The one slice of a driver's pool on a node.
pub fn slice(node: &str, driver: &str, devices: &[Value]) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": driver, "nodeName": node, "pool": pool, "devices": devices});
    merged(
        object(&Kind::SLICE, "", &format!("{node}-{driver}")),
        &json!({"spec": spec}),
    )
}

/// A ProvisioningRequest for so many pods of each template. One that may not grow only checks.
pub fn request(name: &str, may_grow: bool, sets: &[(&str, usize)]) -> Value {
    let class = if may_grow {
        "best-effort-atomic-scale-up"
    } else {
        "check-capacity"
    };
    let sets = sets
        .iter()
        .map(|(name, count)| json!({"podTemplateRef": {"name": name}, "count": count}));
    let spec = json!({"provisioningClassName": format!("{class}.autoscaling.x-k8s.io"), "podSets": Vec::from_iter(sets)});
    wish(&Kind::REQUEST, name, spec)
}

/// A ScalingPolicy beside the groups, a CapacityQuota, or an object of another kind beside the workloads.
pub fn wish(kind: &Kind, name: &str, spec: Value) -> Value {
    let namespace = if *kind == Kind::SCALING_POLICY {
        NAMESPACE
    } else {
        "default"
    };
    merged(object(kind, namespace, name), &json!({"spec": spec}))
}

pub fn cluster_autoscaler(spec: Value) -> Value {
    merged(
        object(&Kind::CLUSTER_AUTOSCALER, "", "default"),
        &json!({"spec": spec}),
    )
}

/// A Ready node that belongs to no group.
pub fn node(name: &str, shape: &Shape) -> Value {
    let defaults = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    let mut labels = merged(defaults, &json!(shape.labels));
    labels["kubernetes.io/hostname"] = name.into();
    let features = Some(&shape.features).filter(|x| !x.is_empty());
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": format!("sim:///{name}"), "taints": shape.taints},
        "status": merged(shape.size(true), &json!({"conditions": [{"type": "Ready", "status": "True"}], "declaredFeatures": features})),
    })
}

/// A tainted node of 4 CPUs and 16 GiB.
pub fn control_plane_node(name: &str) -> Value {
    let role = "node-role.kubernetes.io/master";
    node(name, &Shape::new(4, 16).label(role, "").taint(role, ""))
}
