//! Which pods get a second before they are evicted.

use super::{Veto, is_expendable};
use crate::contract::keys::SURGE_ANNOTATION;
use crate::contract::v1::{Reason, ReasonCode, SingleReplica};
use crate::snapshot::{Cluster, PodRow};

/// The Deployment that must be raised for the pod's eviction. A pod that serves nobody needs none.
pub fn surge_for<'a>(cluster: &'a Cluster, pod: &PodRow) -> Option<&'a SingleReplica> {
    if cluster.single_replicas().is_empty() || !pod.ready || pod.gone_by_unix_ms().is_some() {
        return None;
    }
    let shape = cluster
        .shape(pod.shape)
        .filter(|x| !is_expendable(cluster, x) && !x.shares_devices())?;
    let single = cluster
        .single_replicas()
        .get(&shape.drain.as_ref()?.deployment)?;
    (single.never.is_empty() && cluster.nodes().get(pod.node())?.ready).then_some(single)
}

/// Checks that the surge which the pod needs, if any, can start or go on.
pub(super) fn check(cluster: &Cluster, pod: &PodRow) -> Result<(), Veto> {
    let Some(single) = surge_for(cluster, pod) else {
        return Ok(());
    };
    let is_closed = cluster.nodes().get(pod.node()).is_some_and(|x| x.claimed);
    let why = match single.not_now.as_str() {
        // On a closed node, it is the drain's own second pods that fill a quota.
        "" if is_closed => return Ok(()),
        "" if single.surged => "its other pod is being moved".into(),
        "" if single.full_quota.is_empty() => return Ok(()),
        "" => format!("ResourceQuota {} has no room for it", single.full_quota),
        why => why.into(),
    };
    let message = format!(
        "pod {} needs a second replica before it goes, but {why}",
        pod.id
    );
    let remedy = format!(
        "It goes once that ends, or if you annotate Deployment {} {SURGE_ANNOTATION}=false.",
        single.id
    );
    let reason = Reason::new(ReasonCode::PodSurge, message).with_remedy(remedy);
    Err(reason
        .with_name("pod", &pod.id)
        .with_name("deployment", &single.id)
        .into())
}
