{{- if .Values.rbac.create }}
{{- $needs := include "crdsync.needs" . | fromJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "crdsync.fullname" . }}
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch{{ if $needs.write }}, create, patch{{ end }}{{ if $needs.prune }}, delete{{ end }}]
  {{- if $needs.write }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - mutatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
    verbs: [list]
  {{- if include "crdsync.issuesCertificate" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "crdsync.fullname" . }}]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- with concat (include "crdsync.groups" (dict "root" . "key" "readOnlyGroups") | fromJsonArray) (include "crdsync.discoveredGroups" . | fromJsonArray) }}
  - apiGroups: {{ uniq . | sortAlpha | toJson }}
    resources: ["*"]
    verbs: [get, list, watch]
  {{- end }}
  {{- with include "crdsync.groups" (dict "root" . "key" "groups") | fromJsonArray }}
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [get, list, watch{{ if $needs.migrate }}, patch{{ end }}]
  {{- end }}
  {{- if $needs.flux }}
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, helmcharts, helmrepositories, ocirepositories{{ if $needs.artifact }}, externalartifacts{{ end }}]
    verbs: [get, list, watch]
  {{- end }}
  {{- if $needs.argo }}
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "crdsync.fullname" . }}
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "crdsync.fullname" . }}
{{ include "crdsync.subjects" . }}
{{- end }}
