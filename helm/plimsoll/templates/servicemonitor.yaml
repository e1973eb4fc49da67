{{- if .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "plimsoll.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "plimsoll.labels" . | fromYaml) .Values.monitoring.labels (.Values.commonLabels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "plimsoll.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
{{- end }}
