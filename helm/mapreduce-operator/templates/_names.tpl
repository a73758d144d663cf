{{- define "mapreduce.name" -}}
{{- if contains "mapreduce" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-mapreduce" .Release.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases may share a name. */}}
{{- define "mapreduce.globalName" -}}
{{ .Release.Namespace }}:{{ include "mapreduce.name" . }}
{{- end -}}

{{- define "mapreduce.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{- define "mapreduce.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "mapreduce.labels" -}}
{{ include "mapreduce.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "mapreduce.metadata" -}}
name: {{ include "mapreduce.name" . }}
namespace: {{ .Release.Namespace }}
labels: {{- include "mapreduce.labels" . | nindent 2 }}
{{- end -}}
