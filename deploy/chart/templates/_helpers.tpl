{{/* The labels that select the pods of a component. */}}
{{- define "tenure.selector" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* What the pods of all components have in common. It takes `root` and `component`. */}}
{{- define "tenure.pod" -}}
{{- $own := index .root.Values .component -}}
metadata:
  labels: {{- include "tenure.selector" .component | nindent 4 }}
  {{- with $own.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  {{- with .root.Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with pick $own "nodeSelector" "tolerations" "affinity" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* What their containers have in common. It takes the same. */}}
{{- define "tenure.container" -}}
{{- $image := .root.Values.image -}}
name: {{ .component }}
image: {{ printf "%s:%s" (required "Set image.repository to where you have pushed Tenure's image." $image.repository) (toString (default .root.Chart.AppVersion $image.tag)) | quote }}
resources: {{- toYaml (index .root.Values .component).resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}
