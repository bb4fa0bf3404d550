apiVersion: v1
kind: ServiceAccount
{{ include "probeguard.metadata" (dict "root" .) }}
automountServiceAccountToken: false
