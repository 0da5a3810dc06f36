repositories:
  - {name: kedacore, url: "https://kedacore.github.io/charts"}

releases:
  - name: keda
    namespace: keda
    chart: kedacore/keda
    version: 2.20.2
    values:
      - crds: {install: false}
    hooks:
      - events: [presync]
        showlogs: true
        command: crdsync
        args: [sync, --config=crdsync.yaml, --source=keda]
