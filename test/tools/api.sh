#!/bin/sh
# api.sh FOLDER
# Fails if the exported Go API has changed since the last release in a way that breaks a program that uses it.
set -eu
cd "$(dirname "$0")/../.."

apidiff=$1/bin/apidiff
module=$(go list -m)
release=$(test/tools/release.sh "$1")
if [ ! -f "$release/api" ]; then
	(cd "$release/source" && "$apidiff" -m -w "$release/api.$$" "$module")
	mv "$release/api.$$" "$release/api"
fi

# apidiff exits 0 whatever it finds. It leaves out internal packages by itself, but not the tests' helpers.
if ! changes=$("$apidiff" -m -incompatible "$release/api" "$module" 2>&1); then
	printf '%s\n' "$changes" >&2
	exit 1
fi
breaks=$(printf '%s\n' "$changes" | grep -vE "^(Ignoring internal package |- (\./|package $module/)test/)" || true)
if [ -n "$breaks" ]; then
	printf '%s\n' "$breaks" "These changes break the released Go API. Keep the old names working, and mark them Deprecated." >&2
	exit 1
fi
echo "The Go API is compatible with the last release."
