# Written by deploy/render from helm/plimsoll. docs/install.md says how to apply it.
---
# Source: plimsoll/crds/scalingpolicies.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scalingpolicies.plimsoll.io
spec:
  group: plimsoll.io
  scope: Namespaced
  names: {kind: ScalingPolicy, plural: scalingpolicies, singular: scalingpolicy}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Groups, type: integer, jsonPath: .status.groups}
        - {name: Drains, type: string, jsonPath: .status.drains}
        - {name: Minimum, type: integer, jsonPath: .status.minReplicas}
        - {name: Next change, type: string, jsonPath: .status.nextChange}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: When Plimsoll may drain the nodes of some groups and how fast, and what they must hold ready.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                groups:
                  description: Groups of this namespace. The default is all of them.
                  type: object
                  maxProperties: 1
                  properties:
                    names:
                      type: array
                      minItems: 1
                      items: {type: string, minLength: 1}
                    selector:
                      description: Selects by the labels of the MachineSet, MachineDeployment or MachinePool.
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          maxItems: 50
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                              values: {type: array, items: {type: string}}
                            x-kubernetes-validations:
                              - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                                message: In and NotIn need values, and the other operators take none
                timeZone:
                  description: An IANA name, such as Europe/Berlin. The default is UTC.
                  type: string
                  maxLength: 64
                  x-kubernetes-validations:
                    - rule: "self != '' && self != 'Local' && timestamp('2026-01-01T00:00:00Z').getHours(self) >= 0 && !self.contains(':')"
                      message: must be an IANA name, such as Europe/Berlin
                schedules:
                  description: Each raises the minimum of each group for a time, never past its maximum or a limit.
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    required: [minReplicas]
                    properties:
                      name: {type: string, maxLength: 63}
                      minReplicas: {type: integer, format: int32, minimum: 0}
                      days:
                        description: The days on which it starts. With neither days nor dates, it starts every day.
                        type: array
                        minItems: 1
                        maxItems: 7
                        items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                      dates:
                        description: The dates on which it starts, such as "2027-11-26".
                        type: array
                        minItems: 1
                        maxItems: 100
                        items: {type: string, format: date, maxLength: 10}
                      from:
                        description: When it opens, such as "07:30". The default is "00:00".
                        type: string
                        maxLength: 5
                        pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                      to:
                        description: When it closes. A time before from is on the next day. The default is "24:00".
                        type: string
                        maxLength: 5
                        pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                    x-kubernetes-validations:
                      - rule: "!(has(self.days) && has(self.dates))"
                        message: give days or dates, and write two windows for both
                      - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                        message: to equals from; leave both out for the whole day
                disruption:
                  description: Limits on the drains of live nodes that have pods to move, over all the groups together.
                  type: object
                  properties:
                    maxAtOnce:
                      description: A count, or a percentage of the ready nodes, rounded up.
                      x-kubernetes-int-or-string: true
                      minimum: 0
                      maximum: 100000
                      pattern: '^((100|[1-9]?[0-9])%|[0-9]{1,5})$'
                    maxPerHour: {type: integer, format: int32, minimum: 0, maximum: 1000}
                    never:
                      description: No drain starts inside any of these windows.
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        properties:
                          days:
                            description: The days on which it starts. With neither days nor dates, it starts every day.
                            type: array
                            minItems: 1
                            maxItems: 7
                            items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                          dates:
                            description: The dates on which it starts, such as "2027-11-26".
                            type: array
                            minItems: 1
                            maxItems: 100
                            items: {type: string, format: date, maxLength: 10}
                          from:
                            description: When it opens, such as "07:30". The default is "00:00".
                            type: string
                            maxLength: 5
                            pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                          to:
                            description: When it closes. A time before from is on the next day. The default is "24:00".
                            type: string
                            maxLength: 5
                            pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                        x-kubernetes-validations:
                          - rule: "!(has(self.days) && has(self.dates))"
                            message: give days or dates, and write two windows for both
                          - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                            message: to equals from; leave both out for the whole day
                    only:
                      description: A drain starts only inside one of these windows.
                      type: array
                      minItems: 1
                      maxItems: 50
                      items:
                        type: object
                        properties:
                          days:
                            description: The days on which it starts. With neither days nor dates, it starts every day.
                            type: array
                            minItems: 1
                            maxItems: 7
                            items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                          dates:
                            description: The dates on which it starts, such as "2027-11-26".
                            type: array
                            minItems: 1
                            maxItems: 100
                            items: {type: string, format: date, maxLength: 10}
                          from:
                            description: When it opens, such as "07:30". The default is "00:00".
                            type: string
                            maxLength: 5
                            pattern: '^([01]?[0-9]|2[0-3]):[0-5][0-9]$'
                          to:
                            description: When it closes. A time before from is on the next day. The default is "24:00".
                            type: string
                            maxLength: 5
                            pattern: '^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$'
                        x-kubernetes-validations:
                          - rule: "!(has(self.days) && has(self.dates))"
                            message: give days or dates, and write two windows for both
                          - rule: "!has(self.to) || self.to != (has(self.from) ? self.from : '00:00')"
                            message: to equals from; leave both out for the whole day
                maxNodeAge:
                  description: An older node is replaced, buying first. A duration such as 720h; there is no unit for days.
                  type: string
                  maxLength: 40
                  pattern: '^([0-9]+(\.[0-9]+)?(h|m|s))+$'
                  x-kubernetes-validations:
                    - rule: "duration(self) > duration('0s')"
                      message: must be above zero
                replaceOutdated:
                  description: A Machine that is not as its group's template is replaced, buying first.
                  type: boolean
                keep:
                  description: Nodes with these labels are never removed.
                  type: object
                  minProperties: 1
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 50
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                        x-kubernetes-validations:
                          - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                            message: In and NotIn need values, and the other operators take none
                maxSpotShare:
                  description: The most of these groups' cores that may be on spot machines, such as 50%.
                  type: string
                  pattern: '^(100|[1-9]?[0-9])%$'
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                groups: {type: integer, description: How many groups it selects.}
                drains: {type: string, description: "Allowed or Forbidden, by this policy's windows and rate."}
                message: {type: string, description: Why they are forbidden.}
                drainsInLastHour: {type: integer}
                schedules: {type: array, items: {type: string}, description: The schedules that hold.}
                minReplicas: {type: integer, description: The highest of their minimums.}
                nextChange: {type: string, format: date-time, description: When drains or schedules next changes by itself.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
# Source: plimsoll/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll-collector
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: collector
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8086}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/instance: "plimsoll"
              app.kubernetes.io/component: actuator
    - ports: [{port: 8085}]
  egress: [{}]
