{{- if has .Release.Namespace .Values.namespaces }}
{{- fail "namespaces may not list the operator's own, where a job could mount its credentials" }}
{{- end }}
{{- $image := .Values.workers.image | default (include "mapreduce.image" .) }}
{{- $config := pick .Values "clusterDomain" "namespaces" "leaseSeconds" "logLevel" "policy" }}
{{- $_ := set $config "workers" (set (deepCopy .Values.workers) "image" $image) }}
{{- $_ := set $config "name" (include "mapreduce.name" .) }}
{{- $_ := set $config "namespace" .Release.Namespace }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "mapreduce.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mapreduce.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "mapreduce.name" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext: {{ toJson .Values.podSecurityContext }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "mapreduce.selector" . | nindent 20 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "mapreduce.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, mapreduce_operator.kube]
          env:
            # Each TLS connection has large buffers. On the heap, their churn fragments it.
            - {name: MALLOC_MMAP_THRESHOLD_, value: "65536"}
            - {name: MALLOC_ARENA_MAX, value: "2"}
            # Doubled, a dollar is left alone by the kubelet.
            - name: MAPREDUCE_OPERATOR
              value: {{ toJson $config | replace "$" "$$" | quote }}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: tls, containerPort: 7070}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "mapreduce.selector" . | nindent 6 }}
{{- end }}
