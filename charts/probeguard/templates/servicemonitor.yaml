{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "probeguard.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "probeguard.selector" . | nindent 6 }}
  endpoints:
    - { port: metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
