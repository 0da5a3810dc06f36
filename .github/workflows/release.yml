name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  version:
    runs-on: ubuntu-latest
    outputs:
      number: ${{ steps.check.outputs.number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # People install the chart and the kustomize base straight from the tag.
      - name: Check that the chart has the tag's version
        id: check
        run: |
          number=${GITHUB_REF_NAME#v}
          for key in version appVersion; do
            if ! grep -qxF "$key: $number" deploy/chart/Chart.yaml; then
              echo "::error file=deploy/chart/Chart.yaml::Set $key to $number, and tag again"
              exit 1
            fi
          done
          echo "number=$number" >>"$GITHUB_OUTPUT"

  binaries:
    needs: [ci, version]
    runs-on: ubuntu-latest
    strategy:
      matrix:
        os: [linux, darwin]
        arch: [amd64, arm64]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Build
        env:
          CGO_ENABLED: "0"
          GOOS: ${{ matrix.os }}
          GOARCH: ${{ matrix.arch }}
          NUMBER: ${{ needs.version.outputs.number }}
        run: |
          go build -trimpath -ldflags "-s -w -X github.com/crdsync/crdsync/internal/build.release=$GITHUB_REF_NAME" -o crdsync ./cmd/crdsync
          tar -czf "crdsync_${NUMBER}_${GOOS}_${GOARCH}.tar.gz" crdsync LICENSE
          deploy/helm-plugin/package.sh crdsync "$NUMBER" "helm-crdsync-${NUMBER}-${GOOS}-${GOARCH}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: crdsync-${{ matrix.os }}-${{ matrix.arch }}
          path: |
            crdsync_*.tar.gz
            helm-crdsync-*.tgz
          if-no-files-found: error

  image:
    needs: [binaries, version]
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ github.ref_name }}
          tags: ghcr.io/crdsync/crdsync:${{ needs.version.outputs.number }}
          sbom: true
          push: true

  # Last, so that no chart or release names an image that is not there.
  publish:
    needs: [image, version]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      NUMBER: ${{ needs.version.outputs.number }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: crdsync-*
          merge-multiple: true
          path: dist
      - name: Push the chart
        run: |
          helm package deploy/chart --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/crdsync-$NUMBER.tgz" oci://ghcr.io/crdsync/charts
      - name: Create the release
        run: |
          (cd dist && sha256sum -- *gz >checksums.txt)
          prerelease=false
          [[ $NUMBER != *-* ]] || prerelease=true
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --prerelease="$prerelease"
