# Ready at a commit once crdsync has the CRDs of the version in that commit.
# No version belongs in this file: Flux would use the old one until the parent Kustomization has applied the new one.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: keda-gate
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 10s
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./keda/gate
  # Pruning could delete keda's namespace and crdsync's inventory.
  prune: false
  # Leave out "wait: true", under which Flux ignores healthChecks.
  healthChecks:
    - {apiVersion: v1, kind: ConfigMap, name: crdsync-keda, namespace: crdsync-system}
  healthCheckExprs:
    - apiVersion: v1
      kind: ConfigMap
      # The check fails and is tried again. If it waited, the next commit would wait with it.
      failed: >-
        metadata.annotations[?'crdsync.dev/state'].orValue('') == 'Progressing' ||
        !['crdsync.dev/version', 'crdsync.dev/kept-newer-than'].exists(key,
          key in metadata.annotations && metadata.annotations[key] == metadata.annotations['wanted-version'])
      current: "true"
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: keda
  namespace: flux-system
spec:
  interval: 1h
  # Flux waits for the gate to pass at this very commit only if both have the same sourceRef, and there is no readyExpr.
  dependsOn:
    - name: keda-gate
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./keda/release
  prune: true
