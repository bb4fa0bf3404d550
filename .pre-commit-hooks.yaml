# A changed template or patch means nothing alone, so the hook takes folders and not the changed files.
- id: probeguard
  name: probeguard
  description: Check the probes and shutdowns of manifests, Helm charts, Kustomize overlays and Dockerfiles
  language: node
  entry: probeguard check
  args: [.]
  pass_filenames: false
  files: (?i)\.(ya?ml|json|tpl)$|(docker|container)file|Kustomization$
