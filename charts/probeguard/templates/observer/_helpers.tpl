{{/* The observer's values. `helm upgrade --reuse-values` from a release without them brings no default, so they are repeated here. */}}
{{- define "probeguard.observer.values" -}}
{{- $resources := dict "requests" (dict "cpu" "20m" "memory" "128Mi") "limits" (dict "memory" "512Mi") -}}
{{- $values := dict "enabled" true "resources" $resources "writesPerSecond" 10 "policyReports" true "priorityClassName" "" -}}
{{- range $key, $value := .Values.observer }}{{ $_ := set $values $key $value }}{{ end -}}
{{ toYaml $values }}
{{- end -}}

{{- define "probeguard.observer.name" -}}
{{ include "probeguard.fullname" . | trunc 54 | trimSuffix "-" }}-observer
{{- end -}}

{{/* Another name than the webhook's, so that its Service, its budget and its NetworkPolicy do not select these Pods. */}}
{{- define "probeguard.observer.selector" -}}
app.kubernetes.io/name: probeguard-observer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes what probeguard.metadata does, and optionally a name. */}}
{{- define "probeguard.observer.metadata" -}}
{{- $metadata := (include "probeguard.metadata" . | fromYaml).metadata -}}
{{- $_ := set $metadata "name" (.name | default (include "probeguard.observer.name" .root)) -}}
{{- $_ := set $metadata "labels" (merge (include "probeguard.observer.selector" .root | fromYaml) $metadata.labels) -}}
{{ dict "metadata" $metadata | toYaml }}
{{- end -}}
