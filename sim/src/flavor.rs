use crate::{Kind, Object};

/// The machine API that a cluster runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    MachineApi,
    ClusterApiV1Beta1,
    ClusterApiV1Beta2,
    /// `cluster.k8s.io`, from which Machine API came.
    Legacy,
    /// Machine API, and beside it MachineSets of Cluster API, as on OpenShift.
    Both,
}

impl Flavor {
    /// Those that a scenario may have.
    pub const ALL: [Self; 3] = [
        Self::MachineApi,
        Self::ClusterApiV1Beta1,
        Self::ClusterApiV1Beta2,
    ];

    /// The single APIs that this is made of.
    pub fn parts(self) -> &'static [Self] {
        match self {
            Self::MachineApi => &[Self::MachineApi],
            Self::ClusterApiV1Beta1 => &[Self::ClusterApiV1Beta1],
            Self::ClusterApiV1Beta2 => &[Self::ClusterApiV1Beta2],
            Self::Legacy => &[Self::Legacy],
            Self::Both => &[Self::MachineApi, Self::ClusterApiV1Beta2],
        }
    }

    /// The one of those that a group or a Machine belongs to.
    pub fn of(self, object: &Object) -> Self {
        match self {
            Self::Both if object["apiVersion"] == self.api_version() => Self::MachineApi,
            Self::Both => Self::ClusterApiV1Beta2,
            single => single,
        }
    }

    /// Whether the kind is one of this API's.
    pub fn has(self, kind: &Kind) -> bool {
        self.parts()
            .iter()
            .any(|part| kind.api_version == part.api_version())
    }

    pub fn is_machine(self, kind: &Kind) -> bool {
        kind.name == "Machine" && self.has(kind)
    }

    pub fn api_group(self) -> &'static str {
        self.api_version().split_once('/').unwrap_or_default().0
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::MachineApi | Self::Both => "machine.openshift.io/v1beta1",
            Self::ClusterApiV1Beta1 => "cluster.x-k8s.io/v1beta1",
            Self::ClusterApiV1Beta2 => "cluster.x-k8s.io/v1beta2",
            Self::Legacy => "cluster.k8s.io/v1alpha1",
        }
    }

    pub fn is_cluster_api(self) -> bool {
        matches!(self, Self::ClusterApiV1Beta1 | Self::ClusterApiV1Beta2)
    }

    pub fn has_deployments(self) -> bool {
        self.is_cluster_api() || self == Self::Legacy
    }

    /// The value of `--cloud-provider` for this API.
    pub fn provider(self) -> &'static str {
        if self.has_deployments() {
            "clusterapi"
        } else {
            "openshift"
        }
    }

    pub fn machine(self) -> Kind {
        Kind::of(self.api_version(), "Machine")
    }

    pub fn machine_set(self) -> Kind {
        Kind::of(self.api_version(), "MachineSet")
    }

    /// Machine API lacks this kind.
    pub fn machine_deployment(self) -> Kind {
        Kind::of(self.api_version(), "MachineDeployment")
    }

    /// Only Cluster API has this kind, and may not serve it.
    pub fn machine_pool(self) -> Kind {
        Kind::of(self.api_version(), "MachinePool")
    }

    /// The kinds that this API always serves.
    pub fn kinds(self) -> Vec<Kind> {
        let parts = self.parts().iter();
        let mut kinds = Vec::from_iter(parts.flat_map(|x| [x.machine(), x.machine_set()]));
        kinds.extend(self.has_deployments().then(|| self.machine_deployment()));
        kinds
    }

    /// The annotations that ask for a Machine to be deleted first.
    pub fn marks(self) -> &'static [&'static str] {
        match self {
            Self::ClusterApiV1Beta1 | Self::ClusterApiV1Beta2 => {
                &["cluster.x-k8s.io/delete-machine"]
            }
            Self::MachineApi | Self::Both => &[
                "machine.openshift.io/delete-machine",
                "machine.openshift.io/cluster-api-delete-machine",
            ],
            Self::Legacy => &[
                "cluster.k8s.io/delete-machine",
                "sigs.k8s.io/cluster-api-delete-machine",
            ],
        }
    }

    pub fn is_marked(self, machine: &Object) -> bool {
        let api = self.of(machine);
        let mut values = api.marks().iter().filter_map(|key| machine.annotation(key));
        values.any(|value| api.is_cluster_api() || !value.is_empty())
    }

    /// Whether the Machine holds one of its set's replicas.
    pub fn counts(self, machine: &Object) -> bool {
        !machine.is_deleting() || self.of(machine).is_cluster_api()
    }

    /// The annotations that hold a group's minimum and maximum size.
    pub fn bound_keys(self) -> [String; 2] {
        ["min", "max"].map(|end| {
            format!(
                "{}/cluster-api-autoscaler-node-group-{end}-size",
                self.api_group()
            )
        })
    }
}
