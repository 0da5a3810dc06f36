# crdsync holds every HelmRelease of the cluster until its CRDs are Ready, and checks every change to a CRD.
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
    admission:
      enabled: true
    config:
      sources:
        - name: releases
          follow: {helmRelease: "*/*"}
          adopt: true
          hold: true
