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

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/internal/yamldoc"
)

// Parsed YAML takes some twenty times its size in memory, and public indexes
// pass 100 MB. So only one chart's part is parsed, and one part at a time.
const maxParsed config.Size = 16 << 20

var parsing sync.Mutex

var (
	errNotIndex = errors.New("index.yaml is not the index of a chart repository; check the URL")
	errTooLarge = fmt.Errorf("its part of index.yaml has more than %s or %d values; name the chart's file in an http source", maxParsed, yamldoc.MaxMarks)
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
	entries []entry
	charts  []string // every chart's name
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
		if found, err = read(charset.NewReader(index), chart); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if !slices.Contains(found.charts, chart) {
		return nil, fmt.Errorf("the repository has no chart %q%s", chart, suggest.DidYouMean(chart, found.charts))
	}
	return found.entries, nil
}

// add keeps an entry if it can be used. Public indexes have invalid ones.
func (p *part) add(decode func(into any) error) {
	var e entry
	if decode(&e) == nil && e.Version != "" && len(e.URLs) > 0 && !e.Removed {
		p.entries = append(p.entries, e)
	}
}

func (p *part) addAll(versions yaml.Node) {
	for _, node := range versions.Content {
		p.add(node.Decode)
	}
}

// parse refuses YAML that would take too much memory.
func parse(text []byte, into any) error {
	if len(text) > int(maxParsed) || yamldoc.TooDense(text) {
		return errTooLarge
	}
	documents, err := yamldoc.Nodes(text)
	if yamldoc.IsOverLimit(err) {
		return errTooLarge
	}
	if err != nil || len(documents) > 0 && documents[0].Decode(into) != nil {
		return errNotIndex
	}
	return nil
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
	var charts map[string]yaml.Node
	if lines.Err() != nil || len(found.charts) == 0 || parse(text, &charts) != nil {
		return part{}, errNotIndex
	}
	found.addAll(charts[chart])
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
			if token, err := decoder.Token(); err != nil || token != json.Delim('[') {
				return errNotIndex
			}
			for decoder.More() {
				if err := decoder.Decode(&value); err != nil {
					return err
				}
				found.add(func(into any) error { return json.Unmarshal(value, into) })
			}
			_, err := decoder.Token()
			return err
		})
	})
	if err != nil || len(found.charts) == 0 {
		return part{}, errNotIndex
	}
	return found, nil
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
	var file struct {
		Entries map[string]yaml.Node `yaml:"entries"`
	}
	if err := parse(text, &file); err != nil {
		return part{}, err
	}
	if file.Entries == nil {
		return part{}, errNotIndex
	}
	found := part{charts: slices.Sorted(maps.Keys(file.Entries))}
	found.addAll(file.Entries[chart])
	return found, nil
}
