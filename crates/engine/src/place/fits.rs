//! One pod on one existing node, exactly as the scheduler would judge it.

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Owner, Pod, PodState, Reason, ReasonCode, Shape};
use plimsoll_proto::{Cluster, PodRow};

use super::{Claimant, KindId, Placement, Placing, Presence, Room, Site};

/// Whether the scheduler's filters would accept a pod on an existing node, without preemption.
pub fn fits(cluster: &Cluster, pod: &Pod, node: &str) -> Result<(), Veto> {
    let pod = &PodRow::from(pod.clone());
    let mut placement = Placement::new(cluster, u64::MAX, Placing::Pending);
    let mut target = None;
    for other in cluster.nodes().values() {
        let host = placement.add_node(Site::of(other), Room::of_empty(other), Presence::Open);
        if other.name == node {
            target = Some(host);
        }
        if other.name == pod.node() {
            placement.lift(host, |bound| bound.id == pod.id);
        }
    }
    let missing =
        |what: String| Reason::new(ReasonCode::NodeProblem, format!("{what} is not known"));
    let host = target.ok_or_else(|| missing(format!("node {node}")))?;
    let kind = placement.kind_of(pod);
    let kind = kind.ok_or_else(|| missing(format!("the shape of pod {}", pod.id)))?;
    let shape = placement.kind(kind).shape;
    if let Some(reason) = never_placed(shape)
        && !(shape.unplaceable.is_empty() && shape.unmodelled_beyond_claims().is_empty())
    {
        return Err(reason.into());
    }
    placement.kinds.all[kind].preempts = false;
    placement.kinds.all[kind].architectures = None;

    let check = |placement: &mut Placement| {
        let verdict = placement.check(kind, Claimant::Pod(pod), host);
        verdict.map_err(|misfit| {
            placement
                .explain(
                    kind,
                    Claimant::Pod(pod),
                    host,
                    misfit,
                    &format!("node {node}"),
                )
                .into()
        })
    };
    check(&mut placement)?;
    // The pod must also fit beside the nominated pods that it cannot push aside.
    for other in cluster.unbound_pods() {
        if other.state() == PodState::Nominated
            && other.node() == node
            && other.id != pod.id
            && let Some(resident) = placement.resident(other, true)
            && placement.kind(resident.kind).shape.priority >= shape.priority
        {
            placement.place(host, resident);
        }
    }
    check(&mut placement)
}

impl Placement<'_> {
    /// Whether [`never_placed`] has nothing against the kind.
    pub(crate) fn is_placeable(&mut self, kind: KindId) -> bool {
        let kind = &mut self.kinds.all[kind];
        *kind
            .is_placeable
            .get_or_insert_with(|| never_placed(kind.shape).is_none())
    }
}

/// Why pods of a shape neither cause growth nor are moved.
pub(crate) fn never_placed(shape: &Shape) -> Option<Reason> {
    if !shape.unplaceable.is_empty() {
        let message = format!("no node can take the pod: {}", shape.unplaceable);
        Some(
            Reason::new(ReasonCode::Unplaceable, message)
                .with_remedy("Put that right; a new node would not help."),
        )
    } else if !shape.request.is_empty() {
        let request = &shape.request;
        let message = format!(
            "the pod counts on the room of ProvisioningRequest {request}, and no node is bought for the pod itself"
        );
        let reason =
            Reason::new(ReasonCode::ConsumesRequest, message).with_name("request", request);
        Some(reason.with_remedy("If that request has ended, make a new one."))
    } else if !shape.unmodelled_beyond_claims().is_empty() {
        let message = format!(
            "the pod needs something that is not modelled: {}",
            shape.unmodelled
        );
        Some(Reason::new(ReasonCode::Unmodelled, message).with_remedy("Resize its group by hand."))
    } else if is_pinned_daemon(shape) {
        let message =
            "the pod is a DaemonSet's and belongs on one node, so a new node would not help";
        let remedy = "Make room on that node, or raise the DaemonSet's priority.";
        Some(Reason::new(ReasonCode::Unplaceable, message).with_remedy(remedy))
    } else {
        None
    }
}

/// Why they are not moved one at a time, as a replacement does.
pub(crate) fn never_replaced(shape: &Shape) -> Option<Reason> {
    let message = "a pod's named resource claim keeps its devices until all its pods have ended";
    let reason = || {
        Reason::new(ReasonCode::NoDevices, message).with_remedy("Make the claim from a template.")
    };
    never_placed(shape).or_else(|| shape.shares_devices().then(reason))
}

fn is_pinned_daemon(shape: &Shape) -> bool {
    let mut terms = shape.node_affinity.iter().flat_map(|x| &x.terms);
    shape
        .drain
        .as_ref()
        .is_some_and(|x| x.owner() == Owner::DaemonSet)
        && terms.any(|term| !term.fields.is_empty())
}
