{{- if and .Values.networkPolicy.enabled (include "probeguard.observer.values" . | fromYaml).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "probeguard.observer.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "probeguard.observer.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 8080 }]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  # The API server, on the ports that distributions give it.
  egress:
    - ports: [{ port: 443 }, { port: 6443 }, { port: 8443 }, { port: 16443 }]
{{- end }}
