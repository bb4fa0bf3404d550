{{- $observer := include "probeguard.observer.values" . | fromYaml }}
{{- if $observer.enabled }}
{{- $name := include "probeguard.observer.name" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "probeguard.observer.metadata" (dict "root" .) }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "probeguard.observer.metadata" (dict "root" . "clusterScoped" true) }}
rules:
  - { apiGroups: [''], resources: [pods, namespaces], verbs: [list, watch] }
  - { apiGroups: [''], resources: [events], verbs: [list, watch, create] }
  {{- range include "probeguard.workloadResources" . | fromYamlArray }}
  - { apiGroups: [{{ quote .group }}], resources: {{ toJson .resources }}, verbs: [list, watch] }
  {{- end }}
  - { apiGroups: [probeguard.dev], resources: [probereports], verbs: [get, list, watch, create, update] }
  {{- if $observer.policyReports }}
  - { apiGroups: [wgpolicyk8s.io], resources: [policyreports], verbs: [list, watch, create, update, delete] }
  - { apiGroups: [openreports.io], resources: [reports], verbs: [list, watch, create, update, delete] }
  # For its uid. This role owns those reports, so that uninstalling deletes them.
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ quote $name }}], verbs: [get] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "probeguard.observer.metadata" (dict "root" . "clusterScoped" true) }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }} }
{{- /* Whoever may view a namespace may read its reports, and whoever may edit it may clear one. */}}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "delete") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{- $labels := dict (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true" }}
{{ include "probeguard.observer.metadata" (dict "root" $ "clusterScoped" true "name" (printf "%s-%s" $name $role) "labels" $labels) }}
rules:
  - { apiGroups: [probeguard.dev], resources: [probereports], verbs: {{ toJson $verbs }} }
{{- end }}
{{- end }}
