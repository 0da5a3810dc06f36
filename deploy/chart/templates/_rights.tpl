{{/* What the config's sources do, as JSON. It decides the roles. */}}
{{- define "crdsync.needs" -}}
{{- $sources := include "crdsync.sources" . | fromJsonArray }}
{{- $needs := dict "write" (empty $sources) "backup" (empty $sources) "secrets" list }}
{{- range $source := $sources }}
  {{- if not (include "crdsync.isTrue" $source.observe) }}
    {{- $_ := set $needs "write" true }}
    {{- /* In YAML 1.1, an unquoted off is false. */}}
    {{- if not (has (toString $source.backup | lower) (list "off" "false" "no" "n")) }}{{ $_ := set $needs "backup" true }}{{ end }}
    {{- range list "migrate" "prune" }}
      {{- if include "crdsync.isTrue" (get $source .) }}{{ $_ := set $needs . true }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if include "crdsync.holds" $source }}{{ $_ := set $needs "hold" true }}{{ end }}
  {{- with (include "crdsync.lowerKeys" $source.auth | fromJson).secret }}
    {{- $_ := set $needs "secrets" (append $needs.secrets (toString .)) }}
  {{- end }}
  {{- $follow := include "crdsync.lowerKeys" $source.follow | fromJson }}
  {{- if not $follow.path }}
    {{- if $follow.helmrelease }}{{ $_ := set $needs "flux" true }}{{ end }}
    {{- if include "crdsync.isTrue" $follow.artifact }}{{ $_ := set $needs "artifact" true }}{{ end }}
    {{- if $follow.application }}{{ $_ := set $needs "argo" true }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $needs }}
{{- end }}

{{/* The value rbac.KEY as a JSON list. A CRD's group has a dot, which rules out * and the group of Secrets. */}}
{{- define "crdsync.groups" -}}
{{- $groups := list }}
{{- range get .root.Values.rbac .key | default list }}
  {{- if not (regexMatch `^[-a-z0-9]+(\.[-a-z0-9]+)+$` (lower .)) }}
    {{- fail (printf "rbac.%s: %q is not the API group of a CRD; name each group in full, as in keda.sh (\"crdsync rbac\" prints them)" $.key .) }}
  {{- end }}
  {{- $groups = append $groups (lower .) }}
{{- end }}
{{- $groups | uniq | sortAlpha | toJson }}
{{- end }}

{{/* Not empty if the groups of the cluster's CRDs are to be granted. */}}
{{- define "crdsync.discoversGroups" -}}
{{ if ternary .Values.rbac.discoverGroups .Values.admission.enabled (kindIs "bool" .Values.rbac.discoverGroups) }}true{{ end }}
{{- end }}

{{/* The groups of the cluster's CRDs as a JSON list, without those of Kubernetes or another API server, which a CRD can claim too. */}}
{{- define "crdsync.discoveredGroups" -}}
{{- $groups := dict }}
{{- if include "crdsync.discoversGroups" . }}
  {{- range (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "").items }}{{ $_ := set $groups .spec.group true }}{{ end }}
  {{- range (lookup "apiregistration.k8s.io/v1" "APIService" "" "").items }}
    {{- if .spec.service }}{{ $_ := unset $groups .spec.group }}{{ end }}
  {{- end }}
  {{- range .Files.Get "built-in-groups.yaml" | fromYamlArray }}{{ $_ := unset $groups . }}{{ end }}
{{- end }}
{{- keys $groups | toJson }}
{{- end }}

{{/* The objects to read by name, as JSON: namespace, then resource, then names. The inventory's namespace is always there. */}}
{{- define "crdsync.namedReads" -}}
{{- $home := include "crdsync.inventoryNamespace" . }}
{{- $reads := dict $home dict }}
{{- if include "crdsync.issuesCertificate" . }}{{ $_ := set $reads .Release.Namespace dict }}{{ end }}
{{- $secrets := concat (include "crdsync.needs" . | fromJson).secrets (.Values.rbac.secrets | default list) }}
{{- range $resource, $references := dict "secrets" $secrets "configmaps" .Values.rbac.configMaps }}
  {{- range $references }}
    {{- $namespace := ternary (dir .) $home (contains "/" .) }}
    {{- $inNamespace := get $reads $namespace | default dict }}
    {{- $_ := set $inNamespace $resource (append (get $inNamespace $resource | default list) (base .) | uniq | sortAlpha) }}
    {{- $_ := set $reads $namespace $inNamespace }}
  {{- end }}
{{- end }}
{{- toJson $reads }}
{{- end }}

{{- define "crdsync.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "crdsync.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
