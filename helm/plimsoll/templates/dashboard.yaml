{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "plimsoll.name" (list . "dashboard") }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.objectLabels" (list .) | nindent 4 }}
    grafana_dashboard: "1"
data:
  plimsoll.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
