{{- if eq .Values.tls.source "self" }}
{{- $name := include "probeguard.fullname" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "probeguard.metadata" (dict "root" .) }}
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [{{ include "probeguard.secretName" . | quote }}]
    # A server-side apply names what it creates, so this one Secret can be made again. confinement.yaml fixes its type.
    verbs: [get, update, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "probeguard.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  # confinement.yaml narrows this to caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name | quote }}]
    verbs: [get, patch]
{{- range $kind := list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "probeguard.metadata" (dict "root" $ "clusterScoped" (eq $kind "ClusterRole")) }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ $.Release.Namespace | quote }} }
{{- end }}
{{- end }}
