{{- if (include "probeguard.observer.values" . | fromYaml).enabled }}
apiVersion: v1
kind: Service
{{ include "probeguard.observer.metadata" (dict "root" .) }}
spec:
  selector: {{- include "probeguard.observer.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 8080, targetPort: health }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "probeguard.observer.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{- include "probeguard.observer.selector" . | nindent 6 }}
  endpoints:
    - { port: metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
{{- end }}
