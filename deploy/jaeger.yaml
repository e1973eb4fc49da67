# A Jaeger to try tracing with. It keeps the latest traces in memory, and asks for no password.
# Apply it in Plimsoll's namespace, and set tracing.endpoint=http://jaeger:4317.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jaeger
  labels: {app.kubernetes.io/name: jaeger}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jaeger}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jaeger}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: jaeger
          image: docker.io/jaegertracing/all-in-one:1.62.0
          args:
            - --memory.max-traces=10000
            - --collector.otlp.enabled=true
            - --collector.otlp.grpc.host-port=:4317
          ports:
            - {name: otlp, containerPort: 4317}
            - {name: ui, containerPort: 16686}
            - {name: admin, containerPort: 14269}
          readinessProbe:
            httpGet: {path: /, port: admin}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
# The UI is left out: reach it with `kubectl port-forward -n NAMESPACE deployment/jaeger 16686`.
apiVersion: v1
kind: Service
metadata:
  name: jaeger
  labels: {app.kubernetes.io/name: jaeger}
spec:
  selector: {app.kubernetes.io/name: jaeger}
  ports:
    - {name: otlp, port: 4317, targetPort: otlp, appProtocol: grpc}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jaeger
  labels: {app.kubernetes.io/name: jaeger}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jaeger}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: plimsoll}
      ports:
        - port: otlp
