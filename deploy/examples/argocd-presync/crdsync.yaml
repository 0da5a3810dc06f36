# Move the version here and in the Application with one commit.
sources:
  - name: keda
    helm: {url: "https://kedacore.github.io/charts", chart: keda, version: 2.20.2}
    releaseNamespace: keda
    adopt: ["*.keda.sh"]
    # Without this, the Job would stop a commit that goes back to an older version.
    keepNewer: true
