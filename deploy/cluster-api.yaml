# Written by deploy/render from helm/plimsoll. docs/install.md says how to apply it.
---
# Source: plimsoll/templates/networkpolicies.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plimsoll-collector
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: collector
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: engine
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: collector
automountServiceAccountToken: true
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-engine
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: engine
automountServiceAccountToken: false
---
# Source: plimsoll/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: plimsoll-actuator
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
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
    resources: [infrastructures]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers, capacityquotas, provisioningrequests]
    verbs: [list, watch]
  - apiGroups: ["cluster.x-k8s.io","cluster.k8s.io"]
    resources: [machines, machinesets, machinedeployments, machinepools, clusters]
    verbs: [list, watch]
  - apiGroups: [autoscaling.openshift.io]
    resources: [machineautoscalers]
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
    resourceNames: [cluster-autoscaler-priority-expander]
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
      - plimsoll-memory
      - "cluster-autoscaler-status"
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: collector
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: engine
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: collector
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: engine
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
              memory: 512Mi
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
    app.kubernetes.io/name: plimsoll
    app.kubernetes.io/instance: "plimsoll"
    app.kubernetes.io/component: actuator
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
