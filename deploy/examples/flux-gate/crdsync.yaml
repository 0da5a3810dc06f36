# The version is stated here, not followed: the gate holds the HelmRelease back.
sources:
  - name: keda
    helm: {url: "https://kedacore.github.io/charts", chart: keda, version: 2.20.2}
    releaseNamespace: keda
    adopt: ["*.keda.sh"]
