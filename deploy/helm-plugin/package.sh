#!/bin/sh
# package.sh BINARY VERSION ARCHIVE
# Packs a crdsync binary as a Helm plugin.
set -eu
binary=$1 version=$2 archive=$3
here=$(dirname "$0")

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "$binary" "$work/crdsync"
cp "$here/../../LICENSE" "$work"
sed "/^#/d; s/^version: .*/version: $version/" "$here/plugin.yaml" >"$work/plugin.yaml"
tar -czf "$archive" -C "$work" plugin.yaml crdsync LICENSE
