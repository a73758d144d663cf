{{- define "mapreduce.jobRules" -}}
- apiGroups: [mapreduce.dev]
  resources: [mapreducejobs]
  verbs: [get, list, watch, create, delete]
- apiGroups: [mapreduce.dev]
  resources: [scheduledmapreducejobs]
  verbs: [list, watch]
- apiGroups: [mapreduce.dev]
  resources: [mapreducejobs/status, scheduledmapreducejobs/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, deletecollection]
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [create]
{{- end -}}

{{- define "mapreduce.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "mapreduce.name" . }}
    namespace: {{ .Release.Namespace }}
{{- end -}}

{{- $global := include "mapreduce.globalName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "mapreduce.name" . }}]
    # The operator creates it with a PUT, which unlike a POST can be limited to one name.
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "mapreduce.name" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "mapreduce.name" . }}}
{{ include "mapreduce.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $global }}
  labels: {{- include "mapreduce.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  {{- if not .Values.namespaces }}
  {{- include "mapreduce.jobRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $global }}
  labels: {{- include "mapreduce.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $global | quote }}}
{{ include "mapreduce.subjects" . }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $global }}
  namespace: {{ . | quote }}
  labels: {{- include "mapreduce.labels" $ | nindent 4 }}
rules: {{- include "mapreduce.jobRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $global }}
  namespace: {{ . | quote }}
  labels: {{- include "mapreduce.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $global | quote }}}
{{ include "mapreduce.subjects" $ }}
{{- end }}
