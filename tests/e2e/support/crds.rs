use std::{env, fs, path::PathBuf};

use plimsoll_sim::Flavor;
use serde_json::Value;

/// Names a folder whose subfolders `openshift`, `cluster-api` and `autoscaling` hold the published CRDs.
const UPSTREAM: &str = "PLIMSOLL_TEST_CRDS";

/// The custom resources of one machine API.
#[derive(Clone, Copy, Debug)]
pub enum Crds {
    Of(Flavor),
    /// `cluster.k8s.io/v1alpha1`, with `autoscaling.openshift.io/v1alpha1`.
    Legacy,
    /// CapacityBuffers and CapacityQuotas.
    Upstream,
    /// ScalingPolicies.
    Chart,
}

impl From<Flavor> for Crds {
    fn from(flavor: Flavor) -> Self {
        Self::Of(flavor)
    }
}

impl Crds {
    pub(super) fn manifests(self) -> Vec<Value> {
        let folder = self.folder();
        let files = fs::read_dir(&folder);
        let files = files.unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
        let mut manifests = Vec::new();
        for file in files {
            let text = fs::read_to_string(file.expect("list CRDs").path()).expect("read a CRD");
            manifests.extend(serde_saphyr::from_multiple::<Value>(&text).expect("parse a CRD"));
        }
        if let Self::Of(Flavor::ClusterApiV1Beta1) = self {
            manifests.iter_mut().for_each(serve_only_v1beta1);
        }
        manifests
    }

    fn folder(self) -> PathBuf {
        let own = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/crds"));
        let root = env::var_os(UPSTREAM).map_or(own.clone(), PathBuf::from);
        match self {
            Self::Of(Flavor::MachineApi) => root.join("openshift"),
            Self::Of(_) => root.join("cluster-api"),
            Self::Legacy => own.join("legacy"),
            Self::Upstream => root.join("autoscaling"),
            Self::Chart => concat!(env!("CARGO_MANIFEST_DIR"), "/helm/plimsoll/crds").into(),
        }
    }
}

/// As an older Cluster API does. No conversion webhook runs here.
fn serve_only_v1beta1(crd: &mut Value) {
    let versions = crd["spec"]["versions"].as_array_mut().expect("versions");
    versions.retain(|version| version["name"] == "v1beta1");
    versions[0]["storage"] = true.into();
}
