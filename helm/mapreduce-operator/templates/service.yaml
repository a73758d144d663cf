# Workers try each address until they find the leader, so every replica is listed.
apiVersion: v1
kind: Service
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "mapreduce.selector" . | nindent 4 }}
  ports:
    # Told that this is gRPC, Istio would read the encrypted bytes as HTTP/2.
    - {name: tls, port: 7070, appProtocol: tls}
    - {name: http, port: 8080}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mapreduce.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "mapreduce.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "mapreduce.selector" . | nindent 6 }}
  endpoints:
    # A job's series keep the job's namespace, not the operator's.
    - {port: http, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
