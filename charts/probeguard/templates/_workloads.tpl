{{/* `npm run generate` writes this from src/policy/pod/kinds.ts. */}}
{{- define "probeguard.workloadResources" -}}
- {"group":"apps","version":"v1","resources":["deployments","statefulsets","daemonsets","replicasets"]}
- {"group":"","version":"v1","resources":["replicationcontrollers"]}
- {"group":"argoproj.io","version":"v1alpha1","resources":["rollouts"]}
- {"group":"apps.openshift.io","version":"v1","resources":["deploymentconfigs"]}
{{- end -}}
