package harness

import (
	"encoding/json"

	"github.com/crdsync/crdsync/test/corpus"
)

// RenderEntry returns the CRDs of a corpus entry, with its values, as one manifest.
func (e *Env) RenderEntry(entry corpus.Entry) string {
	e.Helper()
	values, err := json.Marshal(entry.Values)
	e.Must(err)
	return e.Expect(0, "render", entry.File, "--path", entry.Path, "--name", entry.Name, "-f", e.WriteFile("values.json", string(values))).Stdout
}
