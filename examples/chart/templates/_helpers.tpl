{{/* The chart's version is no label, because a pool gives each change of its labels to all its machines. */}}
{{- define "cluster.metadata" -}}
labels:
  app.kubernetes.io/instance: {{ quote .Release.Name }}
annotations:
  tenure.internal/on-delete: {{ quote .Values.onDelete }}
{{- end }}
