{{- define "crdsync.webhook" -}}
name: {{ .path }}.crdsync.dev
admissionReviewVersions: [v1]
sideEffects: NoneOnDryRun
clientConfig:
  service:
    name: {{ include "crdsync.fullname" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
    port: {{ .root.Values.admission.port }}
    path: /{{ .path }}
  {{- with .root.Values.admission.certificate.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}

{{- range $key, $_ := pick .Values.admission "mode" "exclude" }}
  {{- fail (printf "admission.%s is a key of the config; move it to config.admission.%[1]s" $key) }}
{{- end }}

{{- if .Values.admission.enabled }}
{{- /* A daemon that cannot read its config does not start, and every held release would wait for it. */}}
{{- include "crdsync.refuseUnknown" (dict "value" (include "crdsync.parsedConfig" . | fromJson) "schema" (.Files.Get "config.schema.json" | fromJson) "path" "config") }}
{{- $certificate := .Values.admission.certificate }}
{{- if and $certificate.caBundle (not $certificate.secret) }}
  {{- fail "admission.certificate.caBundle is for a certificate of your own; name its Secret in admission.certificate.secret, or remove the caBundle" }}
{{- else if and $certificate.secret (not $certificate.caBundle) (not .Values.admission.annotations) }}
  {{- fail "the API server would not trust admission.certificate.secret; give its CA in admission.certificate.caBundle, or an injector's annotation in admission.annotations" }}
{{- end }}
{{- $settings := include "crdsync.lowerKeys" (include "crdsync.parsedConfig" . | fromJson).admission | fromJson }}
{{- /* What the daemon would only warn of must not be refused while it is down. */}}
{{- $onlyWarns := eq (toString $settings.mode | lower) "warn" }}
{{- $unheldNamespaces := include "crdsync.unheldNamespaces" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "crdsync.fullname" . }}
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
  {{- with .Values.admission.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - {{ include "crdsync.webhook" (dict "root" . "path" "crds") | indent 4 | trim }}
    failurePolicy: {{ ternary "Ignore" .Values.admission.crds.failurePolicy $onlyWarns }}
    timeoutSeconds: {{ .Values.admission.crds.timeoutSeconds }}
    rules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [UPDATE, DELETE], scope: Cluster}
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions/status], operations: [UPDATE], scope: Cluster}
    matchConditions:
      - name: not-by-crdsync
        expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'crdsync'"
      - name: deletes-or-changes-the-spec-or-trims-stored-versions
        expression: >-
          object == null || object.spec != oldObject.spec ||
          oldObject.status.storedVersions.exists(v, !(v in object.status.storedVersions))
      {{- with $settings.exclude }}
      {{- $patterns := list }}
      {{- range ternary . (list .) (kindIs "slice" .) }}{{ $patterns = append $patterns (include "crdsync.globPattern" (toString . | lower)) }}{{ end }}
      - name: not-excluded
        expression: {{ printf "!%s" (include "crdsync.celMatches" (dict "text" "oldObject.metadata.name" "patterns" $patterns)) | toRawJson }}
      {{- end }}

  {{- with include "crdsync.celHeldRecord" . }}
  - {{ include "crdsync.webhook" (dict "root" $ "path" "helm-releases") | indent 4 | trim }}
    failurePolicy: {{ ternary "Ignore" "Fail" $onlyWarns }}
    timeoutSeconds: 30
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ $unheldNamespaces }}}
    objectSelector:
      matchExpressions:
        - {key: owner, operator: In, values: [helm]}
        - {key: status, operator: In, values: [pending-install, pending-upgrade]}
        - {key: name, operator: Exists}
        {{- /* In any namespace, since Flux stores a record beside its HelmRelease. */}}
        - {key: name, operator: NotIn, values: [{{ quote $.Release.Name }}]}
    matchConditions:
      - name: held
        expression: {{ toRawJson . }}
      {{- with $.Values.admission.records.exclude }}
      {{- $patterns := list }}
      {{- range . }}{{ $patterns = append $patterns (include "crdsync.globPattern" (lower .)) }}{{ end }}
      - name: not-excluded
        expression: {{ printf "!%s" (include "crdsync.celMatches" (dict "text" "(request.namespace + '/' + object.metadata.labels['name'])" "patterns" $patterns)) | toRawJson }}
      {{- end }}
  {{- end }}

  {{- with include "crdsync.celHeldApplication" . }}
  - {{ include "crdsync.webhook" (dict "root" $ "path" "applications") | indent 4 | trim }}
    failurePolicy: {{ ternary "Ignore" "Fail" $onlyWarns }}
    timeoutSeconds: 30
    rules:
      - {apiGroups: [argoproj.io], apiVersions: ["*"], resources: [applications], operations: [UPDATE], scope: Namespaced}
    {{- /* One false condition skips the webhook, even if another fails on a missing field. */}}
    matchConditions:
      - name: starts-a-sync
        expression: "!has(oldObject.operation) && has(object.operation) && has(object.operation.sync)"
      - name: held
        expression: {{ toRawJson . }}
      - name: not-a-dry-run
        expression: "!has(object.operation.sync.dryRun) || !object.operation.sync.dryRun"
      - name: not-a-rollback
        expression: >-
          has(object.operation.initiatedBy) && has(object.operation.initiatedBy.automated) && object.operation.initiatedBy.automated ||
          !has(object.operation.sync.revision) && !has(object.operation.sync.revisions) ||
          !has(object.status) || !has(object.status.history) ||
          !object.status.history.exists(past, ['revision', 'revisions', 'source', 'sources'].all(key,
          !(key in object.operation.sync) || key in past && past[key] == object.operation.sync[key]))
      - name: not-for-a-namespace-that-crdsync-needs
        expression: >-
          !has(object.spec.destination.namespace) || !(object.spec.destination.namespace in {{ $unheldNamespaces }})
      - name: not-crdsync-itself
        expression: >-
          request.name != {{ toJson $.Release.Name }} &&
          !(has(object.spec.sources) ? object.spec.sources : has(object.spec.source) ? [object.spec.source] : []).exists(source,
          has(source.helm) && has(source.helm.releaseName) && source.helm.releaseName == {{ toJson $.Release.Name }})
  {{- end }}

  {{- /* The daemon sends this dry run to find out whether the API server can reach it. */}}
  - {{ include "crdsync.webhook" (dict "root" . "path" "reachable") | indent 4 | trim }}
    failurePolicy: Fail
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ include "crdsync.inventoryNamespace" . | quote }}
    objectSelector:
      matchLabels:
        crdsync.dev/probe: admission
    matchConditions:
      - name: a-dry-run
        expression: has(request.dryRun) && request.dryRun
{{- end }}
