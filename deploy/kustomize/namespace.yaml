apiVersion: v1
kind: Namespace
metadata:
  name: crdsync-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
