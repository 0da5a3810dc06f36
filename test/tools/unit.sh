#!/usr/bin/env bash
# unit.sh PACKAGE...
# Runs the quick tests, and fails if they cover too little of the packages where the decisions are made.
set -euo pipefail
cd "$(dirname "$0")/../.."

least=85
gated=(sync/internal/{ownership,waves,merge,scan})
# These wait for a limit on time or memory to be reached.
slow='TestFetchingIsNotRenderTime|TestMemoryEatersStayUnder512MiB'

echo "Leaving out the tests that need a control plane or real charts, and ${slow//|/, }; \"make test\" runs them."
packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}} {{.TestImports}} {{.XTestImports}}{{end}}' "$@" |
	grep -vE '/test/(harness|controlplane)' | cut -d ' ' -f 1)
results=$(mktemp)
trap 'rm -f "$results"' EXIT
# shellcheck disable=SC2086 # An import path has no spaces.
CRDSYNC_CORPUS='' go test -vet off -count 1 -cover -skip "^($slow)$" $packages | tee "$results"

status=0
for package in "${gated[@]}"; do
	covered=$(sed -nE "s|^ok.*/${package}[[:space:]].*coverage: ([0-9]+)\..*|\1|p" "$results")
	if ((${covered:-0} < least)); then
		echo "The quick tests cover ${covered:-0}% of $package, and have to cover $least%. Add tests to it." >&2
		status=1
	fi
done
exit $status
