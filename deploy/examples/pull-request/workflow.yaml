# A GitHub Actions workflow, for .github/workflows/crds.yaml.
name: CRDs
on: pull_request
permissions:
  contents: read
jobs:
  crds:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {path: new}
      - uses: actions/checkout@v4
        with: {path: old, ref: "${{ github.base_ref }}"}
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - run: go install github.com/crdsync/crdsync/cmd/crdsync@latest

      # A checkout stands in for the branch that it is on.
      - name: Take the pull request for its base branch
        env:
          BASE: ${{ github.base_ref }}
        run: git -C new switch --quiet --force-create "$BASE"

      # This needs no cluster, and only informs: a base branch that is broken must not fail its own repair.
      - name: Compare the schemas
        run: |
          crdsync diff -c old/crdsync.yaml -c new/crdsync.yaml -o markdown >> "$GITHUB_STEP_SUMMARY" || true

      # Use an account with the role of "crdsync rbac --read-only": a pull request decides what runs here.
      - name: Check against the live objects
        env:
          KUBECONFIG: ${{ runner.temp }}/kubeconfig
          KUBECONFIG_CONTENT: ${{ secrets.READ_ONLY_KUBECONFIG }}
        run: |
          printf '%s' "$KUBECONFIG_CONTENT" > "$KUBECONFIG"
          crdsync plan -c new/crdsync.yaml --strict --diff -o markdown >> "$GITHUB_STEP_SUMMARY"
