{{/* Not empty if a source holds its release. One that writes no CRD would hold it for ever. */}}
{{- define "crdsync.holds" -}}
{{ if and (include "crdsync.isTrue" .hold) (not (include "crdsync.isTrue" .observe)) (not (include "crdsync.isTrue" .suspend)) }}true{{ end }}
{{- end }}

{{/*
The sources that follow a .kind of release, helmrelease or application, as a JSON list. They are in the order in which
they get a release: those that name one, and then the globs.
*/}}
{{- define "crdsync.followers" -}}
{{- $named := list }}
{{- $globs := list }}
{{- range $source := include "crdsync.sources" .root | fromJsonArray }}
  {{- $follow := include "crdsync.lowerKeys" $source.follow | fromJson }}
  {{- with get $follow $.kind }}
    {{- $reference := toString . | lower }}
    {{- $follower := dict "reference" $reference "pattern" (include "crdsync.globPattern" $reference) "selector" ($follow.selector | default "" | toString) "holds" (include "crdsync.holds" $source) }}
    {{- $_ := merge $follower (pick $follow "destinations" "onlydestinations") }}
    {{- if regexMatch `[*?\[\\]` $reference }}
      {{- $globs = append $globs $follower }}
    {{- else }}
      {{- $named = append $named $follower }}
    {{- end }}
  {{- end }}
{{- end }}
{{- concat $named $globs | toJson }}
{{- end }}

{{/* The namespaces whose releases never wait, as a JSON list: crdsync may need them in order to start. */}}
{{- define "crdsync.unheldNamespaces" -}}
{{ list "kube-system" .Release.Namespace | uniq | toJson }}
{{- end }}

{{/* The NAMESPACE/NAME of each release that a source without follow holds, as a JSON list. */}}
{{- define "crdsync.namedReleases" -}}
{{- $named := list }}
{{- range $source := include "crdsync.sources" . | fromJsonArray }}
  {{- if and (include "crdsync.holds" $source) (not $source.follow) }}
    {{- $named = append $named (printf "%v/%v" ($source.releasenamespace | default "default") ($source.releasename | default $source.name)) }}
  {{- end }}
{{- end }}
{{- toJson $named }}
{{- end }}

{{/* The name that helm-controller gives the Helm release of a HelmRelease. */}}
{{- define "crdsync.releaseNameOf" -}}
{{- $name := .spec.releaseName | default (list .spec.targetNamespace .metadata.name | compact | join "-") }}
{{- if gt (len $name) 53 }}{{ trunc 40 $name }}-{{ sha256sum $name | trunc 12 }}{{ else }}{{ $name }}{{ end }}
{{- end }}

