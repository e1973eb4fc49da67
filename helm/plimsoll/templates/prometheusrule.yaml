{{- if .Values.monitoring.rules.enabled }}
{{- $ours := printf "job=%q, namespace=%q" (include "plimsoll.name" (list . "actuator")) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "plimsoll.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "plimsoll.labels" . | fromYaml) .Values.monitoring.labels (.Values.commonLabels | default dict) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "job=~\".+\"" $ours | fromYaml | toYaml | nindent 2 }}
{{- end }}
