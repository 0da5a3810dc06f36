# Flux's own policies admit only its namespace to source-controller. This one admits crdsync too, for follow.artifact.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-crdsync
  namespace: flux-system
spec:
  podSelector:
    matchLabels: {app: source-controller}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: crdsync-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: crdsync}
      ports:
        - {protocol: TCP, port: 9090}
