{{- if .Values.rbac.create }}
{{- range $namespace, $reads := include "crdsync.namedReads" . | fromJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "crdsync.fullname" $ }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "crdsync.labels" $ | nindent 4 }}
rules:
  {{- if eq $namespace (include "crdsync.inventoryNamespace" $) }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [crdsync]
    verbs: [get, update]
  {{- if (include "crdsync.needs" $ | fromJson).backup }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  {{- end }}
  {{- if (include "crdsync.needs" $ | fromJson).hold }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [crdsync.holds]
    verbs: [watch, patch]
  {{- end }}
  {{- end }}
  {{- if and (include "crdsync.issuesCertificate" $) (eq $namespace $.Release.Namespace) }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "crdsync.certificateSecret" $ }}]
    verbs: [get, update]
  {{- end }}
  {{- range $resource, $names := $reads }}
  - apiGroups: [""]
    resources: [{{ $resource }}]
    resourceNames: {{ toJson $names }}
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "crdsync.fullname" $ }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "crdsync.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "crdsync.fullname" $ }}
{{ include "crdsync.subjects" $ }}
{{- end }}
{{- end }}