---
# Source: plimsoll/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll-engine
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: engine
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8086}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/instance: "plimsoll"
              app.kubernetes.io/component: actuator
    - ports: [{port: 8085}]
---
# Source: plimsoll/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: actuator
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8086}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: plimsoll
              app.kubernetes.io/instance: "plimsoll"
              app.kubernetes.io/component: test
    - ports: [{port: 8085}]
  egress: [{}]
---
# Source: plimsoll/templates/deployments.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: actuator
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-collector
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
automountServiceAccountToken: true
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-engine
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
automountServiceAccountToken: false
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
automountServiceAccountToken: true
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: kube-system:plimsoll-collector
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [clusterautoscalers]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [infrastructures, schedulers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, capacityquotas, provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: ["cluster.x-k8s.io","cluster.k8s.io"]
    resources: [machines, machinesets, machinedeployments, machinepools, clusters]
    verbs: [list, watch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [machineautoscalers]
    verbs: [list, watch]
  - apiGroups: [plimsoll.io]
    resources: [scalingpolicies]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [list, watch]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: kube-system:plimsoll-actuator
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: ["cluster.x-k8s.io","cluster.k8s.io"]
    resources:
      - machines
      - machinesets
      - machinesets/scale
      - machinedeployments
      - machinedeployments/scale
      - machinepools
      - machinepools/scale
    verbs: [get, list, patch]
  - apiGroups: [plimsoll.io]
    resources: [scalingpolicies/status]
    verbs: [get, patch]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: kube-system:plimsoll-collector
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kube-system:plimsoll-collector"}
subjects:
  - {kind: ServiceAccount, name: plimsoll-collector, namespace: "kube-system"}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: kube-system:plimsoll-actuator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kube-system:plimsoll-actuator"}
subjects:
  - {kind: ServiceAccount, name: plimsoll-actuator, namespace: "kube-system"}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: plimsoll-collector
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander, plimsoll-prices]
    verbs: [list, watch]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: plimsoll-actuator
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["cluster-autoscaler"]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - plimsoll-journal
      - plimsoll-holds
      - plimsoll-memory
      - plimsoll-history-0
      - plimsoll-history-1
      - plimsoll-history-2
      - plimsoll-history-3
      - plimsoll-history-4
      - plimsoll-history-5
      - plimsoll-history-6
      - plimsoll-history-7
      - plimsoll-history-8
      - plimsoll-history-9
      - plimsoll-history-10
      - plimsoll-history-11
      - plimsoll-history-12
      - plimsoll-history-13
      - plimsoll-history-14
      - plimsoll-history-15
      - plimsoll-history-16
      - plimsoll-history-17
      - plimsoll-history-18
      - plimsoll-history-19
      - plimsoll-history-20
      - plimsoll-history-21
      - plimsoll-history-22
      - plimsoll-history-23
      - plimsoll-history-24
      - plimsoll-history-25
      - plimsoll-history-26
      - plimsoll-history-27
      - plimsoll-history-28
      - plimsoll-history-29
      - plimsoll-history-30
      - plimsoll-history-31
      - "cluster-autoscaler-status"
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
# Source: plimsoll/templates/viewer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: plimsoll-viewer
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: viewer
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["plimsoll-viewer-tls"]
    verbs: [get]
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: plimsoll-collector
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "plimsoll-collector"}
subjects:
  - {kind: ServiceAccount, name: plimsoll-collector, namespace: "kube-system"}
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
  name: plimsoll-actuator
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "plimsoll-actuator"}
subjects:
  - {kind: ServiceAccount, name: plimsoll-actuator, namespace: "kube-system"}
