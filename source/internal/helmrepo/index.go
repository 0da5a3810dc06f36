package helmrepo

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/suggest"
)

// Parsed YAML takes some twenty times its size in memory, and public indexes
// pass 100 MB. So only one chart's part is parsed, and one part at a time.
const maxParsed config.Size = 16 << 20

var parsing sync.Mutex

var (
	errNotIndex = errors.New("index.yaml is not the index of a chart repository; check the URL")
	errTooLarge = fmt.Errorf("its part of index.yaml is larger than %s; name the chart's file in an http source", maxParsed)
)

// entry is one version of a chart.
type entry struct {
	Version string   `yaml:"version"`
	Digest  string   `yaml:"digest"`
	URLs    []string `yaml:"urls"`
	Removed bool     `yaml:"removed"`
}

// part is what an index says about one chart.
type part struct {
	versions []yaml.Node
	charts   []string // every chart's name
}

// readIndex returns the usable entries of one chart.
func readIndex(index io.ReadSeeker, chart string) ([]entry, error) {
	parsing.Lock()
	defer parsing.Unlock()
	var found part
	var err error
	for _, read := range []func(io.Reader, string) (part, error){readJSON, readBlock, readWhole} {
		if _, err := index.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		if found, err = read(transform.NewReader(index, unicode.BOMOverride(transform.Nop)), chart); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(found.charts, chart) {
		return nil, fmt.Errorf("the repository has no chart %q%s", chart, suggest.DidYouMean(chart, found.charts))
	}
	var entries []entry
	for _, node := range found.versions {
		var e entry
		if node.Decode(&e) == nil && e.Version != "" && len(e.URLs) > 0 && !e.Removed {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// readBlock reads the layout that Helm writes, in which indentation alone
// shows where a chart's part begins and ends.
func readBlock(index io.Reader, chart string) (part, error) {
	var (
		found             part
		text              []byte
		inEntries, wanted bool
		chartIndent       int
	)
	lines := bufio.NewScanner(index)
	lines.Buffer(nil, int(maxParsed))
	for lines.Scan() && len(text) <= int(maxParsed) {
		line := lines.Bytes()
		content := bytes.TrimLeft(line, " ")
		switch indent := len(line) - len(content); {
		case len(content) == 0 || content[0] == '#':
		case indent == 0:
			inEntries, wanted = string(bytes.TrimSpace(content)) == "entries:", false
		case inEntries && (chartIndent == 0 || indent == chartIndent) && content[0] != '-':
			key, _, _ := strings.Cut(string(content), ":")
			key = strings.Trim(key, `"' `)
			found.charts = append(found.charts, key)
			chartIndent, wanted = indent, key == chart
		}
		if wanted {
			text = append(append(text, line...), '\n')
		}
	}
	var charts map[string][]yaml.Node
	if lines.Err() != nil || len(found.charts) == 0 || len(text) > int(maxParsed) || yaml.Unmarshal(text, &charts) != nil {
		return part{}, errNotIndex
	}
	found.versions = charts[chart]
	return found, nil
}

// readJSON reads what helm repo index --json writes, a chart at a time.
func readJSON(index io.Reader, chart string) (part, error) {
	var found part
	window := &io.LimitedReader{R: index, N: int64(maxParsed)}
	decoder := json.NewDecoder(window)
	var value json.RawMessage
	err := eachKey(decoder, func(key string) error {
		if key != "entries" {
			return decoder.Decode(&value)
		}
		return eachKey(decoder, func(name string) error {
			window.N = int64(maxParsed)
			found.charts = append(found.charts, name)
			if name != chart {
				return decoder.Decode(&value)
			}
			// Decoded as JSON first, since YAML lacks some of JSON's escapes.
			var versions []any
			var list yaml.Node
			if err := decoder.Decode(&versions); err != nil {
				return err
			}
			return errors.Join(list.Encode(versions), list.Decode(&found.versions))
		})
	})
	return found, err
}

func eachKey(decoder *json.Decoder, readValue func(key string) error) error {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return errNotIndex
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := readValue(key); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// readWhole reads any other YAML, such as flow style or anchors across charts.
func readWhole(index io.Reader, chart string) (part, error) {
	text, err := io.ReadAll(io.LimitReader(index, int64(maxParsed)+1))
	if err != nil {
		return part{}, err
	}
	if len(text) > int(maxParsed) {
		return part{}, errTooLarge
	}
	var file struct {
		Entries map[string]yaml.Node `yaml:"entries"`
	}
	if yaml.Unmarshal(text, &file) != nil || file.Entries == nil {
		return part{}, errNotIndex
	}
	found := part{charts: slices.Sorted(maps.Keys(file.Entries))}
	if versions, ok := file.Entries[chart]; ok && versions.Decode(&found.versions) != nil {
		return part{}, errNotIndex
	}
	return found, nil
}
