# A health check sees one object, so Flux adds the version that it wants to crdsync's inventory.
apiVersion: v1
kind: ConfigMap
metadata:
  name: crdsync-keda
  namespace: crdsync-system
  labels:
    # NAMESPACE_SOURCE. Flux may be the one to create the ConfigMap, and crdsync writes none that lacks this label.
    cli-utils.sigs.k8s.io/inventory-id: crdsync-system_keda
  annotations:
    wanted-version: set by kustomization.yaml
