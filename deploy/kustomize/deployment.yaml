apiVersion: apps/v1
kind: Deployment
metadata:
  name: crdsync
spec:
  replicas: 1
  template:
    spec:
      serviceAccountName: crdsync
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: crdsync
          image: ghcr.io/crdsync/crdsync:0.1.0
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/crdsync/crdsync.yaml
            - --cache-dir=/var/cache/crdsync
            - --listen=:8080
            # Also with one replica, since a rolling update runs two Pods at once.
            - --leader-elect
            - --log-level=info
            - --log-format=json
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/crdsync, readOnly: true}
            - {name: cache, mountPath: /var/cache/crdsync}
      volumes:
        - name: config
          configMap: {name: crdsync.config}
        - name: cache
          emptyDir: {sizeLimit: 4Gi}
