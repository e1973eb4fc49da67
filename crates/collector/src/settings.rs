//! What the collector is told on the command line.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use plimsoll_proto::{Labels, default_policy, v1::Policy, words::brief};

#[derive(Clone)]
pub struct Settings {
    /// The policy from the flags. A ClusterAutoscaler overrides it field by field.
    pub policy: Policy,
    /// Where the priority expander's ConfigMap is.
    pub namespace: String,
    pub cloud_provider: CloudProvider,
    /// A Cluster API group is autoscaled if it matches any of these, or if there are none.
    pub auto_discovery: Vec<AutoDiscovery>,
    /// Whether the absence of the ClusterAutoscaler halts scaling.
    pub require_cluster_autoscaler: bool,
    /// `CLUSTER_AUTOSCALER_NAME`: the one ClusterAutoscaler that is honoured.
    pub cluster_autoscaler_name: String,
    /// `CAPI_GROUP`: replaces `cluster.x-k8s.io`, in keys too.
    pub cluster_api_group: Option<String>,
    /// `CAPI_VERSION`: the only Cluster API version to use.
    pub cluster_api_version: Option<String>,
    /// `CAPI_SCALE_ZERO_DEFAULT_ARCH`: assumed of a group when nothing else tells.
    pub default_arch: String,
    /// The wall clock, in Unix milliseconds. A simulation supplies its own.
    pub clock: Arc<dyn Fn() -> i64 + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: default_policy(),
            namespace: "kube-system".into(),
            cloud_provider: CloudProvider::default(),
            auto_discovery: Vec::new(),
            require_cluster_autoscaler: false,
            cluster_autoscaler_name: "default".into(),
            cluster_api_group: None,
            cluster_api_version: None,
            default_arch: "amd64".into(),
            #[expect(clippy::disallowed_methods, reason = "a simulation sets another clock")]
            clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CloudProvider {
    /// Machine API and its Cluster API mirrors. Where Machine API is absent, the same as `ClusterApi`.
    #[default]
    OpenShift,
    /// Cluster API. Machine API is left alone: it would be the management cluster's own.
    ClusterApi,
}

/// One `--node-group-auto-discovery`: `clusterapi:namespace=a,clusterName=b,label=value`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AutoDiscovery {
    pub namespace: Option<String>,
    pub cluster_name: Option<String>,
    pub labels: Labels,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; write it as clusterapi:namespace=NAME,clusterName=NAME,LABEL=VALUE")]
pub struct AutoDiscoveryError(String);

impl FromStr for AutoDiscovery {
    type Err = AutoDiscoveryError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let wrong =
            |part: &str, why: &str| AutoDiscoveryError(format!("\"{}\" {why}", brief(part, 80)));
        let terms = text
            .strip_prefix("clusterapi:")
            .ok_or_else(|| wrong(text, "does not start with clusterapi:"))?;
        let mut labels = Labels::new();
        for term in terms.split(',').filter(|term| !term.is_empty()) {
            let pair = term.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) = pair.ok_or_else(|| wrong(term, "is not KEY=VALUE"))?;
            if labels.insert(key.into(), value.into()).is_some() {
                return Err(wrong(key, "is given twice"));
            }
        }
        let mut special = |key| labels.remove(key).filter(|value| !value.is_empty());
        let (namespace, cluster_name) = (special("namespace"), special("clusterName"));
        let is_legal = |name: &&String| {
            name.bytes()
                .all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        if let Some(name) = namespace.as_ref().filter(|name| !is_legal(name)) {
            return Err(wrong(name, "is not a namespace's name"));
        }
        Ok(Self {
            namespace,
            cluster_name,
            labels,
        })
    }
}

impl fmt::Display for AutoDiscovery {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let namespace = self.namespace.iter().map(|x| format!("namespace={x}"));
        let cluster = self.cluster_name.iter().map(|x| format!("clusterName={x}"));
        let labels = self.labels.iter().map(|(key, x)| format!("{key}={x}"));
        let terms: Vec<_> = namespace.chain(cluster).chain(labels).collect();
        write!(out, "clusterapi:{}", terms.join(","))
    }
}

impl AutoDiscovery {
    pub(crate) fn covers(&self, namespace: &str, cluster: &str) -> bool {
        self.namespace
            .as_ref()
            .is_none_or(|wanted| wanted == namespace)
            && self
                .cluster_name
                .as_ref()
                .is_none_or(|wanted| wanted == cluster)
    }

    pub(crate) fn selects(&self, namespace: &str, cluster: &str, labels: &Labels) -> bool {
        self.covers(namespace, cluster)
            && self
                .labels
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
    }
}
