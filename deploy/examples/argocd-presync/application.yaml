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
      targetRevision: 2.20.2
      helm:
        skipCrds: true
        # On an existing Application, set this only once the source keda is Ready.
        valuesObject:
          crds: {install: false}
    # The folder with gate.yaml.
    - repoURL: https://git.example.com/platform.git
      targetRevision: main
      path: keda/gate
  syncPolicy:
    automated: {}
    syncOptions: [CreateNamespace=true]
