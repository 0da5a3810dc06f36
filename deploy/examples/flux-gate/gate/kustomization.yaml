apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - repository.yaml
  - inventory.yaml
  - ../release/helmrelease.yaml
# This makes a copy of the HelmRelease for crdsync to follow. Flux never deploys it:
# it is suspended, and if someone resumes it, it waits for a release that does not exist.
patches:
  - target: {kind: HelmRelease}
    patch: |
      - {op: replace, path: /metadata/name, value: keda-next}
      - {op: add, path: /spec/suspend, value: true}
      - {op: add, path: /spec/dependsOn, value: [{name: never-deploy-this-copy}]}
replacements:
  - source: {kind: HelmRelease, fieldPath: spec.chart.spec.version}
    targets:
      - select: {kind: ConfigMap, name: crdsync-keda}
        fieldPaths: [metadata.annotations.wanted-version]
