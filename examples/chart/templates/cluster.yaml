{{- if not (or .Values.cluster.endpoint .Values.cluster.kubeconfig) }}
{{- fail "Set cluster.endpoint to have Tenure found the cluster, or cluster.kubeconfig for one that exists." }}
{{- end }}
apiVersion: tenure.internal/v1
kind: Cluster
metadata:
  name: {{ quote .Release.Name }}
  {{- include "cluster.metadata" . | nindent 2 }}
spec: {{- toYaml .Values.cluster | nindent 2 }}
