{{- if .Values.service }}
{{- if not .Values.config.providers }}
{{- fail "Set config.providers to the platforms on which Tenure makes machines." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: { name: tenure, namespace: {{ quote .Release.Namespace }} }
data:
  tenure.yaml: | {{- toYaml .Values.config | nindent 4 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tenure-snapshots
  namespace: {{ quote .Release.Namespace }}
  # The clusters outlive the release, and these may be their only snapshots.
  annotations: { helm.sh/resource-policy: keep }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: {{ quote .Values.snapshots.size }} } }
  {{- with .Values.snapshots.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: { name: tenure, namespace: {{ quote .Release.Namespace }} }
spec:
  selector: {{- include "tenure.selector" "api" | nindent 4 }}
  ports:
    - { name: https, port: 7400 }
    # It answers once the configuration has `autoscaler`.
    - { name: autoscaler, port: 8086 }
  # A sign-in code is known only to the pod that made it.
  sessionAffinity: ClientIP
{{- with .Values.temporalNamespace }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-tenure
  namespace: {{ quote . }}
  # Temporal outlives the release, and must stay closed.
  annotations: { helm.sh/resource-policy: keep }
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: {} }]
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: {{ quote $.Release.Namespace }} } }
          podSelector:
            matchLabels: { app.kubernetes.io/name: tenure }
            matchExpressions: [{ key: app.kubernetes.io/component, operator: In, values: [api, worker] }]
      ports: [{ port: 7233 }]
{{- end }}
{{- end }}
