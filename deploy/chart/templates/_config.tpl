{{/* A mapping with its keys in lower case, as JSON. crdsync reads keys in any case. */}}
{{- define "crdsync.lowerKeys" -}}
{{- if and . (not (kindIs "map" .)) }}
  {{- fail (printf "config has a %s where it needs keys with values; put its content in a file, and \"crdsync render -c FILE\" gives the line" (kindOf . | replace "slice" "list")) }}
{{- end }}
{{- $lower := dict }}
{{- range $key, $value := . }}{{ $_ := set $lower (lower $key) $value }}{{ end }}
{{- toJson $lower }}
{{- end }}

{{/* The config as JSON, whether it was given as keys or as text. */}}
{{- define "crdsync.parsedConfig" -}}
{{- $config := .Values.config }}
{{- if kindIs "string" $config }}
  {{- $config = fromYaml $config }}
  {{- with $config.Error }}{{ fail (printf "config is not the content of a crdsync.yaml: %s" .) }}{{ end }}
{{- end }}
{{- include "crdsync.lowerKeys" $config }}
{{- end }}

{{- define "crdsync.inventoryNamespace" -}}
{{ (include "crdsync.parsedConfig" . | fromJson).namespace | default .Release.Namespace }}
{{- end }}

{{/* The sources as a JSON list, each with the keys of defaults that it does not set. */}}
{{- define "crdsync.sources" -}}
{{- $config := include "crdsync.parsedConfig" . | fromJson }}
{{- $sources := list }}
{{- range $config.sources }}
  {{- $source := include "crdsync.lowerKeys" $config.defaults | fromJson }}
  {{- range $key, $value := include "crdsync.lowerKeys" . | fromJson }}{{ $_ := set $source $key $value }}{{ end }}
  {{- $sources = append $sources $source }}
{{- end }}
{{- toJson $sources }}
{{- end }}

{{/* Not empty if a value is one of YAML's ways to say true. */}}
{{- define "crdsync.isTrue" -}}
{{ if has (toString . | lower) (list "true" "yes" "y" "on") }}true{{ end }}
{{- end }}

{{/* The text of crdsync.yaml. */}}
{{- define "crdsync.configFile" -}}
{{- if kindIs "string" .Values.config }}
  {{- .Values.config }}
{{- else }}
  {{- include "crdsync.refuseNumericVersions" . }}
  {{- $config := include "crdsync.parsedConfig" . | fromJson }}
  {{- $_ := set $config "namespace" (include "crdsync.inventoryNamespace" .) }}
  {{- $_ := set $config "sources" ($config.sources | default list) }}
  {{- toYaml $config | println }}
{{- end }}
{{- end }}

{{/* Helm has read an unquoted 1.10 as 1.1 before any template sees it. */}}
{{- define "crdsync.refuseNumericVersions" -}}
{{- range $source := include "crdsync.sources" . | fromJsonArray }}
  {{- range $locator, $keys := pick $source "git" "oci" "helm" "http" }}
    {{- range $key, $value := pick (include "crdsync.lowerKeys" $keys | fromJson) "version" "ref" }}
      {{- if kindIs "float64" $value }}
        {{- fail (printf "config: Helm read %s.%s of the source %v as the number %v; put quotes around it" $locator $key $source.name $value) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Fails on a key or a choice in .value that .schema lacks, in any letter case. .path is where the value is. */}}
{{- define "crdsync.refuseUnknown" -}}
{{- $schema := .schema.anyOf | default (list .schema) | last }}
{{- if and $schema.properties (kindIs "map" .value) }}
  {{- $properties := include "crdsync.lowerKeys" $schema.properties | fromJson }}
  {{- range $key, $value := .value }}
    {{- if not (hasKey $properties (lower $key)) }}
      {{- /* Without a space after its colon, a key runs on into its value, which may be a secret. */}}
      {{- fail (printf "%s: unknown key %q; the valid keys are %s" $.path (splitList ":" $key | first) (keys $schema.properties | sortAlpha | join ", ")) }}
    {{- end }}
    {{- include "crdsync.refuseUnknown" (dict "value" $value "schema" (get $properties (lower $key)) "path" (printf "%s.%s" $.path $key)) }}
  {{- end }}
{{- else if and $schema.items (kindIs "slice" .value) }}
  {{- range $index, $item := .value }}
    {{- include "crdsync.refuseUnknown" (dict "value" $item "schema" $schema.items "path" (printf "%s[%d]" $.path $index)) }}
  {{- end }}
{{- else if and $schema.enum .value (not (has (toString .value | lower) (join " " $schema.enum | lower | splitList " "))) }}
  {{- fail (printf "%s: %q is not one of %s" .path (toString .value) (join ", " $schema.enum)) }}
{{- end }}
{{- end }}
