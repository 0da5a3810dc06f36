# deploy.sh takes the chart's version from here.
sources:
  - name: keda
    helm: {url: "https://kedacore.github.io/charts", chart: keda, version: 2.20.2}
    releaseNamespace: keda
    adopt: ["*.keda.sh"]
    # A revert of the version rolls the release back, and keeps the newer CRDs.
    keepNewer: true
