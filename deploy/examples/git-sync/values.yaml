# Values for deploy/chart. git-sync holds the Git credentials, and crdsync reads its volume.
config:
  interval: 30s
  sources:
    - name: platform
      local: {path: /git/current/crds}

rbac:
  groups: [platform.example.com]

extraVolumes:
  - {name: git, emptyDir: {}}
  - {name: git-sync-tmp, emptyDir: {}}
extraVolumeMounts:
  - {name: git, mountPath: /git, readOnly: true}
extraContainers:
  - name: git-sync
    image: registry.k8s.io/git-sync/git-sync:v4.4.0
    args:
      - --repo=https://git.example.com/platform.git
      - --ref=main
      - --root=/git
      - --link=current
      - --period=30s
    volumeMounts:
      - {name: git, mountPath: /git}
      - {name: git-sync-tmp, mountPath: /tmp}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
