# Tenure's configuration. Paths are relative to this file, and `tenure doctor` checks it.
# Tenure takes a change up while it runs, and says so if one needs a restart.
# Every credential is { env: NAME }, { file: PATH } or { secret: NAME }, which is a file in secretsDir.

# The API, the dashboard and /metrics. Beyond loopback, set tls too.
listen: 127.0.0.1:7400
# tls: { cert: tls.crt, key: tls.key }

# Neither belongs in version control.
dataDir: .tenure
secretsDir: secrets

# Beside the admin token, which is TENURE_TOKEN or else the file `token` in dataDir.
# tokens:
#   ci: { role: admin, token: { env: CI_TOKEN } }
#   support: { role: read-only, token: { secret: support-token } }

# Single sign-on, with OpenID Connect.
# oidc:
#   issuer: https://login.example
#   clientId: tenure
#   grants:
#     - { claims: { groups: platform }, role: admin }

# For Prometheus. It opens /metrics and nothing else.
# metricsToken: { secret: metrics-token }

# Encrypts what Tenure keeps in Temporal. Make a key with: openssl rand -base64 32
# encryption: { keys: [{ secret: payload-key }] }

# Without an address, `tenure serve` runs a Temporal server of its own on these ports.
temporal:
  port: 7233
  uiPort: 8233
  # address: temporal.example:7233
  # namespace: tenure

# A machine names one of these as its provider.
providers:
  # For trying Tenure: each instance is a small process on this computer.
  local: { type: local }
  # Real VMs on one Linux computer: this one, or another with uri: qemu+ssh://user@host/system
  # lab: { type: libvirt, uri: 'qemu:///system', pool: default }
  # aws: { type: ec2, region: eu-west-1 }
  # google: { type: gce, project: my-project }
  # hv: { type: harvester, kubeconfig: { secret: harvester-kubeconfig }, namespace: default }
  # one: { type: opennebula, endpoint: 'https://one.example:2633/RPC2', auth: { env: ONE_AUTH } }
  # pve: { type: proxmox, endpoint: 'https://pve.example:8006', token: { env: PVE_TOKEN } }
  # vcenter: { type: vsphere, endpoint: 'https://vcenter.example', user: tenure, password: { secret: vcenter } }
