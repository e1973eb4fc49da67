{{/* What every pod has. */}}
{{- define "plimsoll.pod" -}}
{{- $ := first . -}}
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- if not $.Values.affinity }}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  {{- if eq (last .) "actuator" }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              {{- include "plimsoll.selector" . | nindent 14 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A Job's pod, but for its volumes and containers. */}}
{{- define "plimsoll.jobPod" -}}
metadata:
  labels:
    {{- include "plimsoll.podLabels" . | nindent 4 }}
  {{- with (first .).Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "plimsoll.name" . }}
  {{- include "plimsoll.pod" . | nindent 2 }}
{{- end }}

{{/* What every container has. */}}
{{- define "plimsoll.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "plimsoll.env" -}}
{{- range $name, $value := .Values.env }}
- {name: {{ quote $name }}, value: {{ include "plimsoll.scalar" $value | quote }}}
{{- end }}
{{- with .Values.tracing.endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
{{- with $.Values.tracing.protocol }}
- {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Helm would print a million as 1e+06. */}}
{{- define "plimsoll.scalar" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* The entries of `settings` that belong to a component. */}}
{{- define "plimsoll.settings" -}}
{{- $component := last . }}
{{- range $flag, $value := (first .).Values.settings }}
{{- $acts := regexMatch "^(leader-elect-(resource-name|lease-duration|renew-deadline|retry-period)|engine-timeout|write-status-configmap|status-config-map-name|emit-per-nodegroup-metrics|max-inactivity|max-failing-time)$" $flag }}
{{- if or (has $flag (list "v" "logging-format")) (eq $component (ternary "actuator" "collector" $acts)) }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
- {{ printf "--%s=%s" $flag (include "plimsoll.scalar" .) | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "plimsoll.clusterArgs" -}}
{{- if .Values.workloadCluster.kubeconfigSecret }}
- --namespace={{ .Values.workloadCluster.namespace }}
- --kubeconfig=/etc/plimsoll/workloadCluster/{{ .Values.workloadCluster.key }}
- --clusterapi-cloud-config-authoritative
{{- else }}
- --namespace={{ .Release.Namespace }}
{{- end }}
{{- if .Values.managementCluster.kubeconfigSecret }}
- --cloud-config=/etc/plimsoll/managementCluster/{{ .Values.managementCluster.key }}
{{- end }}
{{- end }}

{{- define "plimsoll.discoveryArgs" }}
{{- if and (or .Values.workloadCluster.kubeconfigSecret .Values.managementCluster.kubeconfigSecret) (not .Values.autoDiscovery) }}
{{- fail "set autoDiscovery: a management cluster also holds the machines of other clusters" }}
{{- end }}
- --cloud-provider={{ .Values.cloudProvider }}
{{- range .Values.autoDiscovery }}
- {{ printf "--node-group-auto-discovery=%s" . | quote }}
{{- end }}
{{- end }}

{{- define "plimsoll.tlsArgs" }}
- --tls-cert=/etc/plimsoll/tls/tls.crt
- --tls-key=/etc/plimsoll/tls/tls.key
- --tls-ca=/etc/plimsoll/tls/ca.crt
{{- end }}

{{/* The Secrets that a component mounts: a map from the folder's name to the volume's source. */}}
{{- define "plimsoll.secretVolumes" -}}
{{- $ := first . }}
{{- if and (ne $.Values.tls.source "none") (ne (last .) "clean-up") }}
tls: {secretName: {{ include "plimsoll.secret" . | quote }}}
{{- end }}
{{- if has (last .) (list "collector" "actuator" "clean-up") }}
{{- range $cluster := list "workloadCluster" "managementCluster" }}
{{- $source := get $.Values $cluster }}
{{- if $source.kubeconfigSecret }}
{{- /* Every key, since a kubeconfig may name a token or a certificate beside it. */}}
{{ $cluster }}: {secretName: {{ quote $source.kubeconfigSecret }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The key of a component's extra volumes. The clean-up reaches the clusters as the collector does. */}}
{{- define "plimsoll.volumesKey" -}}
{{ ternary "collector" (last .) (eq (last .) "clean-up") }}
{{- end }}

{{- define "plimsoll.volumes" -}}
{{- $all := dig (include "plimsoll.volumesKey" .) "extraVolumes" list (first .).Values.AsMap }}
{{- range $name, $secret := include "plimsoll.secretVolumes" . | fromYaml }}
{{- $all = append $all (dict "name" (lower $name) "secret" $secret) }}
{{- end }}
{{- with (first .).Values.recording }}{{ if and .enabled (eq (last $) "actuator") }}
{{- $all = append $all (merge (dict "name" "recordings") (.volume | default (dict "emptyDir" dict))) }}
{{- end }}{{ end }}
{{- dict "volumes" $all | toYaml }}
{{- end }}

{{- define "plimsoll.volumeMounts" -}}
{{- $all := dig (include "plimsoll.volumesKey" .) "extraVolumeMounts" list (first .).Values.AsMap }}
{{- range $name, $_ := include "plimsoll.secretVolumes" . | fromYaml }}
{{- $all = append $all (dict "name" (lower $name) "mountPath" (printf "/etc/plimsoll/%s" $name) "readOnly" true) }}
{{- end }}
{{- if and (first .).Values.recording.enabled (eq (last .) "actuator") }}
{{- $all = append $all (dict "name" "recordings" "mountPath" "/recordings") }}
{{- end }}
{{- dict "volumeMounts" $all | toYaml }}
{{- end }}

{{/* The arguments of a built-in service. */}}
{{- define "plimsoll.args" -}}
{{- $ := first . }}
{{- $component := last . -}}
- {{ $component }}
{{- if and (eq $component "engine") $.Values.engine.delegate }}
- --listen=127.0.0.1:8087
- --allow-delegation
{{- else }}
- --listen=:8086
{{- end }}
- --address=:8085
{{- if eq $.Values.tls.source "none" }}
- --allow-plaintext
{{- else }}
{{- include "plimsoll.tlsArgs" $ }}
{{- end }}
{{- if eq $component "collector" }}
{{- include "plimsoll.clusterArgs" $ }}
{{- include "plimsoll.discoveryArgs" $ }}
{{- else if eq $component "actuator" }}
{{- include "plimsoll.clusterArgs" $ }}
{{- /* A clean-up takes a bare name for that of a pod beside the Lease. */}}
- --identity={{ if $.Values.workloadCluster.kubeconfigSecret }}{{ $.Release.Namespace }}/{{ end }}$(POD_NAME)
- --collector={{ include "plimsoll.url" (list $ "collector") }}
- {{ printf "--engine=%s" ($.Values.engine.external.url | default (include "plimsoll.url" (list $ "engine"))) | quote }}
{{- if $.Values.dryRun }}
- --dry-run
{{- end }}
{{- if $.Values.recording.enabled }}
- --record-dir=/recordings
- --record-max-bytes={{ int64 $.Values.recording.maxBytes }}
{{- end }}
{{- end }}
{{- if eq $component "collector" }}
{{- if and (include "plimsoll.isOn" (list $ true "steer")) (include "plimsoll.isOn" (list $ "consolidate")) (not (include "plimsoll.mayEditPods" $)) }}
- --steer=false
{{- end }}
{{- range $type, $price := $.Values.prices }}
- {{ printf "--price=%s=%s" $type (include "plimsoll.scalar" $price) | quote }}
{{- end }}
{{- end }}
{{- include "plimsoll.settings" . }}
{{- range (get $.Values $component).extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
