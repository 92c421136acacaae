# docs/how-to/run-in-production.md has the steps. Install one release in a namespace, and not on machines that it manages.

image:
  # Build the Dockerfile, and push it to a registry of yours.
  repository: ''
  # The default is the chart's appVersion.
  tag: ''
  pullSecrets: []

# Set it to false to run only the controller, for a Tenure that is elsewhere.
service: true

# Tenure's configuration. The pods take a change up by themselves. Helm reads a bare `on` as true, so put that in quotes.
config:
  listen: 0.0.0.0:7400
  workerListen: 0.0.0.0:7400
  tls: { cert: /run/tenure/tls/tls.crt, key: /run/tenure/tls/tls.key }
  metricsToken: { file: /run/tenure/keys/metrics-token }
  encryption: { keys: [{ file: /run/tenure/keys/encryption-key }] }
  secretsDir: /run/tenure/secrets
  snapshotsDir: /var/lib/tenure/snapshots
  dataDir: /tmp/tenure
  temporal:
    address: temporal-frontend.tenure-temporal.svc:7233
    namespace: tenure
  # Such as one: { type: opennebula, endpoint: 'https://one.example:2633/RPC2', auth: { secret: one-auth } }
  providers: {}

# The Secrets that you make. The pods wait until they exist.
secrets:
  # Each of its keys is a secret that the configuration and the manifests can name.
  named: tenure
  # It has encryption-key, metrics-token and any controller-token, which no manifest can name.
  keys: tenure-keys
  # It has the admin token, as `token`.
  admin: tenure-admin
  # A certificate for tenure.NAMESPACE.svc, and for any other name that clients use.
  tls: tenure-tls

# The volume for etcd snapshots. Any Temporal worker writes them and any API reads them, so it is ReadWriteMany.
snapshots:
  size: 20Gi
  storageClass: ''

# Temporal and its UI have no authentication, and can delete every machine. So only the API and the Temporal workers may
# reach this namespace, which must exist. Make it empty for a Temporal that is outside the cluster.
temporalNamespace: tenure-temporal

# Each of the three also takes env, podAnnotations, nodeSelector, tolerations and affinity.
api:
  replicas: 2
  resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 1Gi } }
worker:
  replicas: 2
  resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 1Gi } }

# docs/how-to/gitops.md has the steps.
controller:
  enabled: false
  # The namespaces whose objects it serves. Without any, it serves all.
  namespaces: []
  # The default is this release's API. It trusts the system's authorities, and any ca.crt in the Secret `secrets.tls`.
  url: ''
  # With an audience, it signs in with its pod's identity token. Without one, it uses controller-token in `secrets.keys`.
  audience: ''
  replicas: 1
  resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 512Mi } }
