# Prometheus rules. The chart narrows each `job=~".+"` to its own actuators.
groups:
  - name: plimsoll
    rules:
      - alert: ClusterAutoscalerUnschedulablePods
        expr: max by (namespace, job) (cluster_autoscaler_unschedulable_pods_count{job=~".+", type="unschedulable"}) > 0
        for: 20m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} pods have no node."
          description: "`plimsoll explain pod/NAME` says why no group grows for one."
      - alert: ClusterAutoscalerNotSafeToScale
        expr: min by (namespace, job) (cluster_autoscaler_cluster_safe_to_autoscale{job=~".+"}) != 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Scaling has stopped, because too many nodes are unready.
          description: Mend the nodes, or raise --ok-total-unready-count or --max-total-unready-percentage.
      - alert: ClusterAutoscalerUnableToScaleCPULimitReached
        expr: increase(cluster_autoscaler_skipped_scale_events_count{job=~".+", direction="up", reason="CpuResourceLimit"}[15m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The limit on cores keeps pods waiting.
          description: Raise resourceLimits.cores.max or --cores-total, if the cost is acceptable.
      - alert: ClusterAutoscalerUnableToScaleMemoryLimitReached
        expr: increase(cluster_autoscaler_skipped_scale_events_count{job=~".+", direction="up", reason="MemoryResourceLimit"}[15m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: The limit on memory keeps pods waiting.
          description: Raise resourceLimits.memory.max or --memory-total, if the cost is acceptable.
      - alert: PlimsollPodsUnserved
        expr: max by (namespace, job) (plimsoll_unserved_pods{job=~".+"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} pods wait, and no node is coming for them."
          description: "`plimsoll explain pods` says why, and what would change it."
          runbook: docs/monitoring.md#plimsollpodsunserved
      - alert: PlimsollGroupsFailing
        # A group rests, tries again and fails again, so the gauge falls to 0 in between.
        expr: max by (namespace, job) (max_over_time(plimsoll_failing_groups{job=~".+"}[20m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups give no working nodes."
          description: "`plimsoll explain groups` names them, with the cloud's last error."
          runbook: docs/monitoring.md#plimsollgroupsfailing
      - alert: PlimsollDeadNodeKept
        expr: max by (namespace, job) (plimsoll_kept_dead_nodes{job=~".+"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} dead nodes stay for what is on them, and are paid for."
          description: "`plimsoll status` names each, with what keeps it."
          runbook: docs/monitoring.md#plimsolldeadnodekept
      - alert: PlimsollNoLeader
        expr: absent(plimsoll_leading{job=~".+"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No actuator leads, so Plimsoll scales nothing.
          description: See whether the actuators run, and who holds the Lease.
      - alert: PlimsollClusterAutoscalerLeads
        expr: max by (namespace, job) (plimsoll_other_autoscaler_leading{job=~".+"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster Autoscaler holds the Lease, so ScalingPolicies, pauses and Plimsoll's other protections do not hold.
          description: It keeps the Lease for as long as it runs. Stop it until `plimsoll status` shows that Plimsoll leads.
      - alert: PlimsollCannotDecide
        expr: max by (namespace, job) (plimsoll_failing_seconds{job=~".+"}) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The leader lacks a current snapshot or the engine's answer.
          description: "`plimsoll status` says what it waits for."
      - alert: PlimsollAboveLimit
        expr: max by (namespace, job, resource) (plimsoll_limit_used_ratio{job=~".+"}) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Promised capacity is above the limit on {{ $labels.resource }}."
          description: Someone else has added nodes, or the limit was lowered.
      - alert: PlimsollOperationsFailing
        expr: sum by (namespace, job) (increase(plimsoll_operations_total{job=~".+", ending="Failed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Resizes or removals keep failing.
          description: "`plimsoll status` lists the latest outcomes, with their causes."
      - alert: PlimsollWriteUnsettled
        expr: max by (namespace, job) (plimsoll_operations_in_flight{job=~".+", phase="Unsettled"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A write's fate is unknown, so its group is frozen and counts at its largest.
          description: See whether the API server or an admission webhook refuses changes to the group.
      - alert: PlimsollLeftovers
        expr: max by (namespace, job) (plimsoll_leftovers{job=~".+"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} taints or delete marks belong to no operation, and have not been removed."
          description: "`plimsoll status` shows what stops the sweep. A dry run sweeps nothing."
      - alert: PlimsollGuardRefusing
        expr: sum by (namespace, job, refusal) (increase(plimsoll_guard_refusals_total{job=~".+", refusal!~"Busy|Stale"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The guard has refused a step ({{ $labels.refusal }})."
          description: Nothing was written for it. The log and the decision's trace have the step.
      - alert: PlimsollProblems
        expr: max by (namespace, job) (plimsoll_problems{job=~".+"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} objects or settings cannot be used."
          description: "`plimsoll status` names each, with the field at fault."
      - alert: PlimsollPaused
        expr: max by (namespace, job) (plimsoll_paused{job=~".+"}) == 1
        for: 2h
        labels: {severity: info}
        annotations:
          summary: An operator has paused scaling.
          description: "`plimsoll resume` ends the pause."
