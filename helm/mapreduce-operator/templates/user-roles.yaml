apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mapreduce.globalName" . }}-view
  labels:
    {{- include "mapreduce.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: {{ .Values.rbac.aggregate | quote }}
rules:
  - apiGroups: [mapreduce.dev]
    resources: [mapreducejobs, scheduledmapreducejobs]
    verbs: [get, list, watch]
---
# Nothing here may write a status, which is the job's checkpoint.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mapreduce.globalName" . }}-edit
  labels:
    {{- include "mapreduce.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: {{ .Values.rbac.aggregate | quote }}
rules:
  - apiGroups: [mapreduce.dev]
    resources: [mapreducejobs, scheduledmapreducejobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [mapreduce.dev]
    resources: [mapreducejobs/scale]
    verbs: [get, update, patch]
