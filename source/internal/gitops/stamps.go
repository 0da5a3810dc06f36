package gitops

import (
	"fmt"
	"os"
	"path/filepath"
)

// Stamps say how each file and folder stood when a search first looked at it, be it missing.
type Stamps map[string]string

func stampOf(root, name string) string {
	info, err := os.Stat(filepath.Join(root, name))
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode())
}

func (s Stamps) add(root, name string) {
	if _, known := s[name]; !known {
		s[name] = stampOf(root, name)
	}
}

// Hold reports whether the search would read the same again.
func (s Stamps) Hold(root string) bool {
	for name, stamp := range s {
		if stampOf(root, name) != stamp {
			return false
		}
	}
	return true
}
