package controlplane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Request is one entry of the API server's audit log.
type Request struct {
	Verb, Resource, Subresource, Name, URI string
}

// IsDryRun reports whether the server was told to store nothing.
func (r Request) IsDryRun() bool {
	return strings.Contains(r.URI, "dryRun=")
}

// IsWrite reports whether the request could change the cluster.
func (r Request) IsWrite() bool {
	return !r.IsDryRun() && !slices.Contains([]string{"get", "list", "watch"}, r.Verb)
}

func (r Request) String() string {
	return r.Verb + " " + r.URI
}

func (c *ControlPlane) auditLog() string {
	return filepath.Join(c.dir, "audit.log")
}

// Requests returns all that a user has asked so far. A request is logged before it is served.
func (c *ControlPlane) Requests(user string) ([]Request, error) {
	data, err := os.ReadFile(c.auditLog())
	if err != nil {
		return nil, err
	}
	var requests []Request
	byUser := fmt.Appendf(nil, `"username":%q`, user)
	for line := range bytes.Lines(data) {
		if !bytes.Contains(line, byUser) || !bytes.HasSuffix(line, []byte("\n")) {
			continue
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		request := Request{Verb: event.Verb, URI: event.RequestURI}
		if ref := event.ObjectRef; ref != nil {
			request.Resource, request.Subresource, request.Name = ref.Resource, ref.Subresource, ref.Name
		}
		requests = append(requests, request)
	}
	return requests, nil
}
