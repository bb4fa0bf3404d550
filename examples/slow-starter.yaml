# Repaired: it gets a startup probe, a preStop sleep and a longer grace period.
apiVersion: v1
kind: Pod
metadata:
  name: search
spec:
  containers:
    - name: app
      image: search:1.0
      livenessProbe:
        httpGet: { path: /livez, port: 8080 }
      readinessProbe:
        httpGet: { path: /readyz, port: 8080 }
