{{- if .Values.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "probeguard.webhookMetadata" . }}
webhooks:
  {{- range $mode := list "enforce" "patch" "warn" "disabled" }}
  - {{ include "probeguard.webhookEntry" (dict "root" $ "webhook" "validate" "mode" $mode) | indent 4 | trim }}
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    {{- if eq $mode "disabled" }}
    {{- include "probeguard.doctorOnly" $ | nindent 4 }}
    {{- else }}
      {{- range include "probeguard.workloadResources" $ | fromYamlArray }}
      - apiGroups: [{{ quote .group }}]
        apiVersions: [{{ .version }}]
        resources: {{ toJson .resources }}
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- end }}
    # What cannot be refused needs no call, so it cannot be held up either.
    matchConditions:
      - {{ include "probeguard.hasNoController" $ | indent 8 | trim }}
      - name: template-is-new
        expression: oldObject == null || object.?spec.?template != oldObject.?spec.?template
      {{- with include "probeguard.isNotExcluded" $ }}
      - {{ indent 8 . | trim }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
