apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
namePrefix: green-
patches:
  - target: { kind: Cluster }
    patch: '[{ "op": "replace", "path": "/spec/endpoint/host", "value": "192.168.122.7" }]'
