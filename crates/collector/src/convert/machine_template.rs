//! The template from which a group makes its Machines.

use plimsoll_proto::Labels;
use serde::Deserialize;

use super::node::Taint;
use super::provider::{Provider, ProviderSpec};
use crate::decode::api_group;
use crate::kinds::spec::Kind;

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct MachineTemplate {
    pub metadata: Labelled,
    pub spec: TemplateSpec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Labelled {
    pub labels: Labels,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TemplateSpec {
    pub metadata: Labelled,
    pub taints: Vec<Taint>,
    pub infrastructure_ref: Option<InfrastructureRef>,
    pub provider_spec: ProviderSpec,
    pub failure_domain: String,
    bootstrap: Bootstrap,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bootstrap {
    config_ref: Option<InfrastructureRef>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct InfrastructureRef {
    api_version: String,
    api_group: Option<String>,
    kind: String,
    name: String,
}

impl MachineTemplate {
    /// The kind and the name of the infrastructure template.
    pub(crate) fn infrastructure(&self) -> Option<(Kind, &str)> {
        let reference = self.spec.infrastructure_ref.as_ref()?;
        let group = reference
            .api_group
            .as_deref()
            .unwrap_or(api_group(&reference.api_version));
        Some(((group.into(), reference.kind.clone()), &reference.name))
    }

    pub(crate) fn provider(&self) -> &Provider {
        &self.spec.provider_spec.0
    }

    /// The parts whose edit makes Cluster API build different machines: the names of the
    /// infrastructure and bootstrap templates, and the failure domain.
    pub(crate) fn recipe(&self) -> [Option<&str>; 3] {
        let spec = &self.spec;
        let [infrastructure, bootstrap] = [&spec.infrastructure_ref, &spec.bootstrap.config_ref]
            .map(|reference| reference.as_ref().map(|x| x.name.as_str()));
        let domain = Some(spec.failure_domain.as_str()).filter(|name| !name.is_empty());
        [infrastructure, bootstrap, domain]
    }
}
