package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/source/internal/web"
)

// Refs are held in memory. This is over half a million of them.
const maxRefsSize config.Size = 48 << 20

// session is a conversation with git-upload-pack. go-git's own sessions hide
// multi_ack unless a global is changed, and its SSH cannot be cancelled.
type session struct {
	refs *packp.AdvRefs
	// exchange sends the one request for a pack, and returns the answer.
	exchange func(request []byte) (io.Reader, error)
}

// connect opens a session, which lasts until ctx ends.
func (r remote) connect(ctx context.Context) (*session, error) {
	if r.url.Scheme != "ssh" {
		return r.connectHTTP(ctx)
	}
	s, err := r.connectSSH(ctx)
	if err != nil {
		// The end of ctx closes the connection, and the library reports only that.
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return s, nil
}

func (r remote) connectHTTP(ctx context.Context) (*session, error) {
	address := r.url.JoinPath("info", "refs")
	address.RawQuery = strings.TrimPrefix(address.RawQuery+"&service=git-upload-pack", "&")
	// Some servers speak the protocol only to an agent that begins like this.
	r.env.UserAgent = "git/2.0 (" + r.env.UserAgent + ")"
	client := web.New(r.env)
	defer client.Close()
	resp, err := client.Do(ctx, http.MethodGet, address, nil, nil)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	refs, err := readRefs(resp.Body)
	// The list of a dumb server begins with a hash, which reads as the length of a packet.
	if errors.Is(err, io.ErrUnexpectedEOF) && !strings.Contains(resp.Header.Get("Content-Type"), "git-upload-pack") {
		err = errNotGit
	}
	if err != nil {
		return nil, err
	}

	// A repository that has moved redirects only the first request.
	address = resp.Request.URL.JoinPath("..", "..", "git-upload-pack")
	address.RawQuery = r.url.RawQuery
	if address.Host != r.url.Host {
		address.RawQuery = ""
	}
	return &session{refs: refs, exchange: func(request []byte) (io.Reader, error) {
		header := http.Header{"Content-Type": {"application/x-git-upload-pack-request"}, "Accept": {"application/x-git-upload-pack-result"}}
		resp, err := client.Do(ctx, http.MethodPost, address, header, bytes.NewReader(request)) //nolint:bodyclose // The end of ctx does.
		context.AfterFunc(ctx, client.Close)
		if err != nil {
			return nil, err
		}
		return resp.Body, nil
	}}, nil
}

var errNotGit = errors.New("the server does not speak Git's smart protocol there; check the URL and the credentials")

func readRefs(answer io.Reader) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	limited := &io.LimitedReader{R: answer, N: int64(maxRefsSize)}
	err := refs.Decode(limited)
	_, garbled := errors.AsType[*packp.ErrUnexpectedData](err)
	switch {
	case limited.N == 0:
		return nil, fmt.Errorf("its list of refs is larger than %s; fetch an archive of it with an http source", maxRefsSize)
	case errors.Is(err, packp.ErrEmptyAdvRefs), err == nil && refs.IsEmpty():
		return nil, errors.New("it has no commits")
	case garbled, errors.Is(err, packp.ErrEmptyInput), errors.Is(err, pktline.ErrInvalidPktLen):
		return nil, errNotGit // The library's error would quote the answer.
	case err != nil:
		return nil, fmt.Errorf("listing its refs: %w", err)
	}
	return refs, nil
}

// pack asks for a pack, and returns it as it arrives.
func (s *session) pack(request *packp.UploadPackRequest, limit config.Size) (io.Reader, error) {
	var message bytes.Buffer
	if err := errors.Join(request.UploadRequest.Encode(&message), pktline.NewEncoder(&message).EncodeString("done\n")); err != nil {
		return nil, err
	}
	answer, err := s.exchange(message.Bytes())
	if err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	if err := response.Decode(web.Limit(io.NopCloser(answer), limit)); err != nil {
		return nil, fmt.Errorf("asking for the commit: %w", err)
	}
	switch {
	case request.Capabilities.Supports(capability.Sideband64k):
		return sideband.NewDemuxer(sideband.Sideband64k, response), nil
	case request.Capabilities.Supports(capability.Sideband):
		return sideband.NewDemuxer(sideband.Sideband, response), nil
	}
	return response, nil
}
