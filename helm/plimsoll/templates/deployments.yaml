{{- range $component := splitList " " (include "plimsoll.services" .) }}
{{- $this := list $ $component }}
{{- $values := get $.Values $component }}
{{- $tls := ne $.Values.tls.source "none" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $values }}
  selector:
    matchLabels:
      {{- include "plimsoll.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "plimsoll.selector" $this | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy ($.Values.podAnnotations | default dict) }}
      {{- if and $tls (eq $component "actuator") }}
      {{- $_ := set $annotations "plimsoll.io/operator-secret" (include "plimsoll.secret" (list $ "operator")) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "plimsoll.name" $this }}
      automountServiceAccountToken: {{ ne $component "engine" }}
      {{- include "plimsoll.pod" $this | nindent 6 }}
      {{- include "plimsoll.volumes" $this | nindent 6 }}
      containers:
        - name: {{ $component }}
          image: {{ $values.image | default (include "plimsoll.image" $) | quote }}
          {{- include "plimsoll.container" $ | nindent 10 }}
          {{- include "plimsoll.volumeMounts" $this | nindent 10 }}
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with include "plimsoll.env" $ }}{{ trim . | nindent 12 }}{{ end }}
          {{- if $values.image }}
            - {name: PLIMSOLL_LISTEN, value: "0.0.0.0:8086"}
            {{- if $tls }}
            - {name: PLIMSOLL_TLS_CERT, value: /etc/plimsoll/tls/tls.crt}
            - {name: PLIMSOLL_TLS_KEY, value: /etc/plimsoll/tls/tls.key}
            - {name: PLIMSOLL_TLS_CA, value: /etc/plimsoll/tls/ca.crt}
            {{- end }}
          command: {{ toJson $values.command }}
          args: {{ toJson $values.args }}
          ports:
            - {name: grpc, containerPort: 8086}
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          {{- else }}
          args:
            {{- include "plimsoll.args" $this | nindent 12 }}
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
          {{- end }}
{{- end }}
{{- if gt (int .Values.actuator.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "plimsoll.metadata" (list $ "actuator") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "plimsoll.selector" (list $ "actuator") | nindent 6 }}
{{- end }}
