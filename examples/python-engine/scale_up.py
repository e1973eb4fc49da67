"""Places each pending pod on the first room that fits, then on the smallest group that can grow."""

from collections import Counter, defaultdict

from plimsoll.v1 import pods_pb2 as pods
from plimsoll.v1 import reason_pb2 as reasons
from plimsoll.v1.engine_pb2 import Decision, Situation
from plimsoll.v1.machines_pb2 import Group, Machine
from plimsoll.v1.plan_pb2 import PHASE_UNSETTLED
from plimsoll.v1.reason_pb2 import Reason

from cluster import Cluster
from room import Room, new_room, room_on


def scale_up(situation: Situation) -> Decision:
    cluster = Cluster(situation)
    planner = Planner(cluster)
    # The memory is ScaleDown's, and must reach it unchanged.
    decision = Decision(memory=situation.memory)
    for pod in sorted(cluster.pending, key=lambda p: -cluster.shape(p).requests.get("cpu", 0)):
        reason = ignored(cluster, pod) or planner.place(pod)
        reason.kind = reasons.SUBJECT_KIND_POD
        reason.subjects.append(pod.id)
        decision.reasons.append(reason)
    for group_id, count in planner.added.items():
        size, served = (cluster.replicas(cluster.groups[group_id]), planner.served[group_id])
        why = f"{len(served)} pending pods fit nowhere else"
        resize = decision.plan.resizes.add(group=group_id, to=size + count, why=why)
        resize.pods.extend(served[:10])
        setattr(resize, "from", size)
    if timers := [r.until_unix_ms for r in decision.reasons if r.HasField("until_unix_ms")]:
        decision.wake_unix_ms = min(timers)
    return decision


def ignored(cluster: Cluster, pod: pods.Pod) -> Reason | None:
    shape, policy = cluster.shape(pod), cluster.policy
    due = pod.created_unix_ms + max(policy.scale_up.new_pod_delay_ms, shape.scale_up_delay_ms)
    if policy.halted:
        return Reason(code=reasons.REASON_CODE_HALTED, message=policy.halted)
    if pod.state == pods.POD_STATE_GATED:
        return Reason(code=reasons.REASON_CODE_GATED, message="a scheduling gate holds it")
    if pod.state != pods.POD_STATE_UNSCHEDULABLE or pod.HasField("gone_by_unix_ms"):
        text = "the scheduler has not given up on it"
        return Reason(code=reasons.REASON_CODE_AWAITING_SCHEDULER, message=text)
    if shape.priority < policy.expendable_priority_cutoff:
        return Reason(code=reasons.REASON_CODE_EXPENDABLE, message="its priority is too low")
    if shape.unplaceable:
        return Reason(code=reasons.REASON_CODE_UNPLACEABLE, message=shape.unplaceable)
    if (
        shape.unmodelled
        or shape.affinity
        or shape.anti_affinity
        or shape.spread
        or shape.host_ports
    ):
        text = f"it needs {shape.unmodelled or 'pod affinity, topology spread or a host port'}"
        return Reason(code=reasons.REASON_CODE_UNMODELLED, message=f"{text}, which is not modelled")
    if cluster.now < due:
        text = "it is younger than the scale-up delay"
        return Reason(code=reasons.REASON_CODE_POD_TOO_YOUNG, message=text, until_unix_ms=due)
    return None


