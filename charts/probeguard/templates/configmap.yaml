apiVersion: v1
kind: ConfigMap
{{ include "probeguard.metadata" (dict "root" .) }}
data:
  policy.yaml: |
    {{- include "probeguard.policy" . | nindent 4 }}