---
# Source: plimsoll/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-collector
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: collector
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 8085, targetPort: metrics}
---
# Source: plimsoll/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-engine
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: engine
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 8085, targetPort: metrics}
---
# Source: plimsoll/templates/services.yaml
apiVersion: v1
kind: Service
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  selector:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    - {name: metrics, port: 8085, targetPort: metrics}
---
# Source: plimsoll/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-collector
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: collector
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: collector
  template:
    metadata:
      labels:
        app.kubernetes.io/component: collector
        app.kubernetes.io/instance: plimsoll
        app.kubernetes.io/name: plimsoll
    spec:
      serviceAccountName: plimsoll-collector
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      volumes:
      - name: tls
        secret:
          secretName: plimsoll-collector-tls
      containers:
        - name: collector
          image: "registry.example.com/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
          - mountPath: /etc/plimsoll/tls
            name: tls
            readOnly: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          args:
            - collector
            - --listen=:8086
            - --address=:8085
            - --tls-cert=/etc/plimsoll/tls/tls.crt
            - --tls-key=/etc/plimsoll/tls/tls.key
            - --tls-ca=/etc/plimsoll/tls/ca.crt
            - --namespace=kube-system
            - --cloud-provider=clusterapi
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 8085}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
---
# Source: plimsoll/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-engine
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: engine
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: engine
  template:
    metadata:
      labels:
        app.kubernetes.io/component: engine
        app.kubernetes.io/instance: plimsoll
        app.kubernetes.io/name: plimsoll
    spec:
      serviceAccountName: plimsoll-engine
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      volumes:
      - name: tls
        secret:
          secretName: plimsoll-engine-tls
      containers:
        - name: engine
          image: "registry.example.com/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
          - mountPath: /etc/plimsoll/tls
            name: tls
            readOnly: true
          resources:
            limits:
              memory: 1536Mi
            requests:
              cpu: 50m
              memory: 128Mi
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          args:
            - engine
            - --listen=:8086
            - --address=:8085
            - --tls-cert=/etc/plimsoll/tls/tls.crt
            - --tls-key=/etc/plimsoll/tls/tls.key
            - --tls-ca=/etc/plimsoll/tls/ca.crt
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 8085}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
---
# Source: plimsoll/templates/deployments.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/component: actuator
    app.kubernetes.io/instance: plimsoll
    app.kubernetes.io/name: plimsoll
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: plimsoll
      app.kubernetes.io/instance: "plimsoll"
      app.kubernetes.io/component: actuator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: actuator
        app.kubernetes.io/instance: plimsoll
        app.kubernetes.io/name: plimsoll
      annotations:
        plimsoll.io/operator-secret: plimsoll-operator-tls
        plimsoll.io/viewer-secret: plimsoll-viewer-tls
    spec:
      serviceAccountName: plimsoll-actuator
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      - effect: NoSchedule
        key: node-role.kubernetes.io/master
        operator: Exists
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: plimsoll
                    app.kubernetes.io/instance: "plimsoll"
                    app.kubernetes.io/component: actuator
      volumes:
      - name: tls
        secret:
          secretName: plimsoll-actuator-tls
      containers:
        - name: actuator
          image: "registry.example.com/plimsoll:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
          - mountPath: /etc/plimsoll/tls
            name: tls
            readOnly: true
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          args:
            - actuator
            - --listen=:8086
            - --address=:8085
            - --tls-cert=/etc/plimsoll/tls/tls.crt
            - --tls-key=/etc/plimsoll/tls/tls.key
            - --tls-ca=/etc/plimsoll/tls/ca.crt
            - --namespace=kube-system
            - --identity=$(POD_NAME)
            - --collector=https://plimsoll-collector.kube-system.svc:8086
            - "--engine=https://plimsoll-engine.kube-system.svc:8086"
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 8085}
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