{{/* What the cluster's HelmReleases say about their records, as JSON with the patterns "held" and "unheld". Both are empty without lookup. */}}
{{- define "crdsync.knownRecords" -}}
{{- $known := dict "held" list "unheld" list }}
{{- $followers := include "crdsync.followers" (dict "root" . "kind" "helmrelease") | fromJsonArray }}
{{- $named := include "crdsync.namedReleases" . | fromJsonArray }}
{{- $unheldNamespaces := include "crdsync.unheldNamespaces" . | fromJsonArray }}
{{- if and (or $followers $named) (.Capabilities.APIVersions.Has "helm.toolkit.fluxcd.io/v2/HelmRelease") }}
  {{- range $release := (lookup "helm.toolkit.fluxcd.io/v2" "HelmRelease" "" "").items }}
    {{- if and $release.spec (not $release.spec.kubeConfig) }}
      {{- $home := $release.metadata.namespace }}
      {{- $name := include "crdsync.releaseNameOf" $release }}
      {{- $target := $release.spec.targetNamespace | default $home }}
      {{- $verdict := ternary "held" "" (has (printf "%s/%s" $target $name) $named) }}
      {{- range $followers }}
        {{- if and (not $verdict) (or .holds (not .selector)) (regexMatch (printf "^%s$" .pattern) (printf "%s/%s" $home $release.metadata.name)) }}
          {{- $verdict = ternary "unheld" "held" (empty .holds) }}
        {{- end }}
      {{- end }}
      {{- if or (not $verdict) (has $target $unheldNamespaces) }}{{ $verdict = "unheld" }}{{ end }}
      {{- $record := printf "%s/%s" ($release.spec.storageNamespace | default $home) $name }}
      {{- $_ := set $known $verdict (append (get $known $verdict) (regexQuoteMeta $record)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $known }}
{{- end }}

{{/* CEL that is true for the record of a held release, or nothing if no source holds a Helm release. */}}
{{- define "crdsync.celHeldRecord" -}}
{{- $record := "(request.namespace + '/' + object.metadata.labels['name'])" }}
{{- $certain := list }}
{{- range include "crdsync.namedReleases" . | fromJsonArray }}{{ $certain = append $certain (regexQuoteMeta .) }}{{ end }}

{{- /* A record does not name its HelmRelease, so these go by the names that helm-controller gives by default. */}}
{{- $known := include "crdsync.knownRecords" . | fromJson }}
{{- $taken := append $known.unheld "[^/]*/kube-system-.*" }}
{{- $likely := list }}
{{- $guesses := list }}
{{- range include "crdsync.followers" (dict "root" . "kind" "helmrelease") | fromJsonArray }}
  {{- if .holds }}
    {{- $parts := splitn "/" 2 .reference }}
    {{- $likely = append $likely (printf "%s/([-a-z0-9]+-)?%s" (include "crdsync.globPattern" $parts._0) (include "crdsync.globPattern" ($parts._1 | default ""))) }}
  {{- else if not .selector }}
    {{- if $likely }}{{ $guesses = append $guesses (dict "likely" $likely "taken" $taken) }}{{ $likely = list }}{{ end }}
    {{- $taken = append $taken .pattern }}
  {{- end }}
{{- end }}
{{- if $likely }}{{ $guesses = append $guesses (dict "likely" $likely "taken" $taken) }}{{ end }}

{{- if or $certain $guesses }}
  {{- $certain = concat $certain $known.held }}
  {{- range .Values.admission.records.include }}{{ $certain = append $certain (include "crdsync.globPattern" (lower .)) }}{{ end }}
  {{- include "crdsync.celMatches" (dict "text" $record "patterns" $certain) }}
  {{- range $guesses }}
    {{- printf "\n|| %s" (include "crdsync.celMatches" (dict "text" $record "patterns" .likely)) }}
    {{- printf " && !%s" (include "crdsync.celMatches" (dict "text" $record "patterns" .taken)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* CEL that is true for an Application whose destination is this cluster, by what a follower knows of its names. */}}
{{- define "crdsync.celForThisCluster" -}}
{{- $names := list }}
{{- $servers := list }}
{{- range ternary .destinations (compact (list .destinations)) (kindIs "slice" .destinations) }}
  {{- $server := toString . | lower | trimSuffix "/" }}
  {{- $names = append $names (toString .) }}
  {{- $servers = concat $servers (list $server (print $server "/")) }}
{{- end }}
{{- $byServer := printf "object.spec.destination.server.lowerAscii() in %s" (toJson $servers) }}
{{- if not (include "crdsync.isTrue" .onlydestinations) }}
  {{- $names = append $names "in-cluster" }}
  {{- $byServer = print "object.spec.destination.server.contains('//kubernetes.default.svc')" (ternary (print " || " $byServer) "" (not (empty $servers))) }}
{{- end -}}
(has(object.spec.destination.server) && object.spec.destination.server != '' ? {{ $byServer }} : has(object.spec.destination.name) && object.spec.destination.name in {{ toJson $names }})
{{- end }}

{{/* CEL that is true for a held Application, or nothing if no source holds one. */}}
{{- define "crdsync.celHeldApplication" -}}
{{- $held := list }}
{{- $notTaken := "" }}
{{- range include "crdsync.followers" (dict "root" . "kind" "application") | fromJsonArray }}
  {{- $follows := include "crdsync.celMatches" (dict "text" "(request.namespace + '/' + request.name)" "patterns" (list .pattern)) }}
  {{- with .selector }}{{ $follows = printf "%s && %s" $follows (include "crdsync.celSelects" .) }}{{ end }}
  {{- $here := printf "%s && %s" $follows (include "crdsync.celForThisCluster" .) }}
  {{- if .holds }}
    {{- $held = append $held (print $here $notTaken) }}
  {{- else if include "crdsync.isTrue" .onlydestinations }}
    {{- $notTaken = printf "%s && !(%s)" $notTaken $here }}
  {{- else }}
    {{- $notTaken = printf "%s && !(%s)" $notTaken $follows }}
  {{- end }}
{{- end }}
{{- join "\n|| " $held }}
{{- end }}
