# A highly available cluster on libvirt, from nothing. docs/tutorial.md walks through it.
apiVersion: tenure/v1
kind: Cluster
metadata: { name: demo }
spec:
  distribution: kubeadm
  version: v1.33.4 # Changing this line upgrades the cluster.
  endpoint: { host: 192.168.122.5, virtualIp: true } # An unused address, outside the network's DHCP range.
  network: { pods: 10.244.0.0/16, services: 10.96.0.0/12 }
  addons: [{ secret: network-plugin.yaml }]
---
apiVersion: tenure/v1
kind: Pool
metadata: { name: control-plane }
spec:
  replicas: 3
  template:
    provider: lab
    instance: { image: 'kubernetes-{{version}}.qcow2', cpu: 2, memory: 2Gi }
    cluster: demo
    roles: [control-plane]
---
apiVersion: tenure/v1
kind: Pool
metadata: { name: workers }
spec:
  replicas: 2
  template:
    provider: lab
    instance: { image: 'kubernetes-{{version}}.qcow2', cpu: 2, memory: 2Gi }
    cluster: demo