class Planner:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.promised = cluster.promised()
        self.added: Counter[str] = Counter()
        self.served: dict[str, list[str]] = defaultdict(list)
        autoscaled = (group for group in cluster.groups.values() if group.HasField("bounds"))
        self.groups = sorted(
            autoscaled, key=lambda group: (cluster.sizes[group.id]["cpu"], group.id)
        )
        self.templates = {group.id: new_room(cluster, group) for group in self.groups}
        self.existing = [
            room_on(cluster, node)
            for name, node in sorted(cluster.nodes.items())
            if cluster.is_ready(node)
            and not (node.cordoned or cluster.is_leaving(node) or name in cluster.frozen_nodes)
        ]
        self.coming: list[Room] = []
        self.new: list[tuple[Group, Room]] = []
        for group in self.groups:
            members = cluster.members[group.id]
            count = max(0, cluster.replicas(group) - len(members))
            count += sum(map(self.is_starting, members))
            if template := self.templates[group.id]:
                self.coming += [template.copy() for _ in range(count)]

    def is_starting(self, machine: Machine) -> bool:
        cluster = self.cluster
        node = cluster.nodes.get(machine.node)
        if machine.failed or node is None:
            return not machine.failed
        is_young = cluster.now - node.created_unix_ms < cluster.policy.health.max_startup_time_ms
        return is_young and not cluster.is_ready(node)

    def place(self, pod: pods.Pod) -> Reason:
        shape = self.cluster.shape(pod)
        for rooms, code, text in (
            (self.existing, reasons.REASON_CODE_FITS_EXISTING_NODE, "it fits a node that exists"),
            (self.coming, reasons.REASON_CODE_NODE_ON_ITS_WAY, "a node is on its way"),
        ):
            if room := next((room for room in rooms if not room.veto(shape)), None):
                room.take(shape)
                return Reason(code=code, message=text)
        for group, room in self.new:
            if not room.veto(shape):
                return self.serve(pod, group, room)
        refusal = Reason(code=reasons.REASON_CODE_NO_GROUP_FITS, message="no group can take it")
        for group in self.groups:
            if (template := self.templates[group.id]) is None:
                veto = Reason(code=reasons.REASON_CODE_NO_TEMPLATE, message="its size is unknown")
            elif found := template.veto(shape) or self.growth_veto(group):
                veto = found
            else:
                self.added[group.id] += 1
                self.promised += self.cluster.sizes[group.id]
                self.new.append((group, template.copy()))
                return self.serve(pod, *self.new[-1])
            veto.kind = reasons.SUBJECT_KIND_GROUP
            veto.subjects.append(group.id)
            refusal.details.append(veto)
        return refusal

    def serve(self, pod: pods.Pod, group: Group, room: Room) -> Reason:
        room.take(self.cluster.shape(pod))
        self.served[group.id].append(pod.id)
        return Reason(code=reasons.REASON_CODE_SCALING_UP, message=f"{group.name} grows for it")

    def growth_veto(self, group: Group) -> Reason | None:
        cluster, added = self.cluster, self.added[group.id]
        writes = [op for op in cluster.operations if op.group == group.id]
        if group.frozen or any(op.machine or op.phase == PHASE_UNSETTLED for op in writes):
            text = group.frozen or "it is waiting for an operation to end"
            return Reason(code=reasons.REASON_CODE_GROUP_FROZEN, message=text)
        if any(machine.failed for machine in cluster.members[group.id]):
            text, remedy = "it has a failed machine", "Delete that machine."
            return Reason(code=reasons.REASON_CODE_GROUP_UNHEALTHY, message=text, remedy=remedy)
        if cluster.replicas(group) + added >= group.bounds.max:
            text = f"{group.name} is at its maximum of {group.bounds.max}"
            return Reason(code=reasons.REASON_CODE_GROUP_AT_MAX, message=text)
        if added >= cluster.policy.scale_up.max_nodes_per_scale_up:
            return Reason(message=f"one step adds at most {added} nodes")
        for resource, limit in cluster.limits.items():
            each = cluster.sizes[group.id][resource]
            if each and limit.HasField("max") and self.promised[resource] + each > limit.max:
                code = reasons.REASON_CODE_RESOURCE_LIMIT
                code = reasons.REASON_CODE_NODE_LIMIT if resource == "nodes" else code
                return Reason(code=code, message=f"the cluster's limit on {resource} is reached")
        return None
