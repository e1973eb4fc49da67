"""A snapshot, indexed, and the capacity that it promises."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from plimsoll.v1 import machines_pb2 as machines
from plimsoll.v1 import pods_pb2 as pods
from plimsoll.v1.engine_pb2 import Situation
from plimsoll.v1.policy_pb2 import Range

ACCELERATOR_LABEL = "cluster-api/accelerator"
GPU_RESOURCES = (
    "nvidia.com/gpu",
    "amd.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "microsoft.com/directx",
)


def size_of(capacity: Mapping[str, int], labels: Mapping[str, str]) -> Counter[str]:
    """What one node counts for, under the names that `Cluster.limits` uses."""
    size = Counter(nodes=1, cpu=capacity.get("cpu", 0), memory=capacity.get("memory", 0))
    if ACCELERATOR_LABEL in labels:
        size[f"gpu/{labels[ACCELERATOR_LABEL]}"] = sum(capacity.get(r, 0) for r in GPU_RESOURCES)
    return size


class Cluster:
    def __init__(self, situation: Situation) -> None:
        snapshot = situation.snapshot
        self.now = situation.now_unix_ms
        self.policy = snapshot.policy
        self.operations = situation.operations
        self.daemon_sets = snapshot.daemon_sets
        self.groups = {group.id: group for group in snapshot.groups}
        self.nodes = {node.name: node for node in snapshot.nodes}
        self.shapes = {shape.id: shape for shape in snapshot.shapes}
        self.machines = snapshot.machines
        self.machine_of = {m.node: m for m in self.machines if m.node}
        self.frozen_nodes = {problem.node for problem in snapshot.problems}
        self.leaving = {op.machine for op in self.operations if op.machine}
        self.leaving |= {m.id for m in self.machines if m.deleting}
        self.members: dict[str, list[machines.Machine]] = defaultdict(list)
        for machine in self.machines:
            if not machine.deleting:
                self.members[machine.group].append(machine)
        self.pods_on: dict[str, list[pods.Pod]] = defaultdict(list)
        self.pending: list[pods.Pod] = []
        for pod in sorted(snapshot.pods, key=lambda pod: pod.id):
            if pod.state in (pods.POD_STATE_STARTING, pods.POD_STATE_RUNNING):
                self.pods_on[pod.node].append(pod)
            else:
                self.pending.append(pod)
        limits = self.policy.limits
        self.limits = {
            "nodes": Range(max=limits.max_nodes if limits.HasField("max_nodes") else None),
            "cpu": limits.cpu_millis,
            "memory": limits.memory_bytes,
        } | {f"gpu/{kind}": limits.gpus[kind] for kind in sorted(limits.gpus)}
        self.sizes = {group.id: self.node_size(group) for group in snapshot.groups}

    def shape(self, pod: pods.Pod) -> pods.Shape:
        return self.shapes.get(pod.shape, pods.Shape(unmodelled="a shape that is missing"))

    def goes_with_node(self, pod: pods.Pod) -> bool:
        return self.shape(pod).drain.owner in (pods.OWNER_DAEMON_SET, pods.OWNER_MIRROR)

    def is_leaving(self, node: machines.Node) -> bool:
        machine = self.machine_of.get(node.name)
        return node.deleting or (machine is not None and machine.id in self.leaving)

    def is_ready(self, node: machines.Node) -> bool:
        health = self.policy.health
        prefixes = (*health.startup_taint_prefixes, "node.kubernetes.io/not-ready")
        return node.ready and not any(
            taint.key in health.startup_taints or taint.key.startswith(prefixes)
            for taint in node.taints
        )

    def replicas(self, group: machines.Group) -> int:
        """The group's size once its resizes in flight have landed: the next `from`."""
        resizes = [op.to for op in self.operations if op.group == group.id and not op.machine]
        return int(resizes[-1] if resizes else group.replicas)

    def node_size(self, group: machines.Group) -> Counter[str]:
        """The most that a new node may count for."""
        size = size_of(group.template.capacity, group.template.labels)
        for machine in self.members[group.id]:
            if node := self.nodes.get(machine.node):
                size |= size_of(node.capacity, node.labels)
        return size

    def promised(self) -> Counter[str]:
        """What exists, is on its way, or is still shutting down. The limits are on this."""
        total: Counter[str] = Counter()
        largest = Counter(nodes=1)
        for node in self.nodes.values():
            if node.labels.get("type") == "virtual-kubelet" and node.name not in self.machine_of:
                continue
            size = size_of(node.capacity, node.labels)
            largest |= size
            if machine := self.machine_of.get(node.name):
                # A node's GPUs show late, so it counts for those of its group.
                expected = self.sizes.get(machine.group, size)
                size |= Counter({r: n for r, n in expected.items() if r.startswith("gpu/")})
            total += size
        unbuilt = Counter(m.group for m in self.machines if m.node not in self.nodes)
        for group in self.groups.values():
            writes = [op for op in self.operations if op.group == group.id]
            # `from` is a keyword in Python.
            most = max([group.replicas, *(max(getattr(op, "from"), op.to) for op in writes)])
            unbuilt[group.id] += max(0, most - len(self.members[group.id]))
        for group_id, count in unbuilt.items():
            size = self.sizes.get(group_id, Counter())
            for resource, each in (size if size["cpu"] else largest).items():
                total[resource] += each * count
        return total
