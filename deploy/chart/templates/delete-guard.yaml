{{- if .Values.deleteGuard.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "crdsync.fullname" . }}-delete-guard
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
    objectSelector:
      matchExpressions:
        - {key: crdsync.dev/source, operator: Exists}
  validations:
    - expression: >-
        has(oldObject.metadata.annotations) && 'crdsync.dev/allow-delete' in oldObject.metadata.annotations
      reason: Forbidden
      messageExpression: >-
        'crdsync manages this CRD, and deleting it deletes every object of its kind.
        If you mean to, remove it from the source ' + oldObject.metadata.labels['crdsync.dev/source'] +
        ' and run: kubectl annotate crd ' + oldObject.metadata.name + ' crdsync.dev/allow-delete=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "crdsync.fullname" . }}-delete-guard
  labels:
    {{- include "crdsync.labels" . | nindent 4 }}
spec:
  policyName: {{ include "crdsync.fullname" . }}-delete-guard
  validationActions: [Deny]
{{- end }}
