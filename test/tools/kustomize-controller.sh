#!/bin/sh
# kustomize-controller.sh FOLDER
# Prints a folder that holds Flux's kustomize-controller and its CRD, and fills it the first time.
set -eu
cd "$(dirname "$0")/kustomizecontroller"

module=github.com/fluxcd/kustomize-controller
go mod download $module
prefix=$1/kustomize-controller-$(go list -m -f '{{.Version}}' $module)
if [ ! -x "$prefix/kustomize-controller" ]; then
	echo "Building kustomize-controller from source, once. It takes about four minutes on two cores." >&2
	go build -o "$prefix/kustomize-controller" $module
fi
install -m 644 "$(go list -m -f '{{.Dir}}' $module)/config/crd/bases/kustomize.toolkit.fluxcd.io_kustomizations.yaml" "$prefix/crd.yaml"
echo "$prefix"
