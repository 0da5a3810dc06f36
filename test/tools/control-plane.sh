#!/bin/sh
# control-plane.sh FOLDER [VERSION]
# Prints a folder that holds kube-apiserver and etcd, and fills it the first time.
set -eu

version=${2:-}
if [ -n "${KUBEBUILDER_ASSETS:-}" ] && [ -z "$version" ]; then
	echo "$KUBEBUILDER_ASSETS"
	exit
fi

prefix=$1/control-plane${version:+-$version}
if [ ! -x "$prefix/bin/kube-apiserver" ] || [ ! -x "$prefix/bin/etcd" ]; then
	if ! { command -v micromamba >/dev/null &&
		micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "kubernetes-server=${version:-1.34}" etcd >&2; }; then
		if [ -n "$version" ]; then
			echo "Kubernetes $version comes from conda-forge. Install micromamba, or set KUBEBUILDER_ASSETS in place of KUBERNETES." >&2
			exit 1
		fi
		echo "Building kube-apiserver and etcd from source, once. It takes about ten minutes on two cores." >&2
		cd "$(dirname "$0")/controlplane"
		version=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
		minor=${version#v1.}
		stamp="-X k8s.io/component-base/version"
		go build -o "$prefix/bin/etcd" go.etcd.io/etcd/server/v3
		go build -o "$prefix/bin/kube-apiserver" \
			-ldflags "$stamp.gitVersion=$version $stamp.gitMajor=1 $stamp.gitMinor=${minor%.*}" \
			k8s.io/kubernetes/cmd/kube-apiserver
	fi
fi
echo "$prefix/bin"
