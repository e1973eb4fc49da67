use crate::{Kind, Object};

/// The machine API that a cluster runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    MachineApi,
    ClusterApiV1Beta1,
    ClusterApiV1Beta2,
}

impl Flavor {
    pub const ALL: [Self; 3] = [
        Self::MachineApi,
        Self::ClusterApiV1Beta1,
        Self::ClusterApiV1Beta2,
    ];

    pub fn api_group(self) -> &'static str {
        if self.is_cluster_api() {
            "cluster.x-k8s.io"
        } else {
            "machine.openshift.io"
        }
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::MachineApi => "machine.openshift.io/v1beta1",
            Self::ClusterApiV1Beta1 => "cluster.x-k8s.io/v1beta1",
            Self::ClusterApiV1Beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }

    pub fn is_cluster_api(self) -> bool {
        self != Self::MachineApi
    }

    /// The value of `--cloud-provider` for this API.
    pub fn provider(self) -> &'static str {
        if self.is_cluster_api() {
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

    /// Only Cluster API serves this kind.
    pub fn machine_deployment(self) -> Kind {
        Kind::of(self.api_version(), "MachineDeployment")
    }

    /// The kinds that this API serves.
    pub fn kinds(self) -> Vec<Kind> {
        let mut kinds = vec![self.machine(), self.machine_set()];
        kinds.extend(self.is_cluster_api().then(|| self.machine_deployment()));
        kinds
    }

    /// The annotations that ask for a Machine to be deleted first.
    pub fn marks(self) -> &'static [&'static str] {
        if self.is_cluster_api() {
            &["cluster.x-k8s.io/delete-machine"]
        } else {
            &[
                "machine.openshift.io/delete-machine",
                "machine.openshift.io/cluster-api-delete-machine",
            ]
        }
    }

    pub fn is_marked(self, machine: &Object) -> bool {
        let mut values = self
            .marks()
            .iter()
            .filter_map(|key| machine.annotation(key));
        values.any(|value| self.is_cluster_api() || !value.is_empty())
    }

    /// Whether the Machine holds one of its set's replicas.
    pub fn counts(self, machine: &Object) -> bool {
        self.is_cluster_api() || !machine.is_deleting()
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
