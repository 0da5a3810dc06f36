# The Job's rights are hooks of an earlier wave, since nothing else exists before the first sync.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wait-for-crds
  namespace: keda
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wait-for-keda
  namespace: crdsync-system
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [crdsync-keda]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wait-for-keda
  namespace: crdsync-system
  annotations: {argocd.argoproj.io/hook: PreSync, argocd.argoproj.io/sync-wave: "-1"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: wait-for-keda}
subjects:
  - {kind: ServiceAccount, name: wait-for-crds, namespace: keda}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wait-for-crds
  namespace: keda
  annotations: {argocd.argoproj.io/hook: PreSync}
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: wait-for-crds
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wait
          image: ghcr.io/crdsync/crdsync:0.1.0
          args: [wait, keda, "--version=$(VERSION)", --timeout=10m]
          env:
            - name: VERSION
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['wanted-version']"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
