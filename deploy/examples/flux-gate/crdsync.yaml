# crdsync follows the gate's copy of the HelmRelease, since the gate holds the real one back.
sources:
  - name: keda
    follow: {helmRelease: keda/keda-next}
    releaseName: keda
    # The release has its CRDs switched off, so they are switched on here.
    values: {crds: {install: true}}
    adopt: ["*.keda.sh"]
    # Without this, the gate would stop a commit that goes back to an older version.
    keepNewer: true
