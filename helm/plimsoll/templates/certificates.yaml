{{- $roles := list "collector" "engine" "actuator" "operator" }}

{{- if eq .Values.tls.source "chart" }}
{{- $data := dict }}
{{- range $role := $roles }}
{{- with lookup "v1" "Secret" $.Release.Namespace (include "plimsoll.secret" (list $ $role)) }}
{{- $_ := set $data $role .data }}
{{- end }}
{{- end }}
{{- /* The authority's key is stored nowhere, so if one Secret is missing, all are made anew. */}}
{{- if lt (len $data) (len $roles) }}
{{- $ca := genCA (include "plimsoll.fullname" .) 3650 }}
{{- range $role := $roles }}
{{- $name := printf "%s.plimsoll" $role }}
{{- $leaf := genSignedCert $name nil (list $name) 3650 $ca }}
{{- $_ := set $data $role (dict "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) "ca.crt" (b64enc $ca.Cert)) }}
{{- end }}
{{- end }}
{{- range $role := $roles }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "plimsoll.secret" (list $ $role) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "plimsoll.objectLabels" (list $ $role) | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- get $data $role | toYaml | nindent 2 }}
{{- end }}

{{- else if eq .Values.tls.source "cert-manager" }}
{{- $authority := include "plimsoll.name" (list $ "authority") }}
{{- if not .Values.tls.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plimsoll.metadata" (list $ "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "plimsoll.metadata" (list $ "authority") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $authority }}
  secretName: {{ $authority }}
  duration: 87600h
  # With a new key, renewed and unrenewed services would distrust each other.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ include "plimsoll.name" (list $ "self-signed") }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "plimsoll.metadata" (list $ "authority") | nindent 2 }}
spec:
  ca: {secretName: {{ $authority }}}
{{- end }}
{{- range $role := $roles }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "plimsoll.metadata" (list $ $role) | nindent 2 }}
spec:
  secretName: {{ include "plimsoll.secret" (list $ $role) | quote }}
  commonName: {{ $role }}.plimsoll
  dnsNames: [{{ $role }}.plimsoll]
  usages: [digital signature, server auth, client auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- $.Values.tls.issuerRef | default (dict "name" $authority) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
