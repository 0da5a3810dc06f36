apiVersion: v1
kind: Service
metadata:
  name: crdsync
spec:
  ports:
    - {name: http, port: 8080, targetPort: http}
