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
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [replicationcontrollers]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets, daemonsets, replicasets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        resources: [rollouts]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    # What cannot be refused needs no call, so it cannot be held up either.
    matchConditions:
      - {{ include "probeguard.hasNoController" $ | indent 8 | trim }}
      - name: template-is-new
        expression: oldObject == null || object.?spec.?template != oldObject.?spec.?template
    {{- end }}
  {{- end }}
{{- end }}
