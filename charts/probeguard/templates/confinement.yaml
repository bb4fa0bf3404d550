{{- if eq .Values.tls.source "self" }}
{{- $name := include "probeguard.fullname" . }}
# Whoever may patch a webhook configuration can redirect it and own the cluster, and RBAC cannot name a field.
# The expressions walk the keys that are there, so they also cover fields that Kubernetes adds later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ['*']
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: sent-by-probeguard
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - message: probeguard may change nothing but caBundle
      expression: >-
        {{ include "probeguard.sameExcept" (list "object.metadata" "oldObject.metadata" "'generation', 'managedFields'") }}
        && object.?webhooks.orValue([]).map(w, w.name) == oldObject.?webhooks.orValue([]).map(w, w.name)
        && object.?webhooks.orValue([]).all(w, oldObject.webhooks.all(o, o.name != w.name ||
        {{ include "probeguard.sameExcept" (list "w" "o" "'clientConfig'") }}
        && {{ include "probeguard.sameExcept" (list "w.clientConfig" "o.clientConfig" "'caBundle'") }}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true) }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
---
# Kubernetes would fill a Secret of the type service-account-token with the token of any account in the namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true "suffix" "-secret") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE] }
  matchConditions:
    - name: sent-by-probeguard
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - message: probeguard may create only an Opaque Secret
      expression: object.type == 'Opaque'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true "suffix" "-secret") }}
spec:
  policyName: {{ print $name "-secret" | quote }}
  validationActions: [Deny]
{{- end }}

{{- /* CEL for "these two objects are equal but for these keys". Takes a list: the two objects, then the keys. */}}
{{- define "probeguard.sameExcept" -}}
[dyn({{ index . 0 }}), dyn({{ index . 1 }})].all(side, side.all(key, key in [{{ index . 2 }}] || dyn({{ index . 0 }})[?key] == dyn({{ index . 1 }})[?key]))
{{- end }}
