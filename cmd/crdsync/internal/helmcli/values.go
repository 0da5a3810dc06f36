package helmcli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"helm.sh/helm/v3/pkg/strvals"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
)

// The values of the largest charts are under 1 MiB, and a release has to fit a Secret.
const largestFile config.Size = 8 << 20

type valuesFlags struct {
	files                              []string
	json, set, strings, file, literals []string
	// consumed has what was read from standard input or a pipe, which Helm has to be given again.
	consumed map[string][]byte
}

func (v *valuesFlags) define(f *pflag.FlagSet) {
	f.StringSliceVarP(&v.files, "values", "f", nil, "")
	f.StringArrayVar(&v.json, "set-json", nil, "")
	f.StringArrayVar(&v.set, "set", nil, "")
	f.StringArrayVar(&v.strings, "set-string", nil, "")
	f.StringArrayVar(&v.file, "set-file", nil, "")
	f.StringArrayVar(&v.literals, "set-literal", nil, "")
	v.consumed = map[string][]byte{}
}

// ReadValues merges the values flags in Helm's order.
func (c *Command) ReadValues(ctx context.Context) (config.Values, error) {
	values := map[string]any{}
	for _, name := range c.values.files {
		data, err := c.read(ctx, name)
		var parsed map[string]any
		if err == nil {
			parsed, err = helmvalues.Parse(data)
		}
		if err != nil {
			return nil, fmt.Errorf("the values in %s: %w", shown(name), err)
		}
		values = helmvalues.Merge(values, parsed)
	}
	var errRead error
	parseFile := func(text string, into map[string]any) error {
		return strvals.ParseIntoFile(text, into, func(name []rune) (any, error) {
			var data []byte
			if data, errRead = c.read(ctx, string(name)); errRead != nil {
				errRead = fmt.Errorf("--set-file: %s: %w", shown(string(name)), errRead)
			}
			return string(data), errRead
		})
	}
	v := c.values
	err := Set(values, SetFlag{"set-json", v.json, ParseJSON}, SetFlag{"set", v.set, strvals.ParseInto}, SetFlag{"set-string", v.strings, strvals.ParseIntoString},
		SetFlag{"set-file", v.file, parseFile}, SetFlag{"set-literal", v.literals, strvals.ParseLiteralInto})
	return values, cmp.Or(errRead, err)
}

// SetFlag is one of Helm's --set flags, and each time that it was given.
type SetFlag struct {
	Name  string
	Given []string
	Parse func(string, map[string]any) error
}

// Set applies the flags in their order, so that one can change an item of a list. A parser's error can quote a value, and is not passed on.
func Set(values map[string]any, flags ...SetFlag) error {
	for _, flag := range flags {
		for _, text := range flag.Given {
			if flag.Parse(text, values) != nil {
				key := text[:strings.IndexAny(text+"=", "={")]
				return fmt.Errorf(`--%s %s does not parse; write key=value, with \ before a comma in the value`, flag.Name, key)
			}
		}
	}
	return nil
}

// ParseJSON takes key=JSON, or a whole object.
func ParseJSON(text string, into map[string]any) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return strvals.ParseJSON(text, into)
	}
	var object map[string]any
	err := json.Unmarshal([]byte(text), &object)
	maps.Copy(into, helmvalues.Merge(into, object))
	return err
}

func (c *Command) read(ctx context.Context, name string) ([]byte, error) {
	if _, again := c.values.consumed[stdinName]; strings.TrimSpace(name) == stdinName {
		if again {
			return nil, nil
		}
		data, err := readAll(os.Stdin)
		c.values.consumed[stdinName] = data
		return data, err
	}
	switch scheme, _, isURL := strings.Cut(name, "://"); {
	case isURL && (scheme == "http" || scheme == "https"):
		return download(ctx, name)
	case isURL:
		c.Unseen = append(c.Unseen, "The values from "+scheme+"://, which only a plugin of Helm's can read,")
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	data, err := readAll(file)
	if info, _ := file.Stat(); strings.HasPrefix(name, "/dev/") || info != nil && !info.Mode().IsRegular() {
		c.values.consumed[name] = data
	}
	return data, err
}

const stdinName = "-"

func readAll(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, int64(largestFile)+1))
	if len(data) > int(largestFile) {
		return nil, fmt.Errorf("it is larger than %s", largestFile)
	}
	return data, err
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // The outer error quotes the URL.
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	return readAll(response.Body)
}

// shown leaves out the parts of a URL that may hold a credential.
func shown(name string) string {
	if u, err := url.Parse(name); err == nil && u.Host != "" {
		return u.Scheme + "://" + u.Host + u.Path
	} else if strings.Contains(name, "://") {
		return "a URL"
	}
	return name
}
