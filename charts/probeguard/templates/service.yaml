apiVersion: v1
kind: Service
{{ include "probeguard.metadata" (dict "root" .) }}
spec:
  selector: {{- include "probeguard.selector" . | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
    - { name: metrics, port: 8080, targetPort: health }
