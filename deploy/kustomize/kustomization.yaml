# What the chart renders with its default values. A test keeps the two in step.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: crdsync-system
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: crdsync
      app.kubernetes.io/instance: crdsync
configMapGenerator:
  - name: crdsync.config
    files: [crdsync.yaml]
    # crdsync reloads the file, so an edit needs no new Pod.
    options: {disableNameSuffixHash: true}
