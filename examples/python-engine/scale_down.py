"""Removes nodes that have been empty for the unneeded time. It never moves a pod."""

import json
from collections import Counter

from plimsoll.v1 import plan_pb2 as plans
from plimsoll.v1 import reason_pb2 as reasons
from plimsoll.v1.engine_pb2 import Decision, Situation
from plimsoll.v1.machines_pb2 import Group, Machine, Node
from plimsoll.v1.reason_pb2 import Reason

from cluster import Cluster, size_of
from room import room_on

MEMORY_FORMAT = "python-engine/1"


def recall(memory: bytes) -> dict[str, int]:
    """When each node became empty. The memory may be missing, or another engine's."""
    try:
        stored = json.loads(memory)[MEMORY_FORMAT]
        return {name: int(since) for name, since in stored.items()}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return {}


def scale_down(situation: Situation) -> Decision:
    cluster, decision = Cluster(situation), Decision()
    planner = Planner(cluster, recall(situation.memory), decision.plan)
    for name, node in sorted(cluster.nodes.items()):
        reason = planner.judge(node)
        reason.kind = reasons.SUBJECT_KIND_NODE
        reason.subjects.append(name)
        decision.reasons.append(reason)
    if timers := [r.until_unix_ms for r in decision.reasons if r.HasField("until_unix_ms")]:
        decision.wake_unix_ms = min(timers)
    decision.memory = json.dumps({MEMORY_FORMAT: planner.empty_since}).encode()
    return decision


class Planner:
    def __init__(self, cluster: Cluster, remembered: dict[str, int], plan: plans.Plan) -> None:
        self.cluster, self.remembered, self.plan = cluster, remembered, plan
        self.empty_since: dict[str, int] = {}
        self.removed: Counter[str] = Counter()
        self.staying: Counter[str] = Counter()
        for node in cluster.nodes.values():
            if not cluster.is_leaving(node):
                self.staying += size_of(node.capacity, node.labels)

    def judge(self, node: Node) -> Reason:
        cluster = self.cluster
        machine = cluster.machine_of.get(node.name, Machine())
        group = cluster.groups.get(machine.group, Group())
        if not group.HasField("bounds"):
            text = "it is in no autoscaled group"
            return Reason(code=reasons.REASON_CODE_NOT_AUTOSCALED, message=text)
        if machine.local_volume:
            text = f"it is the only home of volume {machine.local_volume}"
            return Reason(code=reasons.REASON_CODE_LOCAL_VOLUME, message=text)
        if veto := self.node_veto(node):
            return veto
        since = min(self.remembered.get(node.name, cluster.now), cluster.now)
        self.empty_since[node.name] = since
        if veto := self.group_veto(group, machine) or self.cluster_veto(node):
            return veto
        wait = cluster.policy.scale_down.unneeded_time_ms
        if group.options.HasField("unneeded_time_ms"):
            wait = group.options.unneeded_time_ms
        if cluster.now < since + wait:
            code, text = (reasons.REASON_CODE_WAITING_UNNEEDED, "it has not been empty for long")
            return Reason(code=code, message=text, until_unix_ms=since + wait)
        self.plan.removals.add(machine=machine.id, cause=plans.REMOVAL_CAUSE_EMPTY, why="empty")
        self.removed[group.id] += 1
        self.staying -= size_of(node.capacity, node.labels)
        return Reason(code=reasons.REASON_CODE_LEAVING, message="it is empty, and is being removed")

    def node_veto(self, node: Node) -> Reason | None:
        cluster = self.cluster
        if cluster.is_leaving(node):
            return Reason(code=reasons.REASON_CODE_LEAVING, message="it is being removed")
        if cluster.policy.halted:
            return Reason(code=reasons.REASON_CODE_HALTED, message=cluster.policy.halted)
        if not cluster.policy.scale_down.enabled:
            return Reason(code=reasons.REASON_CODE_SCALE_DOWN_DISABLED, message="scale-down is off")
        if node.scale_down_disabled:
            return Reason(code=reasons.REASON_CODE_NODE_PROTECTED, message="it is protected")
        if node.updating:
            return Reason(code=reasons.REASON_CODE_NODE_UPDATING, message="it is being updated")
        if node.name in cluster.frozen_nodes or not cluster.is_ready(node):
            text = "it is not ready, or something on it is not understood"
            return Reason(code=reasons.REASON_CODE_NODE_PROBLEM, message=text)
        for pod in cluster.pods_on[node.name]:
            if not cluster.goes_with_node(pod):
                return Reason(code=reasons.REASON_CODE_UTILIZED, message=f"it runs pod {pod.id}")
        room = room_on(cluster, node)
        for pod in cluster.pending:
            if not room.veto(cluster.shape(pod)):
                text = f"pending pod {pod.id} may need it"
                return Reason(code=reasons.REASON_CODE_ROOM_RESERVED, message=text)
        return None

    def group_veto(self, group: Group, machine: Machine) -> Reason | None:
        cluster, members = self.cluster, self.cluster.members[group.id]
        if group.frozen or any(op.group == group.id for op in cluster.operations):
            text = f"{group.name} is frozen: {group.frozen or 'it has an operation in flight'}"
            return Reason(code=reasons.REASON_CODE_GROUP_FROZEN, message=text)
        if group.cannot_shrink:
            text = f"{group.name} cannot shrink: {group.cannot_shrink}"
            return Reason(code=reasons.REASON_CODE_GROUP_CANNOT_SHRINK, message=text)
        # Only the minimum matters. Above the maximum, each step down is a step toward the range.
        if group.replicas - self.removed[group.id] <= group.bounds.min:
            text = f"{group.name} is at its minimum of {group.bounds.min}"
            return Reason(code=reasons.REASON_CODE_GROUP_AT_MIN, message=text)
        others = (other for other in members if other.id != machine.id)
        if len(members) != group.replicas or any(m.mark or m.broken or not m.node for m in others):
            text = f"the controller might remove another machine of {group.name} instead"
            return Reason(code=reasons.REASON_CODE_RIVAL_MACHINE, message=text)
        return None

    def cluster_veto(self, node: Node) -> Reason | None:
        cluster, size = self.cluster, size_of(node.capacity, node.labels)
        for resource, limit in cluster.limits.items():
            if size[resource] and self.staying[resource] - size[resource] < limit.min:
                text = f"the cluster would fall below its minimum of {resource}"
                return Reason(code=reasons.REASON_CODE_RESOURCE_MINIMUM, message=text)
        in_flight = self.removed.total() + sum(bool(op.machine) for op in cluster.operations)
        if in_flight >= cluster.policy.scale_down.max_parallel_removals:
            text = f"{in_flight} removals are in flight"
            return Reason(code=reasons.REASON_CODE_PARALLELISM, message=text)
        return None
