#!/usr/bin/env bash
# unit.sh PACKAGE...
# Runs the quick tests, and fails if they cover too little of the packages where the decisions are made.
set -euo pipefail
cd "$(dirname "$0")/../.."

least=85
gated=(sync/internal/{ownership,waves,merge,scan})
# Each of these takes seconds, to reach a limit on time or memory, or to fetch and render a long table of sources.
slow='TestFetchingIsNotRenderTime|TestMemoryEatersStayUnder512MiB|TestFollowFlux|TestFollowArgoCD|TestGitRefs|TestLogins'

echo "Leaving out the tests that need a control plane or real charts, and ${slow//|/, }. \"make test\" runs them."
listed=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' "$@")
folders=$(grep -vE '/test/(harness|controlplane)' <<<"$listed" | sed "s|^$(go list -m)/|./|; s| .*||")

# "go test" would link every binary anew, which takes as long as the tests. With -c it keeps those that are up to date.
binaries=$PWD/bin/unit
xargs go test -c -vet off -cover -ldflags -w -o "$binaries/" <<<"$folders"

run() { # FOLDER
	local output
	if output=$(cd "$1" && CRDSYNC_CORPUS='' "$binaries/${1##*/}.test" -test.paniconexit0 -test.timeout 10m -test.skip "^($slow)$" 2>&1); then
		printf 'ok   %-42s %3d s  %s\n' "$1" "$SECONDS" "${output##*$'\n'}"
	else
		printf '%s\nFAIL %s\n' "$output" "$1"
		return 1
	fi
}
export -f run
export binaries slow
xargs -n 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c 'run "$1"' - <<<"$folders" | tee "$binaries/results"

status=0
for package in "${gated[@]}"; do
	covered=$(sed -nE "s|^ok +\./$package .*coverage: ([0-9]+)\..*|\1|p" "$binaries/results")
	if ((${covered:-0} < least)); then
		echo "The quick tests cover ${covered:-0}% of $package, and have to cover $least%. Add tests to it." >&2
		status=1
	fi
done
exit $status
