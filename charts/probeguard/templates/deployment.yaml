{{- include "probeguard.checkValues" . -}}
apiVersion: apps/v1
kind: Deployment
{{ include "probeguard.metadata" (dict "root" .) }}
spec:
  replicas: {{ int .Values.replicas }}
  # Gives the Service time to route to a new replica before an old one goes, or `helm --wait` returns.
  minReadySeconds: 3
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica cannot share a node's ports with an old one, and there may be no spare node.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
    {{- else }}
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels: {{- include "probeguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "probeguard.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- $checksum := dict "checksum/policy" (include "probeguard.policy" . | sha256sum) }}
      annotations: {{- merge $checksum (.Values.podAnnotations | default dict) (.Values.commonAnnotations | default dict) | toYaml | nindent 8 }}
    spec: {{- include "probeguard.podSpec" . | nindent 6 }}
