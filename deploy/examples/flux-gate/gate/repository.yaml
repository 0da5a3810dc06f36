# crdsync needs these to fetch the chart, so they cannot be behind the gate.
apiVersion: v1
kind: Namespace
metadata:
  name: keda
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: keda
  namespace: keda
spec:
  interval: 1h
  url: https://kedacore.github.io/charts
