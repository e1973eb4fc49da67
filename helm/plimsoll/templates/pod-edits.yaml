{{- /*
Whoever may patch a pod may change its image, and so run anything anywhere. These policies leave the
actuator and the clean-up one edit: to set or remove Plimsoll's own deletion cost.
*/}}
{{- if and (include "plimsoll.steers" .) (not .Values.dryRun) (not .Values.workloadCluster.kubeconfigSecret) }}
{{- range $component := ternary (list "actuator") (list "actuator" "clean-up") (empty (include "plimsoll.cleansUp" .)) }}
{{- $account := include "plimsoll.name" (list $ $component) }}
{{- $metadata := omit (include "plimsoll.metadata" (list $ $component) | fromYaml) "namespace" }}
{{- $_ := set $metadata "name" (printf "%s.%s" $account $.Release.Namespace) }}
{{- with $metadata.annotations }}{{ $_ := set . "helm.sh/hook-weight" "-1" }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: plimsoll
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ $account }}"
  variables:
    - {name: key, expression: '"controller.kubernetes.io/pod-deletion-cost"'}
    - {name: before, expression: 'oldObject.metadata.?annotations.orValue({})'}
    - {name: after, expression: 'object.metadata.?annotations.orValue({})'}
  validations:
    - message: Plimsoll may change nothing of a pod but its own deletion cost
      expression: >-
        object.spec == oldObject.spec &&
        {{- range list "labels" "ownerReferences" "finalizers" "generateName" }}
        object.metadata.?{{ . }} == oldObject.metadata.?{{ . }} &&
        {{- end }}
        [variables.before, variables.after].all(one, one.all(key,
          key == variables.key ? one[key] == "-18760815" : variables.before[?key] == variables.after[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  policyName: {{ quote $metadata.name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
