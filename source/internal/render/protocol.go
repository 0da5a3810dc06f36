package render

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmvalues"
)

// The parent writes an order to the child's stdin. The child writes messages
// to its stdout, and the parent answers each Need with a reply. All are JSON.

const (
	childArgument = "--internal-render-child"
	// exitOverMemory is the status of a child that stopped itself at the limit.
	exitOverMemory = 12
)

// order is a Request as it is sent: config.Size does not survive JSON.
type order struct {
	Request
	Limits struct {
		Unpacked, Memory int64
		Files            int
	}
}

func newOrder(req Request) order {
	o := order{Request: req}
	o.Values = helmvalues.Replace(req.Values, markFloat)
	o.Limits.Unpacked, o.Limits.Memory, o.Limits.Files = int64(req.Limits.Unpacked), int64(req.Limits.RenderMemory), req.Limits.Files
	return o
}

func (o order) request() Request {
	o.Request.Limits = config.Limits{Unpacked: config.Size(o.Limits.Unpacked), RenderMemory: config.Size(o.Limits.Memory), Files: o.Limits.Files}
	return o.Request
}

// message has one of its fields set.
type message struct {
	Need    *Need
	Result  *Result
	NoCRDs  *NoCRDsError
	Failure *failure
}

type reply struct {
	Dir, Error string
}

// failure is an error of the child.
type failure struct {
	Message string
	// cause is the error of Fetch that led to it, if any.
	cause error
}

func (f *failure) Error() string { return f.Message }
func (f *failure) Unwrap() error { return f.cause }

// printable bounds text from a source, and keeps it from steering a terminal.
func printable(text string) string {
	const keep = 2000
	if len(text) > 2*keep {
		text = text[:keep] + " … " + text[len(text)-keep:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
}

// markFloat spells a float with an exponent, so that the child can tell it
// from an integer. Templates can: a values file gives floats, --set integers.
func markFloat(value float64) json.Number {
	return json.Number(strconv.FormatFloat(value, 'e', -1, 64))
}
