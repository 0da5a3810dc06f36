apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "crdsync.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "crdsync.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "crdsync.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "crdsync.serviceAccount" . }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: crdsync
          image: {{ include "crdsync.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/crdsync/crdsync.yaml
            - --cache-dir=/var/cache/crdsync
            - --listen=:8080
            {{- /* Also with one replica, since a rolling update runs two Pods at once. */}}
            - --leader-elect
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- if kindIs "string" .Values.config }}
            - --inventory-namespace={{ include "crdsync.inventoryNamespace" . }}
            {{- end }}
            {{- if .Values.statusPage.enabled }}
            - --ui=:8081
            {{- end }}
            {{- if .Values.webhook.tokenSecret }}
            - --webhook-token-file=/etc/crdsync-webhook/token
            {{- end }}
            {{- if .Values.admission.enabled }}
            - --admission=:{{ .Values.admission.port }}
            - --admission-certs=/var/run/crdsync
            - --admission-configuration={{ include "crdsync.fullname" . }}
            {{- end }}
            {{- if include "crdsync.issuesCertificate" . }}
            - --admission-secret={{ .Release.Namespace }}/{{ include "crdsync.certificateSecret" . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.statusPage.enabled }}
            - {name: ui, containerPort: 8081}
            {{- end }}
            {{- if .Values.admission.enabled }}
            - {name: admission, containerPort: {{ .Values.admission.port }}}
            {{- end }}
          {{- if and .Values.admission.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
          {{- /* The Service leads to a Pod for a moment after it was told to stop. */}}
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- /* The whole folder, since the kubelet never updates a subPath. */}}
            - {name: config, mountPath: /etc/crdsync, readOnly: true}
            - {name: cache, mountPath: /var/cache/crdsync}
            {{- if .Values.webhook.tokenSecret }}
            - {name: webhook, mountPath: /etc/crdsync-webhook, readOnly: true}
            {{- end }}
            {{- /* Two names, since a server-side apply may merge two types of volume into one. */}}
            {{- if include "crdsync.issuesCertificate" . }}
            - {name: certificate, mountPath: /var/run/crdsync}
            {{- else if .Values.admission.enabled }}
            - {name: own-certificate, mountPath: /var/run/crdsync}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "crdsync.configMap" . }}
        - name: cache
          emptyDir:
            sizeLimit: {{ .Values.cache.sizeLimit | default nil | toJson }}
        {{- if .Values.webhook.tokenSecret }}
        - name: webhook
          secret:
            secretName: {{ .Values.webhook.tokenSecret | quote }}
            items:
              - {key: {{ .Values.webhook.tokenKey | quote }}, path: token}
        {{- end }}
        {{- if include "crdsync.issuesCertificate" . }}
        - name: certificate
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- else if .Values.admission.enabled }}
        - name: own-certificate
          secret:
            secretName: {{ .Values.admission.certificate.secret | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "crdsync.selector" . | nindent 14 }}
      {{- end }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
