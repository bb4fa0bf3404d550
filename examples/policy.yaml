# For --policy. In the chart's values, the same goes under `policy:`.
mode: enforce
rules:
  shared-endpoint: { action: patch }
overrides:
  - { namespaces: [edge-*], rules: { missing-prestop: { sleepSeconds: 60 } } }
exemptions:
  - { images: [registry.example/vendor/*], rules: [shared-endpoint], reason: vendor image, until: 2027-06-30 }
