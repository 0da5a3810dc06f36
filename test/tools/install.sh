#!/bin/sh
# install.sh FOLDER NAME PACKAGE=VERSION MODULE@VERSION
# Puts a program at FOLDER/bin/NAME: from conda-forge if micromamba is there, and else from its Go module.
# PACKAGE is empty for a program that conda-forge does not have.
set -eu
folder=$1 name=$2 package=$3 module=$4

prefix=$folder/$name-${package#*=}
program=${module%@*}
program=$prefix/bin/${program##*/}
if [ ! -x "$program" ]; then
	{ [ "${package%=*}" ] && command -v micromamba >/dev/null &&
		micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "$package"; } ||
		GOBIN=$prefix/bin go install "$module"
fi
mkdir -p "$folder/bin"
ln -sf "$program" "$folder/bin/$name"
