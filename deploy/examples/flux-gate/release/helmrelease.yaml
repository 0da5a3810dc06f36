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
      # The only place that states the version. It has to be exact, and written as the repository has it.
      version: 2.20.2
      sourceRef: {kind: HelmRepository, name: keda}
  install: {crds: Skip}
  upgrade: {crds: Skip}
  # On an existing release, set this only once the source keda is Ready and every CRD of the release is kept.
  values:
    crds: {install: false}
