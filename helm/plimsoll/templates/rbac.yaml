{{- $components := splitList " " (include "plimsoll.services" .) }}
{{- if include "plimsoll.cleansUp" . }}{{ $components = append $components "clean-up" }}{{ end }}
{{- range $component := $components }}
{{- $this := list $ $component }}
{{- $name := include "plimsoll.name" $this }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "plimsoll.metadata" $this | nindent 2 }}
automountServiceAccountToken: {{ ne $component "engine" }}

{{- /* A cluster that is reached by a kubeconfig grants its rights to that kubeconfig's user. */}}
{{- $rules := dict "ClusterRole" "" "Role" "" }}
{{- range $service := ternary (list "collector" "actuator") (without (list $component) "engine") (eq $component "clean-up") }}
{{- if not $.Values.workloadCluster.kubeconfigSecret }}
{{- $_ := set $rules "ClusterRole" (print $rules.ClusterRole (include (printf "plimsoll.rights.%s.workload" $service) $)) }}
{{- $_ := set $rules "Role" (print $rules.Role (include (printf "plimsoll.rights.%s.namespace" $service) $)) }}
{{- end }}
{{- if not $.Values.managementCluster.kubeconfigSecret }}
{{- $_ := set $rules "ClusterRole" (print $rules.ClusterRole (include (printf "plimsoll.rights.%s.management" $service) $)) }}
{{- end }}
{{- end }}

{{- range $kind, $list := $rules }}
{{- if $list }}
{{- $metadata := include "plimsoll.metadata" $this | fromYaml }}
{{- if eq $kind "ClusterRole" }}
{{- $metadata = omit (set $metadata "name" (printf "%s:%s" $.Release.Namespace $name)) "namespace" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- trim $list | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
