apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: keda
  namespace: argocd
spec:
  project: default
  destination: {name: in-cluster, namespace: keda}
  sources:
    - repoURL: https://kedacore.github.io/charts
      chart: keda
      targetRevision: &version 2.20.2
      helm:
        skipCrds: true
        # On an existing Application, set this only once the source keda is Ready.
        valuesObject:
          crds: {install: false}
    # The folder with gate.yaml and kustomization.yaml.
    - repoURL: https://git.example.com/platform.git
      targetRevision: main
      path: keda/gate
      # The Job takes the version from here, so that a new chart never meets a Job that waits for the old one.
      kustomize:
        commonAnnotations: {wanted-version: *version}
  syncPolicy:
    automated: {}
    syncOptions:
      # Argo CD creates the namespace before the hooks that go into it.
      - CreateNamespace=true
      # Argo CD looks every object's kind up before it runs a hook. Without this option, an object of a kind
      # that crdsync has yet to create would fail the sync before the Job could wait for it.
      - SkipDryRunOnMissingResource=true
