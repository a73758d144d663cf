{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "mapreduce.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
    - ports: [{port: 7070}]
      from:
        - podSelector:
            matchExpressions: [{key: mapreduce.dev/worker, operator: Exists}]
          {{- with .Values.namespaces }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
{{- range concat .Values.namespaces .Values.networkPolicy.workerNamespaces | uniq }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "mapreduce.name" $ }}-workers
  namespace: {{ . | quote }}
  labels: {{- include "mapreduce.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchExpressions: [{key: mapreduce.dev/worker, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7071}]
      from:
        - podSelector:
            matchExpressions: [{key: mapreduce.dev/worker, operator: Exists}]
{{- end }}
{{- end }}
