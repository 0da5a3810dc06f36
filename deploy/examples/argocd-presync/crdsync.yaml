# Move the version here, in the Application and in the Job with one commit.
sources:
  - name: keda
    helm: {url: "https://kedacore.github.io/charts", chart: keda, version: 2.20.2}
    releaseNamespace: keda
    adopt: ["*.keda.sh"]
