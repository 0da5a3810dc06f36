// Package build says which crdsync this is.
package build

import "runtime/debug"

// release is set by the linker in a release build.
var release string

// Version returns the release, or else what the Go toolchain recorded.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
