# Enough to install CRDs. "crdsync rbac" prints what a config needs beyond that.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crdsync
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: crdsync
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: crdsync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crdsync}
subjects:
  - {kind: ServiceAccount, name: crdsync}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crdsync
rules:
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
  # For backups, which crdsync may not read again.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crdsync
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crdsync}
subjects:
  - {kind: ServiceAccount, name: crdsync}
