{{- if include "crdsync.issuesCertificate" . }}
{{- /* The daemon fills it in. With no data here, no upgrade or sync takes the certificate away. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "crdsync.certificateSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
type: Opaque
{{- end }}
