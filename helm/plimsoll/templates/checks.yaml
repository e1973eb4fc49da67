{{- /* Refuses what the services would refuse at their start, and a schema cannot say. It renders nothing. */}}

{{- define "plimsoll.seconds" -}}
{{- $units := dict "ns" 1e-9 "us" 1e-6 "µs" 1e-6 "μs" 1e-6 "ms" 1e-3 "s" 1 "m" 60 "h" 3600 }}
{{- $sum := 0.0 }}
{{- range regexFindAll "[0-9.]+[^0-9.]+" . -1 }}
{{- $number := regexFind "[0-9.]+" . }}
{{- $sum = addf $sum (mulf (float64 $number) (get $units (trimPrefix $number .))) }}
{{- end }}
{{- $sum }}
{{- end }}

{{- /* Each setting, as a list of texts. */}}
{{- $given := dict }}
{{- range $flag, $value := .Values.settings }}
{{- $texts := list }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}{{ $texts = append $texts (include "plimsoll.scalar" .) }}{{ end }}
{{- if $texts }}{{ $_ := set $given $flag $texts }}{{ end }}
{{- end }}

{{- range $flag := list "cores-total" "memory-total" "gpu-total" }}
{{- $types := list }}
{{- range dig $flag list $given }}
{{- $parts := splitList ":" . | reverse }}
{{- if gt (atoi (index $parts 1)) (atoi (first $parts)) }}
{{- fail (printf "settings.%s: in %s, the minimum is above the maximum" $flag .) }}
{{- else if and (eq $flag "gpu-total") (has (last $parts) $types) }}
{{- fail (printf "settings.gpu-total gives two limits for %s" (last $parts)) }}
{{- end }}
{{- $types = append $types (last $parts) }}
{{- end }}
{{- end }}

{{- $prices := dig "price" list $given }}
{{- range $type, $price := .Values.prices }}{{ $prices = append $prices (printf "%s=%s" $type (include "plimsoll.scalar" $price)) }}{{ end }}
{{- $types := list }}
{{- range $prices }}
{{- $type := splitList "=" . | first | trim | lower }}
{{- $price := splitList "=" . | last | trim | float64 }}
{{- if not (regexMatch `(?i)^\s*[^=/\s][^=/]*(/spot)?\s*=\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?\s*$` .) }}
{{- fail (printf "settings.price: %s is not TYPE[/spot]=AMOUNT" .) }}
{{- else if or (gt $price 1e6) (and (gt $price 0.0) (lt $price 1e-6)) }}
{{- fail (printf "prices: in %s, the price is neither 0 nor from 0.000001 to 1000000" .) }}
{{- else if has $type $types }}
{{- fail (printf "prices and settings.price give two prices for %s" $type) }}
{{- end }}
{{- $types = append $types $type }}
{{- end }}

{{- $seconds := dict }}
{{- range $flag, $default := dict "engine-timeout" "30s" "leader-elect-retry-period" "2s" "leader-elect-renew-deadline" "10s" "leader-elect-lease-duration" "15s" }}
{{- $text := dig $flag (list $default) $given | last }}
{{- range $.Values.actuator.extraArgs }}{{ if hasPrefix (printf "--%s=" $flag) . }}{{ $text = splitList "=" . | last }}{{ end }}{{ end }}
{{- $_ := set $seconds (trimPrefix "leader-elect-" $flag) (include "plimsoll.seconds" $text | float64) }}
{{- end }}
{{- $renew := get $seconds "renew-deadline" }}
{{- if eq (get $seconds "engine-timeout") 0.0 }}
{{- fail "settings.engine-timeout must be above zero" }}
{{- else if not (and (lt 0.0 (get $seconds "retry-period")) (lt (get $seconds "retry-period") $renew) (lt $renew (get $seconds "lease-duration"))) }}
{{- fail "settings.leader-elect-retry-period must be above zero and below leader-elect-renew-deadline, which must be below leader-elect-lease-duration; the defaults are 2s, 10s and 15s" }}
{{- end }}

{{- if and (include "plimsoll.steers" .) (not (include "plimsoll.mayEditPods" .)) }}
{{- fail "settings.steer needs Kubernetes 1.30, whose admission policies limit what may be changed of a pod" }}
{{- end }}

{{- range dig "status-config-map-name" list $given }}
{{- if regexMatch "^(plimsoll-(journal|holds|memory|history-.*)|cluster-autoscaler-priority-expander)$" . }}
{{- fail (printf "settings.status-config-map-name: the ConfigMap %s has another use" .) }}
{{- end }}
{{- end }}

{{- range $spec := .Values.autoDiscovery }}
{{- $keys := list }}
{{- range trimPrefix "clusterapi:" $spec | splitList "," | compact }}
{{- $key := splitList "=" . | first }}
{{- if has $key $keys }}
{{- fail (printf "autoDiscovery: in %s, %s is given twice" $spec $key) }}
{{- else if and (eq $key "namespace") (not (regexMatch "^namespace=[a-z0-9-]*$" .)) }}
{{- fail (printf "autoDiscovery: %s is not a namespace's name" .) }}
{{- end }}
{{- $keys = append $keys $key }}
{{- end }}
{{- end }}

{{- if eq .Values.tls.source "none" }}
{{- if hasPrefix "https:" .Values.engine.external.url }}
{{- fail "engine.external.url: https needs the actuator's certificate, and tls.source is none" }}
{{- else if regexMatch "^[0fF]" (dig "allow-plaintext" (list "true") $given | last) }}
{{- fail "settings.allow-plaintext cannot be off while tls.source is none" }}
{{- else if has (len (pick $given "tls-cert" "tls-key" "tls-ca")) (list 1 2) }}
{{- fail "settings.tls-cert, tls-key and tls-ca go together" }}
{{- end }}
{{- else }}
{{- /* A viewer could otherwise read another's key. */}}
{{- $secrets := list }}
{{- range $role := splitList " " (include "plimsoll.roles" .) }}
{{- $secret := include "plimsoll.secret" (list $ $role) }}
{{- if and (has $secret $secrets) (or (eq $role "viewer") (ne $.Values.tls.source "existing")) }}
{{- fail (printf "tls.secrets: the %s needs a Secret of its own, and %s is another's" $role $secret) }}
{{- end }}
{{- $secrets = append $secrets $secret }}
{{- end }}
{{- end }}
