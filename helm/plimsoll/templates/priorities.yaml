{{- with .Values.priorities }}
{{- if $.Values.workloadCluster.kubeconfigSecret }}
{{- fail "priorities: the table belongs in the workload cluster; create the ConfigMap cluster-autoscaler-priority-expander there" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "plimsoll.objectLabels" (list $) | nindent 4 }}
data:
  priorities: |
    {{- range $priority, $patterns := . }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
{{- end }}
