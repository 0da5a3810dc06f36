{{- define "crdsync.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-crdsync" .Release.Name) (contains "crdsync" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{/* An inventory's name is a DNS label, so none can take a name with a dot. */}}
{{- define "crdsync.configMap" -}}
{{ include "crdsync.fullname" . }}.config
{{- end }}

{{- define "crdsync.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (include "crdsync.fullname" .) }}
{{- end }}

{{- define "crdsync.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "crdsync.selector" -}}
app.kubernetes.io/name: crdsync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "crdsync.labels" -}}
{{ include "crdsync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* The name, namespace and labels of an object in the release's namespace. */}}
{{- define "crdsync.metadata" -}}
name: {{ include "crdsync.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "crdsync.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty if the daemon issues the certificate for admission itself. */}}
{{- define "crdsync.issuesCertificate" -}}
{{ if and .Values.admission.enabled (not .Values.admission.certificate.secret) }}true{{ end }}
{{- end }}

{{- define "crdsync.certificateSecret" -}}
{{ include "crdsync.fullname" . }}-admission
{{- end }}
