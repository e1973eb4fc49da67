{{- range $component := splitList " " (include "plimsoll.services" .) }}
{{- $this := list $ $component }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "plimsoll.selector" $this | nindent 4 }}
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
    {{- if or (not (get $.Values $component).image) $.Values.engine.delegate }}
    - {name: metrics, port: 8085, targetPort: metrics}
    {{- end }}
{{- end }}
