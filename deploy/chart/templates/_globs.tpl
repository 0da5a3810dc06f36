{{/* A glob, as Go's path.Match reads it, as a regular expression without anchors. */}}
{{- define "crdsync.globPattern" -}}
{{- range regexFindAll `(?s)\\.|\[(\\.|[^\]])+\]|.` . -1 }}
  {{- if eq . "*" }}[^/]*
  {{- else if eq . "?" }}[^/]
  {{- else if regexMatch `(?s)^\[.` . }}[
    {{- range regexFindAll `(?s)\\.|.` (trimPrefix "[" . | trimSuffix "]") -1 }}
      {{- if has . (list "^" "-" `\-`) }}{{ . }}{{ else }}{{ trimPrefix `\` . | regexQuoteMeta }}{{ end }}
    {{- end }}]
  {{- else }}{{ trimPrefix `\` . | regexQuoteMeta }}
  {{- end }}
{{- end }}
{{- end }}

{{/* CEL that is true if .text matches one of .patterns whole. A JSON string is a CEL string, so no pattern can become code. */}}
{{- define "crdsync.celMatches" -}}
{{- if .patterns }}
  {{- $whole := printf "^(%s)$" (.patterns | uniq | join "|") }}
  {{- /* The server would accept a broken expression, and then refuse every request. */}}
  {{- $_ := mustRegexMatch $whole "" }}
  {{- .text }}.matches({{ toJson $whole }})
{{- else }}false
{{- end }}
{{- end }}

{{/* CEL that is true if a label selector, such as "team=platform,tier in (a, b)", selects the object. */}}
{{- define "crdsync.celSelects" -}}
true
{{- range regexFindAll `(\([^)]*\)|[^,])+` . -1 }}
  {{- $words := regexFindAll `[!=<>]+|[^!=<>(),\s]+` . -1 }}
  {{- $isAbsent := eq (first $words) "!" }}
  {{- $words = ternary (rest $words) $words $isAbsent }}
  {{- $key := first $words | toJson }}
  {{- $test := printf "has(object.metadata.labels) && %s in object.metadata.labels" $key }}
  {{- $operator := rest $words | first | default "" }}
  {{- /* A comparison with < or > is left to the daemon. */}}
  {{- if has $operator (list "=" "==" "in" "!=" "notin") }}
    {{- $test = printf "%s && object.metadata.labels[%s] in %s" $test $key (rest $words | rest | default (list "") | toJson) }}
  {{- end }}
  {{- printf " && %s(%s)" (ternary "!" "" (or $isAbsent (has $operator (list "!=" "notin")))) $test }}
{{- end }}
{{- end }}
