{{- if .Values.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "probeguard.webhookMetadata" . }}
webhooks:
  {{- range $mode := list "enforce" "patch" "warn" "disabled" }}
  - {{ include "probeguard.webhookEntry" (dict "root" $ "webhook" "mutate" "mode" $mode) | indent 4 | trim }}
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    {{- if has $mode (list "warn" "disabled") }}
    {{- include "probeguard.doctorOnly" $ | nindent 4 }}
    {{- else }}
    # A Job's Pods are out of scope. Unlike a matchCondition, a selector costs the other Pods nothing.
    objectSelector:
      matchExpressions:
        - { key: batch.kubernetes.io/job-name, operator: DoesNotExist }
    {{- with include "probeguard.isNotExcluded" $ }}
    matchConditions:
      - {{ indent 8 . | trim }}
    {{- end }}
    {{- end }}
  {{- end }}
  # Lets a patched Pod's file be applied again, in every mode. Labels and finalizers never wait for it.
  - {{ include "probeguard.webhookEntry" (dict "root" $ "webhook" "mutate") | indent 4 | trim }}
    rules:
      - { apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced }
    matchConditions:
      - {{ include "probeguard.hasNoController" $ | indent 8 | trim }}
      - name: was-patched-and-spec-differs
        expression: "'probeguard/patched' in oldObject.metadata.?annotations.orValue({}) && object.spec != oldObject.spec"
{{- end }}
