# The only place that states keda's version.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: keda
  namespace: keda
spec:
  interval: 1h
  url: https://kedacore.github.io/charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: keda
  namespace: keda
spec:
  interval: 1h
  chart:
    spec:
      chart: keda
      version: 2.20.2
      sourceRef: {kind: HelmRepository, name: keda}
  # Flux does not wait for crdsync, so a first try can come before the CRDs.
  install:
    crds: Skip
    remediation: {retries: 3}
  upgrade:
    crds: Skip
    remediation: {retries: 3}
  # On an existing release, set this only once the source keda is Ready and every CRD of the release is kept.
  values:
    crds: {install: false}
