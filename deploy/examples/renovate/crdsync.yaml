# The comment above each version tells Renovate where to look.
sources:
  - name: keda
    helm:
      url: https://kedacore.github.io/charts
      chart: keda
      # renovate: datasource=helm depName=keda registryUrl=https://kedacore.github.io/charts
      version: 2.20.2
  - name: victoria-metrics
    oci:
      url: oci://ghcr.io/victoriametrics/helm-charts/victoria-metrics-k8s-stack
      # renovate: datasource=docker depName=ghcr.io/victoriametrics/helm-charts/victoria-metrics-k8s-stack
      version: 0.24.5
  - name: gateway-api
    git:
      url: https://github.com/kubernetes-sigs/gateway-api
      path: config/crd
      # renovate: datasource=github-tags depName=kubernetes-sigs/gateway-api
      version: v1.2.0
