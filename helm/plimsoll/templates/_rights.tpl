{{/*
Each component's rights, in three parts: on the workload cluster, in the namespace of the Lease,
and on the management cluster. The clean-up has the collector's and the actuator's.
*/}}

{{- define "plimsoll.rights.collector.workload" }}
- apiGroups: [""]
  resources: [nodes, pods, namespaces, replicationcontrollers, persistentvolumes, persistentvolumeclaims]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [autoscaling.openshift.io]
  resources: [clusterautoscalers]
  verbs: [list, watch]
- apiGroups: [config.openshift.io]
  resources: [infrastructures, schedulers]
  verbs: [list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers, capacityquotas, provisioningrequests]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
  verbs: [list, watch]
{{- $controls := include "plimsoll.isOn" (list . "capacity-buffer-controller-enabled") }}
{{- $surges := include "plimsoll.isOn" (list . "surge-single-replicas") }}
{{- if or $controls $surges }}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
{{- end }}
{{- if or $controls (include "plimsoll.isOn" (list . "capacity-buffer-pod-injection-enabled")) (include "plimsoll.isOn" (list . "enable-provisioning-requests")) }}
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [list, watch]
{{- end }}
{{- if $surges }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "plimsoll.rights.collector.namespace" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-priority-expander, plimsoll-prices]
  verbs: [list, watch]
{{- end }}

{{- define "plimsoll.rights.collector.management" }}
- apiGroups: {{ include "plimsoll.machineGroups" . }}
  resources: [machines, machinesets, machinedeployments, machinepools, clusters]
  verbs: [list, watch]
- apiGroups: [autoscaling.openshift.io]
  resources: [machineautoscalers]
  verbs: [list, watch]
- apiGroups: [plimsoll.io]
  resources: [scalingpolicies]
  verbs: [list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [list, watch]
{{- end }}

{{- define "plimsoll.rights.actuator.workload" }}
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get, list]
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- if include "plimsoll.steers" . }}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- if include "plimsoll.isOn" (list . "surge-single-replicas") }}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [patch]
{{- end }}
{{- if include "plimsoll.isOn" (list . "enable-provisioning-requests") }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests/status]
  verbs: [get, patch]
{{- end }}
{{- if include "plimsoll.isOn" (list . "capacity-quotas-enabled") }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacityquotas/status]
  verbs: [get, patch]
{{- end }}
{{- if or (include "plimsoll.isOn" (list . "capacity-buffer-controller-enabled")) (include "plimsoll.isOn" (list . "capacity-buffer-pod-injection-enabled")) }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status]
  verbs: [get, patch]
{{- end }}
{{- end }}
{{- end }}

{{- define "plimsoll.rights.actuator.namespace" }}
{{- $verbs := ternary "[get]" "[get, update]" .Values.dryRun }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ get .Values.settings "leader-elect-resource-name" | default "cluster-autoscaler" | quote }}]
  verbs: {{ $verbs }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
    - plimsoll-journal
    - plimsoll-holds
    - plimsoll-memory
    {{- range until 32 }}
    - plimsoll-history-{{ . }}
    {{- end }}
    - {{ get .Values.settings "status-config-map-name" | default "cluster-autoscaler-status" | quote }}
  verbs: {{ $verbs }}
{{- if not .Values.dryRun }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}
{{- end }}

{{- define "plimsoll.rights.actuator.management" }}
- apiGroups: {{ include "plimsoll.machineGroups" . }}
  resources:
    - machines
    - machinesets
    - machinesets/scale
    - machinedeployments
    - machinedeployments/scale
    - machinepools
    - machinepools/scale
  verbs: [get, list{{ if not .Values.dryRun }}, patch{{ end }}]
{{- if not .Values.dryRun }}
- apiGroups: [plimsoll.io]
  resources: [scalingpolicies/status]
  verbs: [get, patch]
{{- end }}
{{- end }}

{{/* The next two hold in the release's namespace, wherever the Lease and the machines are. */}}

{{- define "plimsoll.rights.clean-up" }}
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [{{ include "plimsoll.name" (list . "actuator") }}]
  verbs: [get]
{{- end }}

{{- define "plimsoll.rights.keys" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames:
    {{- range $role := splitList " " (include "plimsoll.roles" .) }}
    - {{ include "plimsoll.secret" (list $ $role) | quote }}
    {{- end }}
  {{- /* On OpenShift, only who may delete an object may give it an owner. */}}
  verbs: [get, create, patch, delete]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [{{ include "plimsoll.name" (list . "actuator") }}]
  verbs: [get]
{{- end }}

{{- define "plimsoll.machineGroups" -}}
{{- $groups := list (get .Values.env "CAPI_GROUP" | default "cluster.x-k8s.io") "cluster.k8s.io" }}
{{- if eq .Values.cloudProvider "openshift" }}{{ $groups = prepend $groups "machine.openshift.io" }}{{ end }}
{{- uniq $groups | toJson }}
{{- end }}
