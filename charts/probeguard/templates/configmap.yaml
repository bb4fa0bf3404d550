apiVersion: v1
kind: ConfigMap
{{ include "probeguard.metadata" (dict "root" .) }}
data:
  policy.yaml: |
    {{- toYaml (.Values.policy | default dict) | nindent 4 }}
