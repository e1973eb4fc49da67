{{/* A template that is about one component takes (list $ "COMPONENT"). */}}

{{- define "plimsoll.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-plimsoll" .Release.Name) (contains "plimsoll" .Release.Name) -}}
{{- $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "plimsoll.name" -}}
{{ include "plimsoll.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "plimsoll.labels" -}}
app.kubernetes.io/name: plimsoll
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "plimsoll.selector" -}}
{{ include "plimsoll.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* A selector cannot change, so commonLabels are in none. These take (list $ "COMPONENT"), or (list $). */}}
{{- define "plimsoll.objectLabels" -}}
{{- $own := include "plimsoll.labels" (first .) }}
{{- if rest . }}{{ $own = include "plimsoll.selector" . }}{{ end }}
{{- merge (fromYaml $own) ((first .).Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "plimsoll.podLabels" -}}
{{- merge (include "plimsoll.selector" . | fromYaml) (first .).Values.podLabels ((first .).Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{- define "plimsoll.metadata" -}}
name: {{ include "plimsoll.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "plimsoll.objectLabels" . | nindent 2 }}
{{- include "plimsoll.hook" . }}
{{- end }}

{{/* The release's own objects are gone when the clean-up runs, so all that it needs is a hook. */}}
{{- define "plimsoll.hook" -}}
{{- with get (dict "clean-up" "post-delete" "adopt" "pre-upgrade" "test" "test") (last .) }}
annotations:
  helm.sh/hook: {{ . }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}

{{/*
A Job cannot be changed, so its name follows its spec. Each revision of a release runs it anew.
It takes (list $ "COMPONENT" SPEC).
*/}}
{{- define "plimsoll.job" -}}
{{- $this := initial . }}
{{- $metadata := include "plimsoll.metadata" $this | fromYaml }}
{{- $hash := print (first .).Release.Revision (last .) | sha256sum | trunc 8 }}
{{- $_ := set $metadata "name" (printf "%s-%s" (trunc 54 $metadata.name | trimSuffix "-") $hash) }}
{{- with $metadata.annotations }}{{ $_ := set . "helm.sh/hook-weight" "1" }}{{ end -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- last . | nindent 2 }}
{{- end }}

{{- define "plimsoll.roles" -}}
collector engine actuator operator viewer
{{- end }}

{{/*
The components that run `plimsoll keys`, as a JSON list. Helm deletes a Secret that an earlier revision
listed, unless it is marked to be kept. While one is not, `adopt` does that before the upgrade.
*/}}
{{- define "plimsoll.keyMakers" -}}
{{- $makers := list }}
{{- if eq .Values.tls.source "chart" }}
{{- $makers = list "keys" }}
{{- range $role := splitList " " (include "plimsoll.roles" .) }}
{{- $secret := lookup "v1" "Secret" $.Release.Namespace (include "plimsoll.secret" (list $ $role)) }}
{{- if and $secret (ne (dig "metadata" "annotations" "helm.sh/resource-policy" "" $secret) "keep") }}
{{- $makers = list "keys" "adopt" }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $makers }}
{{- end }}

{{/* The components that get a Deployment, separated by spaces. */}}
{{- define "plimsoll.services" -}}
{{- if and .Values.engine.image .Values.engine.external.url }}
{{- fail "set engine.image or engine.external.url, not both" }}
{{- else if and .Values.engine.delegate (not .Values.engine.image) }}
{{- fail "engine.delegate needs engine.image: the engine that asks the built-in one" }}
{{- end -}}
collector {{ if not .Values.engine.external.url }}engine {{ end }}actuator
{{- end }}

{{- define "plimsoll.cleansUp" -}}
{{ if and .Values.cleanUp.enabled (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* Whether one of the collector's switches is on. It takes (list $ "FLAG"), or (list $ DEFAULT "FLAG"). */}}
{{- define "plimsoll.isOn" -}}
{{- $value := get (first .).Values.settings (last .) }}
{{- if kindIs "slice" $value }}{{ $value = last $value }}{{ end }}
{{- if and (eq (len .) 3) (has (toString $value) (list "" "<nil>")) }}{{ $value = index . 1 }}{{ end }}
{{- $flag := printf "--%s" (last .) }}
{{- range (first .).Values.collector.extraArgs }}
{{- if eq . $flag }}{{ $value = true }}{{ else if hasPrefix (print $flag "=") . }}{{ $value = trimPrefix (print $flag "=") . }}{{ end }}
{{- end }}
{{- if has (lower (toString $value)) (list "1" "t" "true") }}true{{ end }}
{{- end }}

{{/* The right to edit pods is granted only where an admission policy can narrow it. */}}
{{- define "plimsoll.mayEditPods" -}}
{{- if or .Values.workloadCluster.kubeconfigSecret (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{- define "plimsoll.steers" -}}
{{- $isImplied := and (include "plimsoll.isOn" (list . "consolidate")) (include "plimsoll.mayEditPods" .) }}
{{- include "plimsoll.isOn" (list . (not (empty $isImplied)) "steer") }}
{{- end }}

{{- define "plimsoll.image" -}}
{{- $repository := required "set image.repository to where you pushed the image built from deploy/Dockerfile" .Values.image.repository -}}
{{ $repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "plimsoll.secret" -}}
{{ get (first .).Values.tls.secrets (last .) | default (printf "%s-tls" (include "plimsoll.name" .)) }}
{{- end }}

{{- define "plimsoll.url" -}}
{{- $ := first . -}}
{{ ternary "http" "https" (eq $.Values.tls.source "none") }}://{{ include "plimsoll.name" . }}.{{ $.Release.Namespace }}.svc:8086
{{- end }}
