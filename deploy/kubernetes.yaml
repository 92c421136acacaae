# Tenure's API and Temporal workers, against a Temporal cluster. Do not run them on machines that they manage.
# Push the image, set it and the configuration below, and make the Secret `tenure`. Each of its keys is a secret:
#   kubectl -n tenure create secret generic tenure --from-literal admin-token=… --from-literal one-auth=…
apiVersion: v1
kind: Namespace
metadata:
  name: tenure
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: tenure, namespace: tenure }
data:
  tenure.yaml: |
    listen: 0.0.0.0:7400
    workerListen: 0.0.0.0:7400
    secretsDir: /run/tenure
    temporal:
      address: temporal-frontend.temporal.svc:7233
      namespace: tenure
    providers:
      one: { type: opennebula, endpoint: 'https://one.example:2633/RPC2', auth: { secret: one-auth } }
---
apiVersion: v1
kind: Service
metadata: { name: tenure, namespace: tenure }
spec:
  selector: { app.kubernetes.io/name: tenure, app.kubernetes.io/component: api }
  ports: [{ name: http, port: 7400 }]
  # A sign-in code is known only to the pod that made it.
  sessionAffinity: ClientIP
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tenure-api, namespace: tenure }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: tenure, app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tenure, app.kubernetes.io/component: api }
      annotations: { prometheus.io/scrape: 'true', prometheus.io/port: '7400' }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: { runAsNonRoot: true, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: api
          image: registry.example/tenure:0.1.0
          args: [api]
          env:
            - { name: TENURE_TOKEN, valueFrom: { secretKeyRef: { name: tenure, key: admin-token } } }
          ports: [{ name: http, containerPort: 7400 }]
          livenessProbe:
            { httpGet: { path: /healthz, port: http }, initialDelaySeconds: 15, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 1Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tenure }
            - { name: secrets, mountPath: /run/tenure }
      volumes:
        - { name: config, configMap: { name: tenure } }
        - { name: secrets, secret: { secretName: tenure, defaultMode: 288 } } # 0440
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tenure-worker, namespace: tenure }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: tenure, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tenure, app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: 'true', prometheus.io/port: '7400' }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext: { runAsNonRoot: true, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: worker
          image: registry.example/tenure:0.1.0
          args: [worker]
          ports: [{ name: http, containerPort: 7400 }]
          livenessProbe:
            { httpGet: { path: /healthz, port: http }, initialDelaySeconds: 15, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 10 }
          resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 1Gi } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tenure }
            - { name: secrets, mountPath: /run/tenure }
      volumes:
        - { name: config, configMap: { name: tenure } }
        - { name: secrets, secret: { secretName: tenure, defaultMode: 288 } } # 0440
