# The content of crdsync.yaml, as keys or as text (--set-file config=crdsync.yaml).
# The inventory goes in the release's namespace unless this has a namespace.
#
#   config:
#     sources:
#       - name: keda
#         helm: {url: https://kedacore.github.io/charts, chart: keda, version: 2.x}
config: {}

# More files for the config's folder, by name: values files, and public keys for verify.
files: {}

rbac:
  # Switch this off to apply the output of "crdsync rbac" yourself.
  create: true
  # The API groups of the sources' CRDs. crdsync reads and watches their objects before it changes a CRD.
  groups: []
  # More groups, for admission to read. Unlike those above, a source with migrate cannot write to them.
  readOnlyGroups: []
  # Adds the groups of all the cluster's CRDs to readOnlyGroups, at each install and upgrade. The default is
  # admission.enabled. Argo CD and "helm template" find none: use "crdsync rbac --all-crds -o values".
  discoverGroups: null
  # The Secrets and ConfigMaps that followed releases name, each as NAMESPACE/NAME.
  # Those of auth.secret need no entry.
  secrets: []
  configMaps: []

# Has the API server ask crdsync before any tool changes a CRD, and before a held release starts.
admission:
  enabled: false
  # The port of the Service and of the Pod. The API server has to be able to reach it.
  port: 9443
  crds:
    # Fail refuses every change to a CRD while crdsync is down.
    failurePolicy: Ignore
    timeoutSeconds: 10
  # Corrects which of Helm's release records wait for crdsync, each as a glob on NAMESPACE/NAME.
  records:
    include: []
    exclude: []
  # crdsync issues and renews its own certificate, unless you name a Secret with tls.crt and tls.key.
  # Then give the CA too: as PEM in caBundle, or through the annotation of a CA injector.
  certificate:
    secret: ""
    caBundle: ""
  # For the ValidatingWebhookConfiguration.
  annotations: {}

serviceAccount:
  create: true
  # The default is the Deployment's name.
  name: ""
  annotations: {}

image:
  repository: ghcr.io/crdsync/crdsync
  # The default is the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica syncs, and the others stand by. More than one brings a disruption budget.
replicas: 1

log:
  level: info
  format: json

# A read-only page on the Service's port 8081. It has no login.
statusPage:
  enabled: false

# A Secret with a bearer token switches POST /sync/NAME on.
webhook:
  tokenSecret: ""
  tokenKey: token

# Refuses anyone's delete of a managed CRD. Needs Kubernetes 1.30 or later.
deleteGuard:
  enabled: false

# These two need the Prometheus Operator's CRDs. Give them the labels that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# The Grafana dashboard, in a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The limit covers the daemon's 512 MiB and one render at the default limits.renderMemory.
resources:
  requests:
    cpu: 50m
    memory: 256Mi
  limits:
    memory: 1Gi

# The cache trims itself to 1 GiB, and each render unpacks up to limits.unpacked beside it.
cache:
  sizeLimit: 4Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
fullnameOverride: ""
