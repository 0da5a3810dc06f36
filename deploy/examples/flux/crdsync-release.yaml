# crdsync for every HelmRelease of the cluster.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: crdsync
  namespace: flux-system
spec:
  interval: 1h
  url: https://github.com/crdsync/crdsync
  ref:
    semver: 0.x
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: crdsync
  namespace: flux-system
spec:
  interval: 1h
  releaseName: crdsync
  targetNamespace: crdsync-system
  install:
    createNamespace: true
  chart:
    spec:
      chart: deploy/chart
      sourceRef: {kind: GitRepository, name: crdsync}
  values:
    rbac:
      groups: [keda.sh, eventing.keda.sh]
    config:
      sources:
        # This release has its CRDs switched off, so they are switched on here.
        - name: keda
          follow: {helmRelease: keda/keda}
          values: {crds: {install: true}}
          adopt: ["*.keda.sh"]
        # The others are only reported. Give each a source like the one above, or remove observe.
        - name: flux
          follow: {helmRelease: "*/*"}
          observe: true
