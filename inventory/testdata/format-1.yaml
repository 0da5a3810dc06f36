apiVersion: v1
binaryData:
  checksum: c2hhMjU2OmFhYTg4MTJjODc3Nzc3MzRhZDM5YTJjNWFmODA4NjU0ZWQyOTg3NGMyY2Y5YzU4OGQ2OTkyMDQzYjFkNDY1NDY=
  report.json.gz: H4sIAAAAAAAA/3SOwUrEMBRFf6Xcdagzii6yUhBX/oF08Zq86UTTvJL32hGk/y5xNiK4vXDPOV8oNDM8LilObAqHjasmKfA49nf9AQ6Vt/R7etQz3d4/+MMIBzWyBnihlDnCgWuVCg9LM8dOVoNDqFHh3/7aev6kecncB5nhQMGulnWJDboPDqdUYirT9R0ktvczGb2KttgxS/hIZYI/UVZ2oJzlwhHe6so/4n91M6vS1IBP3UZ55S5pF6ssC8e+RctaDP7oIOM7B2sN0LMsN1IYwz7s3wEAAP//ytnmeT4BAAA=
  shared.json: eyJnaXptb3MuZXhhbXBsZS5jb20iOnsidWlkIjoidTMiLCJnZW5lcmF0aW9uIjoxLCJkaWdlc3QiOiJzaGEyNTY6MDIiLCJvd25lckRpZ2VzdCI6InNoYTI1NjowMyJ9fQ==
data:
  _gadgets.example.com_apiextensions.k8s.io_CustomResourceDefinition: '{"uid":"u2","departure":{"time":"2026-01-02T03:04:05Z","revision":"1.2.0@sha256:0a","count":1}}'
  _widgets.example.com_apiextensions.k8s.io_CustomResourceDefinition: '{"uid":"u1","generation":2,"digest":"sha256:01","metadata":"m1","notes":[{"code":"UnknownField","message":"Left
    out a key."}]}'
kind: ConfigMap
metadata:
  annotations:
    crdsync.dev/attempt: '{"locator":"oci://example.com/widgets","version":"1.3.0","id":"1.3.0@sha256:0b","fingerprint":"f2"}'
    crdsync.dev/fingerprint: f1
    crdsync.dev/format: "1"
    crdsync.dev/locator: oci://example.com/widgets
    crdsync.dev/revision: 1.2.0@sha256:0a
    crdsync.dev/state: Failed
    crdsync.dev/version: 1.2.0
  labels:
    cli-utils.sigs.k8s.io/inventory-id: crdsync-system_widgets
  name: crdsync-widgets
  namespace: crdsync-system
