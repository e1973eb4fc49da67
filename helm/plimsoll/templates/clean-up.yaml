{{- if include "plimsoll.cleansUp" . }}
{{- $this := list $ "clean-up" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 1
  template:
    metadata:
      labels:
        {{- include "plimsoll.podLabels" $this | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "plimsoll.name" $this }}
      {{- include "plimsoll.pod" $this | nindent 6 }}
      {{- include "plimsoll.volumes" $this | nindent 6 }}
      containers:
        - name: clean-up
          image: {{ include "plimsoll.image" . | quote }}
          {{- include "plimsoll.container" . | nindent 10 }}
          {{- include "plimsoll.volumeMounts" $this | nindent 10 }}
          resources:
            {{- toYaml .Values.collector.resources | nindent 12 }}
          {{- with include "plimsoll.env" . }}
          env:
            {{- trim . | nindent 12 }}
          {{- end }}
          args:
            - clean-up
            - --timeout={{ .Values.cleanUp.timeout }}
            {{- if include "plimsoll.isOn" (list . "surge-single-replicas") }}
            - --surge-single-replicas
            {{- end }}
            {{- with get .Values.settings "leader-elect-resource-name" }}
            - {{ printf "--leader-elect-resource-name=%s" . | quote }}
            {{- end }}
            {{- include "plimsoll.clusterArgs" . | trim | nindent 12 }}
            {{- include "plimsoll.discoveryArgs" . | trim | nindent 12 }}
{{- end }}
