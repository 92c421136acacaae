{{- if .Values.service }}
{{- range $component := list "api" "worker" }}
{{- $own := index $.Values $component }}
{{- $part := dict "root" $ "component" $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tenure-{{ $component }}, namespace: {{ quote $.Release.Namespace }} }
spec:
  replicas: {{ $own.replicas }}
  {{- if eq $component "worker" }}
  # An old Temporal worker cannot read what a new one writes, so the two must not run together.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "tenure.selector" $component | nindent 6 }}
  template:
    {{- include "tenure.pod" $part | nindent 4 }}
      {{- /* Only an API that reads this cluster's keys, to check pods' identity tokens, needs a token of its own. */}}
      {{- $workloads := dig "oidc" "workloads" list $.Values.config | toJson }}
      automountServiceAccountToken: {{ and (eq $component "api") (contains "/kubernetes.io/serviceaccount/" $workloads) }}
      containers:
        - {{- include "tenure.container" $part | nindent 10 }}
          args: [{{ $component }}]
          env:
            {{- if eq $component "api" }}
            - name: TENURE_TOKEN
              valueFrom: { secretKeyRef: { name: {{ quote $.Values.secrets.admin }}, key: token } }
            {{- end }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports: [{ name: https, containerPort: 7400 }]
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe: { httpGet: { path: /healthz, port: https, scheme: HTTPS }, timeoutSeconds: 10 }
          readinessProbe: { httpGet: { path: /readyz, port: https, scheme: HTTPS }, timeoutSeconds: 10 }
          # A mount with subPath would never see a change.
          volumeMounts:
            - { name: config, mountPath: /etc/tenure }
            - { name: secrets, mountPath: /run/tenure/secrets }
            - { name: keys, mountPath: /run/tenure/keys }
            - { name: tls, mountPath: /run/tenure/tls }
            - { name: snapshots, mountPath: /var/lib/tenure }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: tenure } }
        - { name: secrets, secret: { secretName: {{ quote $.Values.secrets.named }}, defaultMode: 288 } } # 0440
        - { name: keys, secret: { secretName: {{ quote $.Values.secrets.keys }}, defaultMode: 288 } }
        - { name: tls, secret: { secretName: {{ quote $.Values.secrets.tls }}, defaultMode: 288 } }
        - { name: snapshots, persistentVolumeClaim: { claimName: tenure-snapshots } }
        - { name: tmp, emptyDir: {} }
{{- end }}
{{- end }}
