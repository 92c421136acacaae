{{- /* The definitions are not in the chart, so that an uninstall deletes no object. `tenure controller --print-crds` prints them. */}}
{{- if .Values.controller.enabled }}
{{- $own := .Values.controller }}
{{- $part := dict "root" . "component" "controller" }}
{{- if not (or .Values.service $own.url) }}
{{- fail "Set controller.url, because this release has no API." }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: tenure-controller, namespace: {{ quote .Release.Namespace }} }
{{- range $namespace := $own.namespaces | default (list "") | uniq }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "name" (printf "tenure-controller-%s" $.Release.Namespace) }}
{{- if $namespace }}
{{- $_ := set $metadata "namespace" (toString $namespace) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  # It patches an object only to set or remove its finalizer.
  - apiGroups: [tenure.internal]
    resources: [machines, pools, clusters, addresspools]
    verbs: [get, list, watch, patch]
  - apiGroups: [tenure.internal]
    resources: [machines/status, pools/status, clusters/status, addresspools/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ $metadata.name }} }
subjects: [{ kind: ServiceAccount, name: tenure-controller, namespace: {{ quote $.Release.Namespace }} }]
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tenure-controller, namespace: {{ quote .Release.Namespace }} }
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels: {{- include "tenure.selector" "controller" | nindent 6 }}
  template:
    {{- include "tenure.pod" $part | nindent 4 }}
      serviceAccountName: tenure-controller
      containers:
        - {{- include "tenure.container" $part | nindent 10 }}
          args:
            - controller
            {{- range $own.namespaces }}
            - {{ printf "--namespace=%v" . | quote }}
            {{- end }}
          env:
            - name: TENURE_URL
              value: {{ $own.url | default (printf "https://tenure.%s.svc:7400" .Release.Namespace) | quote }}
            - { name: TENURE_TOKEN_FILE, value: /run/tenure/token }
            - { name: NODE_EXTRA_CA_CERTS, value: /run/tenure/ca.crt }
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - { name: access, mountPath: /run/tenure }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # It gets one key of each Secret, and so neither the encryption key nor the certificate's.
        - name: access
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- if $own.audience }}
              - serviceAccountToken: { audience: {{ quote $own.audience }}, path: token }
              {{- else }}
              - secret: { name: {{ quote .Values.secrets.keys }}, items: [{ key: controller-token, path: token }] }
              {{- end }}
              - secret: { name: {{ quote .Values.secrets.tls }}, optional: true, items: [{ key: ca.crt, path: ca.crt }] }
        - { name: tmp, emptyDir: {} }
{{- end }}
