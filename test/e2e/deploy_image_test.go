package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/crdsync/crdsync/test/harness"
)

const repositoryRoot = "../.."

func readFromRepository(e *harness.Env, path string) string {
	e.Helper()
	data, err := os.ReadFile(filepath.Join(repositoryRoot, path))
	e.Must(err)
	return string(data)
}

// buildAsDockerfile runs the Dockerfile's own command, and changes only where the binary goes.
func buildAsDockerfile(e *harness.Env, version string) (binary string) {
	e.Helper()
	match := regexp.MustCompile(`(?m)^RUN (.*go build .*-o )\S+( .*)$`).FindStringSubmatch(readFromRepository(e, "Dockerfile"))
	if match == nil {
		e.Fatal("the Dockerfile has no RUN line with go build and -o")
	}
	binary = filepath.Join(e.Dir, "image", "crdsync")
	build := exec.CommandContext(e.Context(), "sh", "-c", match[1]+`"$OUT"`+match[2])
	build.Dir = repositoryRoot
	build.Env = append(os.Environ(), "OUT="+binary, "VERSION="+version, "TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH)
	if output, err := build.CombinedOutput(); err != nil {
		e.Fatalf("%s: %v\n%s", match[0], err, output)
	}
	return binary
}
