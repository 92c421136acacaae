# What the clusters have in common. Each folder beside this one gives it a name prefix and an endpoint.
apiVersion: tenure.internal/v1
kind: Cluster
metadata: { name: cluster }
spec:
  distribution: kubeadm
  version: v1.34.3
  endpoint: { host: 192.168.122.5, virtualIp: true }
  addons: [{ secret: network-plugin.yaml }]
---
apiVersion: tenure.internal/v1
kind: Pool
metadata: { name: control-plane }
spec:
  replicas: 3
  template:
    provider: lab
    instance: { image: 'kubernetes-{{version}}.qcow2', cpu: 2, memory: 2Gi }
    cluster: cluster
    roles: [control-plane]
---
apiVersion: tenure.internal/v1
kind: Pool
metadata: { name: workers }
spec:
  replicas: 2
  template:
    provider: lab
    instance: { image: 'kubernetes-{{version}}.qcow2', cpu: 2, memory: 4Gi }
    cluster: cluster
