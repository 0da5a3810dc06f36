package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/crdsync/crdsync/internal/yamldoc"
)

// ServeChild does the work and exits if this process was started by Run, and
// else returns. Call it first in main and in TestMain.
func ServeChild() {
	if !isChild() {
		return
	}
	if err := serve(); err != nil {
		log.New(os.Stderr, "", 0).Fatal(err)
	}
	os.Exit(0)
}

func isChild() bool {
	return len(os.Args) == 2 && os.Args[1] == childArgument
}

func serve() error {
	// A signal to the whole group is for the parent, which decides when a render ends.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	in := json.NewDecoder(os.Stdin)
	var raw json.RawMessage
	var o order
	if err := cmp.Or(in.Decode(&raw), kubejson.Unmarshal(raw, &o)); err != nil {
		return fmt.Errorf("reading the request: %w", err)
	}
	req := o.request()
	limitMemory(req.Limits.RenderMemory)
	parent := parentLink{out: json.NewEncoder(os.Stdout), replies: make(chan reply)}
	go parent.listen(in)

	result, err := quietly(func() (*Result, error) { return renderHere(req, parent.fetch) })
	if err == nil {
		return parent.out.Encode(message{Result: result})
	}
	text := printable(yamldoc.Redact(err.Error()))
	if none, ok := errors.AsType[*NoCRDsError](err); ok {
		return parent.out.Encode(message{NoCRDs: &NoCRDsError{text, none.Hidden}})
	}
	return parent.out.Encode(message{Failure: &failure{Message: text}})
}

// quietly drops the warnings of Helm and kustomize, which can quote values.
func quietly(work func() (*Result, error)) (*Result, error) {
	nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer func(stdout, stderr *os.File) { os.Stdout, os.Stderr = stdout, stderr }(os.Stdout, os.Stderr)
	os.Stdout, os.Stderr = nowhere, nowhere
	log.SetOutput(io.Discard)
	return work()
}

type parentLink struct {
	out     *json.Encoder
	replies chan reply
}

// listen ends the process when stdin closes, as it does however the parent dies.
func (p parentLink) listen(in *json.Decoder) {
	for {
		var r reply
		if in.Decode(&r) != nil {
			os.Exit(1)
		}
		p.replies <- r
	}
}

func (p parentLink) fetch(need Need) (string, error) {
	if err := p.out.Encode(message{Need: &need}); err != nil {
		return "", err
	}
	r := <-p.replies
	if r.Error != "" {
		return "", errors.New(r.Error)
	}
	return r.Dir, nil
}
