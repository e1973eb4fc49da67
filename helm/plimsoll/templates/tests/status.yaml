{{- $this := list $ "test" -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "plimsoll.name" $this }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.objectLabels" $this | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "plimsoll.pod" $this | nindent 2 }}
  {{- include "plimsoll.volumes" (list $ "operator") | nindent 2 }}
  containers:
    - name: status
      image: {{ include "plimsoll.image" . | quote }}
      {{- include "plimsoll.container" . | nindent 6 }}
      {{- include "plimsoll.volumeMounts" (list $ "operator") | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      args:
        - status
        - --actuator={{ include "plimsoll.url" (list $ "actuator") }}
        {{- if ne .Values.tls.source "none" }}
        {{- include "plimsoll.tlsArgs" . | trim | nindent 8 }}
        {{- end }}
