{{- if eq .Values.tls.source "self" }}
# The replicas fill it. With no `data` here, an upgrade leaves their certificate alone.
apiVersion: v1
kind: Secret
{{ include "probeguard.metadata" (dict "root" . "suffix" "-tls") }}
type: Opaque
{{- end }}
