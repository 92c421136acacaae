# Machines on the `local` provider, where each instance is a small process on this computer.
apiVersion: tenure/v1
kind: Machine
metadata:
  name: web-1
  labels: { tier: web }
spec:
  provider: local
  instance: { bootDelay: 1s }
---
apiVersion: tenure/v1
kind: Machine
metadata:
  name: db-1
  labels: { tier: db }
spec:
  provider: local
  instance: { bootDelay: 2s, shutdownDelay: 3s }
  userData: |
    #cloud-config
    packages: [postgresql]
---
# Kill one of this pool's instances, and it is replaced: its process ID is in `tenure get machines`.
apiVersion: tenure/v1
kind: Pool
metadata:
  name: worker
spec:
  replicas: 3
  naming: ordinal
  template:
    provider: local
    instance: { bootDelay: 1s }
