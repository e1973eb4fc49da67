"""Whether a pod fits a node: requests, node selectors, node affinity and taints."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from plimsoll.v1 import machines_pb2 as machines
from plimsoll.v1 import pods_pb2 as pods
from plimsoll.v1 import reason_pb2 as reasons
from plimsoll.v1.reason_pb2 import Reason

from cluster import Cluster

DEFAULT_MAX_PODS = 110
# Taints that tell of one node's state, and that a new node will not have.
PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")


@dataclass
class Room:
    """What is left of a node, or of one that is yet to come."""

    labels: Mapping[str, str]
    taints: list[machines.Taint]
    free: Counter[str]

    def copy(self) -> "Room":
        return replace(self, free=self.free.copy())

    def take(self, shape: pods.Shape) -> None:
        self.free.subtract(dict(shape.requests, pods=1))

    def veto(self, shape: pods.Shape) -> Reason | None:
        for resource, amount in sorted(dict(shape.requests, pods=1).items()):
            if amount > 0 and amount > self.free[resource]:
                unit = "m" if resource == "cpu" else ""
                text = f"needs {amount}{unit} {resource}; a node has {self.free[resource]}{unit}"
                return Reason(code=reasons.REASON_CODE_INSUFFICIENT_RESOURCE, message=text)
        selectors = list(shape.volume_affinity)
        selectors += [shape.node_affinity] if shape.HasField("node_affinity") else []
        if not (
            all(self.labels.get(key) == value for key, value in shape.node_selector.items())
            and all(any(map(self.matches, selector.terms)) for selector in selectors)
        ):
            text = "a node lacks the labels that the pod or its volumes ask for"
            return Reason(code=reasons.REASON_CODE_NODE_MISMATCH, message=text)
        for taint in self.taints:
            if not is_tolerated(taint, shape.tolerations):
                text = f"the pod does not tolerate the taint {taint.key}"
                return Reason(code=reasons.REASON_CODE_UNTOLERATED_TAINT, message=text)
        return None

    def matches(self, term: pods.NodeSelectorTerm) -> bool:
        """A term on fields, or with Gt or Lt, is taken not to match."""

        def holds(test: pods.Requirement) -> bool:
            value = self.labels.get(test.key)
            return {
                pods.OPERATOR_IN: value in list(test.values),
                pods.OPERATOR_NOT_IN: value not in list(test.values),
                pods.OPERATOR_EXISTS: value is not None,
                pods.OPERATOR_DOES_NOT_EXIST: value is None,
            }.get(test.operator, False)

        return bool(term.labels) and not term.fields and all(map(holds, term.labels))


def is_tolerated(taint: machines.Taint, tolerations: Iterable[pods.Toleration]) -> bool:
    return taint.effect == machines.TAINT_EFFECT_PREFER_NO_SCHEDULE or any(
        toleration.key in ("", taint.key)
        and toleration.effect in (machines.TAINT_EFFECT_UNSPECIFIED, taint.effect)
        and (not toleration.HasField("value") or toleration.value == taint.value)
        for toleration in tolerations
    )


def room_on(cluster: Cluster, node: machines.Node) -> Room:
    room = Room(node.labels, list(node.taints), Counter(dict(node.allocatable)))
    for pod in cluster.pods_on[node.name]:
        room.take(cluster.shape(pod))
    return room


def new_room(cluster: Cluster, group: machines.Group) -> Room | None:
    """A new node of the group, with its DaemonSets: like a ready member, or as declared."""
    members = (cluster.nodes.get(machine.node) for machine in cluster.members[group.id])
    template = group.template
    if node := next((node for node in members if node and cluster.is_ready(node)), None):
        labels = {k: v for k, v in node.labels.items() if k != "kubernetes.io/hostname"}
        taints = [taint for taint in node.taints if not taint.key.startswith(PASSING_TAINTS)]
        room = Room(labels, taints, Counter(dict(node.allocatable)))
    elif "cpu" in template.capacity and "memory" in template.capacity:
        labels = {**template.default_labels, **template.labels}
        capacity = {"pods": DEFAULT_MAX_PODS, **template.capacity}
        room = Room(labels, list(template.taints), Counter(capacity))
    else:
        return None
    for daemon_set in cluster.daemon_sets:
        if not room.veto(daemon_set.pod):
            room.take(daemon_set.pod)
    return room
