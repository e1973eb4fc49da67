//! The policy: the flags, overridden by what the cluster's objects say.

use std::collections::BTreeMap;

use plimsoll_proto::keys::ALWAYS_IGNORED_LABELS;
use plimsoll_proto::v1::{Limits, PriorityRule, Range, Scoring, SettingsObject};
use plimsoll_proto::{UNLIMITED_CORES, UNLIMITED_GIB};

use super::store::Store;
use crate::convert::autoscalers::ClusterAutoscalerSpec;
use crate::convert::prices::{Prices, overlaid};
use crate::decode::{Object, Raw};
use crate::kinds::spec::PRIORITY_CONFIG_MAP;
use crate::settings::Settings;

/// Ends the message of a problem that halts scaling.
pub(crate) const HALTED: &str = ", so scaling is halted";

#[derive(Default)]
pub(crate) struct PolicySources {
    /// Only the one that is honoured is read, and has an object.
    pub autoscalers: BTreeMap<String, Option<Object<ClusterAutoscalerSpec>>>,
    /// The objects that halt scaling because they cannot be read: each problem's id, and why.
    pub unreadable: BTreeMap<String, String>,
    pub priorities: BTreeMap<String, Vec<PriorityRule>>,
    pub prices: BTreeMap<String, Prices>,
    /// The platform that each Infrastructure names.
    pub platforms: BTreeMap<String, String>,
    /// The profile that each of OpenShift's Schedulers names.
    pub profiles: BTreeMap<String, String>,
    /// Of Kubernetes. Zero if it is not known.
    pub minor_version: u32,
}

impl PolicySources {
    pub(crate) fn set_autoscaler(
        &mut self,
        name: &str,
        raw: Option<Raw>,
        settings: &Settings,
        store: &mut Store,
    ) -> Result<(), String> {
        let honoured = &settings.cluster_autoscaler_name;
        if name != honoured {
            let note = raw.map(|_| {
                format!("metadata.name: only {honoured} is honoured, so this one is ignored")
            });
            store.set_problem(&format!("ClusterAutoscaler/{name}"), note);
        }
        match raw {
            Some(raw) if name == honoured => {
                self.autoscalers.insert(name.into(), Some(raw.decode()?))
            }
            Some(_) => self.autoscalers.insert(name.into(), None),
            None => self.autoscalers.remove(name),
        };
        Ok(())
    }

    pub(crate) fn settle(&self, settings: &Settings, store: &mut Store) {
        let mut policy = settings.policy.clone();
        let name = &settings.cluster_autoscaler_name;
        let id = format!("ClusterAutoscaler/{name}");
        let object = self.autoscalers.get(name).and_then(Option::as_ref);
        if object.is_some() || self.unreadable.contains_key(&id) {
            policy.cluster_autoscaler = Some(SettingsObject {
                name: name.clone(),
                uid: object.map(|x| x.metadata.uid.clone()).unwrap_or_default(),
            });
        }
        let fault = match object {
            Some(object) => object.spec.apply(&mut policy).err(),
            None => settings
                .require_cluster_autoscaler
                .then(|| "it is required, and does not exist".into()),
        };
        let unreadable = self.unreadable.first_key_value();
        if let Some((id, why)) = unreadable.or(fault.as_ref().map(|why| (&id, why))) {
            policy.halted = format!("{id}: {why}");
        }
        if !self.unreadable.contains_key(&id) {
            store.set_problem(&id, fault.map(|why| why + HALTED));
        }
        drop_default_maximums(policy.limits.get_or_insert_default());
        if let Some(listed) = self.prices.values().next() {
            policy.prices = overlaid(listed.clone(), policy.prices);
        }

        policy.set_scoring(match self.profiles.get("cluster").map(String::as_str) {
            Some("HighNodeUtilization") => Scoring::Fullest,
            Some("NoScoring") => Scoring::None,
            _ if self.minor_version >= 36 => Scoring::BalanceChange,
            _ => Scoring::Unspecified,
        });

        let up = policy.scale_up.get_or_insert_default();
        up.priorities_source = format!("ConfigMap/{}/{PRIORITY_CONFIG_MAP}", settings.namespace);
        if let Some(rules) = self.priorities.values().next() {
            up.priorities.clone_from(rules);
        }
        let platform = self.platforms.get("cluster").map_or("", String::as_str);
        for label in ALWAYS_IGNORED_LABELS.iter().chain(ignored_on(platform)) {
            if !up
                .balancing_ignored_labels
                .iter()
                .any(|known| known == label)
            {
                up.balancing_ignored_labels.push((*label).into());
            }
        }
        store.set_policy(policy);
    }
}

/// Cluster Autoscaler spells "no limit" with these numbers.
fn drop_default_maximums(limits: &mut Limits) {
    limits.max_nodes.take_if(|most| *most == 0);
    let drop_if = |range: &mut Option<Range>, default: i64| {
        if let Some(range) = range {
            range.max.take_if(|most| *most == default);
        }
    };
    drop_if(&mut limits.cpu_millis, UNLIMITED_CORES * 1000);
    drop_if(&mut limits.memory_bytes, UNLIMITED_GIB << 30);
}

fn ignored_on(platform: &str) -> &'static [&'static str] {
    match platform {
        "AWS" => &[
            "topology.ebs.csi.aws.com/zone",
            "topology.k8s.aws/zone-id",
            "lifecycle",
            "k8s.amazonaws.com/eniConfig",
            "eks.amazonaws.com/nodegroup",
            "alpha.eksctl.io/nodegroup-name",
            "alpha.eksctl.io/instance-id",
        ],
        "Azure" => &[
            "topology.disk.csi.azure.com/zone",
            "agentpool",
            "kubernetes.azure.com/agentpool",
        ],
        "GCP" => &["topology.gke.io/zone"],
        "IBMCloud" => &[
            "ibm-cloud.kubernetes.io/worker-id",
            "ibm-cloud.kubernetes.io/vpc-instance-id",
            "vpc-block-csi-driver-labels",
        ],
        "Nutanix" => &[
            "nutanix.com/prism-element-name",
            "nutanix.com/prism-element-uuid",
            "nutanix.com/prism-host-name",
            "nutanix.com/prism-host-uuid",
        ],
        _ => &[],
    }
}
