name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # The tests build the last release from its commit.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: .ci/run

  race:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # The tests build the last release from its commit.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make race

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag crdsync:ci .
      - name: Render a chart as the Pod would, on a read-only root
        run: |
          mkdir -p "$RUNNER_TEMP/chart/templates"
          printf 'apiVersion: v2\nname: widgets\nversion: 1.0.0\n' >"$RUNNER_TEMP/chart/Chart.yaml"
          cat >"$RUNNER_TEMP/chart/templates/crd.yaml" <<'EOF'
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: widgets.example.com}
          spec:
            group: example.com
            names: {kind: Widget, plural: widgets}
            scope: Namespaced
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
          EOF
          docker run --rm --read-only --cap-drop ALL --tmpfs /cache --volume "$RUNNER_TEMP/chart:/chart:ro" \
            crdsync:ci render /chart --cache-dir /cache | grep widgets.example.com
