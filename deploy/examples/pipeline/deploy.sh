#!/bin/sh
# The CRDs first: if sync exits 1 or 3, the release stays as it is.
set -eu

crdsync sync -c crdsync.yaml
version=$(crdsync status -o json | jq -r '.sources[] | select(.name == "keda") | .version')

helm upgrade --install keda keda --repo https://kedacore.github.io/charts --version "$version" \
  --namespace keda --create-namespace --skip-crds --set crds.install=false
