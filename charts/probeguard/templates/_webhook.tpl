{{- define "probeguard.webhookMetadata" -}}
{{- $annotations := deepCopy (.Values.webhookAnnotations | default dict) -}}
{{- if eq .Values.tls.source "cert-manager" -}}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace (include "probeguard.fullname" .)) -}}
{{- end -}}
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true "annotations" $annotations) }}
{{- end -}}

{{/*
What every entry has. Takes a dict: root, webhook, and the mode unless the entry is for all of them.
The entries are the same whatever the values, so an upgrade never adds one that has no caBundle yet.
*/}}
{{- define "probeguard.webhookEntry" -}}
{{- $values := .root.Values -}}
name: {{ .mode | default "reapply" }}.{{ .webhook }}.probeguard
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ $values.failurePolicy }}
timeoutSeconds: {{ int $values.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "probeguard.fullname" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
    path: /{{ .webhook }}{{ with .mode }}/{{ . }}{{ end }}
  {{- if eq $values.tls.source "secret" }}
  caBundle: {{ required "tls.source is secret, so tls.caBundle is required" $values.tls.caBundle | b64enc }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ include "probeguard.excludedNamespaces" .root }}
    {{- if .mode }}
    - key: probeguard/mode
      {{- if eq .mode (dig "mode" "enforce" ($values.policy | default dict)) }}
      {{- /* The policy's own mode also takes the namespaces with no label, or an unknown one. */}}
      operator: NotIn
      values: {{ without (list "enforce" "patch" "warn" "disabled") .mode | toJson }}
      {{- else }}
      operator: In
      values: [{{ .mode }}]
      {{- end }}
    {{- end }}
{{- end -}}

{{/* For a mode in which this webhook has nothing to do: only the doctor's Pod is worth a call. */}}
{{- define "probeguard.doctorOnly" -}}
objectSelector:
  matchExpressions:
    - { key: probeguard/doctor, operator: Exists }
{{- end -}}

{{/* A matchCondition for the policy's excludedNamespaces, or nothing. Their Pods must not wait for a dead webhook. */}}
{{- define "probeguard.isNotExcluded" -}}
{{- with (include "probeguard.policy" . | fromYaml).excludedNamespaces -}}
name: namespace-is-not-excluded
expression: {{ printf "!request.namespace.matches('^(%s)$')" (join "|" . | replace "*" ".*") | quote }}
{{- end -}}
{{- end -}}

{{- define "probeguard.hasNoController" -}}
name: has-no-controller
expression: '!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))'
{{- end -}}
