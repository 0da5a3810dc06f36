apiVersion: v1
kind: ConfigMap
{{- /* Not last, where Helm would trim the final newline off a file. */}}
data:
  {{- merge (dict "crdsync.yaml" (include "crdsync.configFile" .)) (.Values.files | default dict) | toYaml | nindent 2 }}
metadata:
  name: {{ include "crdsync.configMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
