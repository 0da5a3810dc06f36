apiVersion: v1
kind: Service
metadata:
  {{- include "crdsync.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "crdsync.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.statusPage.enabled }}
    - {name: ui, port: 8081, targetPort: ui}
    {{- end }}
    {{- if .Values.admission.enabled }}
    - {name: admission, port: {{ .Values.admission.port }}, targetPort: admission}
    {{- end }}
