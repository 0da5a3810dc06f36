# Ready when crdsync has made keda's CRDs Ready at this version.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: crds
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 30s
  timeout: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  # The folder with crdsync's own HelmRelease and its config.
  path: ./infrastructure/crdsync
  prune: true
  # Leave out "wait: true", under which Flux ignores healthChecks.
  healthChecks:
    - {apiVersion: v1, kind: ConfigMap, name: crdsync-keda, namespace: crdsync-system}
  healthCheckExprs:
    - apiVersion: v1
      kind: ConfigMap
      current: >-
        metadata.annotations['crdsync.dev/version'] == '2.20.2' &&
        metadata.annotations['crdsync.dev/state'] != 'Progressing'
---
# Holds keda's HelmRelease.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: keda
  namespace: flux-system
spec:
  interval: 1h
  dependsOn:
    - name: crds
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./infrastructure/keda
  prune: true
