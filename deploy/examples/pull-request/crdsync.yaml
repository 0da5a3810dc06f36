# The cluster's config with path added, so that the releases come from the checkout.
# The names have to be the same, since each finds its source's inventory.
sources:
  - name: flux
    follow:
      helmRelease: "*/*"
      path: clusters/production
      # This checks the CRDs of a release that has handed them over, too.
      switchOnCRDs: true
    adopt: true
