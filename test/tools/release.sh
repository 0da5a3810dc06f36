#!/bin/sh
# release.sh [FOLDER]
# Prints a folder that holds the last release's source and its binary, crdsync, and fills it the first time.
set -eu

# The release that today's code has to stay compatible with, and is measured against.
commit=1a94084

cd "$(dirname "$0")/../.."
# A benchmark compares two binaries, so both have to come from one Go.
release=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/crdsync-tools}/release-$commit-$(go env GOVERSION | cut -d ' ' -f 1)
if [ ! -x "$release/crdsync" ]; then
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "This checkout lacks the released commit $commit. Use a Git clone, and if it is shallow, run: git fetch --unshallow" >&2
		exit 1
	fi
	mkdir -p "$release"
	work=$(mktemp -d "$release/building.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	git archive --prefix source/ "$commit" | tar -x -C "$work"
	# With a version of its own, as a real release has, neither binary trusts what the other rendered.
	GOBIN=$work go -C "$work/source" install -buildvcs=false \
		-ldflags "-X github.com/crdsync/crdsync/internal/build.release=release-$commit" ./cmd/crdsync
	[ -d "$release/source" ] || mv "$work/source" "$release/"
	mv "$work/crdsync" "$release/"
fi
echo "$release"
