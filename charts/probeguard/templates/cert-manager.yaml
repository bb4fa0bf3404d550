{{- if eq .Values.tls.source "cert-manager" }}
{{- $name := include "probeguard.fullname" . }}
{{- if not .Values.tls.issuerRef }}
# A CA of its own, because a self-signed certificate would change caBundle at every renewal, ahead of the replicas.
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "probeguard.metadata" (dict "root" . "suffix" "-selfsigned") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "probeguard.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  isCA: true
  commonName: probeguard CA
  duration: 87600h
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  secretName: {{ $name }}-ca
  issuerRef: { kind: Issuer, name: {{ $name }}-selfsigned }
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "probeguard.metadata" (dict "root" . "suffix" "-ca") }}
spec:
  ca: { secretName: {{ $name }}-ca }
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "probeguard.metadata" (dict "root" .) }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Always }
  secretName: {{ include "probeguard.secretName" . }}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toJson }}
{{- end }}
