# The release's name is the cluster's, and begins the name of each pool. docs/how-to/many-clusters.md has the steps.

# The Cluster's spec. Each release adds an endpoint of its own, such as { host: 192.168.122.5, virtualIp: true }.
cluster:
  distribution: kubeadm
  version: v1.34.3
  addons: [{ secret: network-plugin.yaml }]

# What the machines of all pools have in common.
template:
  provider: lab
  instance: { image: 'kubernetes-{{version}}.qcow2', cpu: 2, memory: 2Gi }

# Each Pool's spec. Its template is laid over the common one. Set a pool to null to leave it out.
pools:
  control-plane:
    replicas: 3
    template: { roles: [control-plane] }
  workers:
    replicas: 2

# With delete, the controller destroys the machines of an object that is deleted, such as by helm uninstall.
onDelete: keep
