{{- range $name, $pool := .Values.pools }}
{{- if not (kindIs "invalid" $pool) }}
{{- $template := mergeOverwrite (deepCopy $.Values.template) ($pool.template | default dict) (dict "cluster" $.Release.Name) }}
---
apiVersion: tenure.internal/v1
kind: Pool
metadata:
  name: {{ printf "%s-%s" $.Release.Name $name | quote }}
  {{- include "cluster.metadata" $ | nindent 2 }}
spec: {{- set (deepCopy $pool) "template" $template | toYaml | nindent 2 }}
{{- end }}
{{- end }}
