package git

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	objectcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"

	"github.com/crdsync/crdsync/config"
)

const (
	// go-git holds each object in memory to index it. GitHub has the same limit.
	maxObjectSize config.Size = 100 << 20
	// A pack with history may hold this many times the limits of one commit.
	historyFactor = 10
)

var errDamagedPack = errors.New("the server sent a damaged pack")

// cachedPack is the record of the pack that holds an object.
type cachedPack struct {
	Digest  string
	History bool
}

func (r remote) packKey(at position) string { return "pack " + r.url.String() + " " + at.object }

// openPack returns a pack that should hold the position, from the cache or
// else from the server.
func (r remote) openPack(ctx context.Context, at position) (*os.File, cachedPack, error) {
	done, err := r.env.Cache.Lock(ctx, r.packKey(at))
	if err != nil {
		return nil, cachedPack{}, err
	}
	defer done()
	var pack cachedPack
	if r.env.Cache.Load(r.packKey(at), &pack) {
		if file, err := r.env.Cache.Open(pack.Digest); err == nil {
			return file, pack, nil
		}
	}
	if pack, err = r.download(ctx, at); err != nil {
		return nil, pack, err
	}
	if err := r.env.Cache.Store(r.packKey(at), pack); err != nil {
		return nil, pack, err
	}
	file, err := r.env.Cache.Open(pack.Digest)
	return file, pack, err
}

func (r remote) download(ctx context.Context, at position) (cachedPack, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s, err := r.connect(ctx)
	if err != nil {
		return cachedPack{}, err
	}
	request := newRequest(s.refs, at.object)
	content, err := s.pack(request, r.env.Limits.Download)
	if err != nil {
		return cachedPack{}, err
	}
	digest, err := r.env.Cache.Put(content)
	return cachedPack{Digest: digest, History: request.Depth.IsZero()}, err
}

// newRequest asks for one commit if the server can name it, and else for the
// history of every branch and tag, in which to look for it.
func newRequest(refs *packp.AdvRefs, object string) *packp.UploadPackRequest {
	request := packp.NewUploadPackRequestFromCapabilities(refs.Capabilities)
	request.Capabilities.Delete(capability.ThinPack)
	var tips []plumbing.Hash
	for name, hash := range refs.References {
		if strings.HasPrefix(hash.String(), object) || strings.HasPrefix(atRef(refs, name).commit, object) {
			request.Wants = []plumbing.Hash{hash}
		}
		if strings.HasPrefix(name, headsPrefix) || strings.HasPrefix(name, tagsPrefix) {
			tips = append(tips, hash)
		}
	}
	isHead := refs.Head != nil && refs.Head.String() == object
	if fullHash.MatchString(object) && (isHead || refs.Capabilities.Supports(capability.AllowReachableSHA1InWant)) {
		request.Wants = []plumbing.Hash{plumbing.NewHash(object)}
	}
	if len(request.Wants) == 0 {
		request.Wants = tips
	} else if refs.Capabilities.Supports(capability.Shallow) {
		request.Depth = packp.DepthCommits(1)
		_ = request.Capabilities.Set(capability.Shallow) // It takes no argument, so it cannot fail.
	}
	return request
}

// readPack checks a pack against the limits, and indexes its objects.
func readPack(ctx context.Context, pack *os.File, limits config.Limits, history bool) (*objects, error) {
	if err := checkLimits(ctx, pack, limits, history); err != nil {
		return nil, err
	}
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	writer := new(idxfile.Writer)
	parser, err := packfile.NewParser(packfile.NewScanner(pack), writer)
	if err == nil {
		_, err = parser.Parse()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamagedPack, err)
	}
	index, err := writer.Index()
	if err != nil {
		return nil, err
	}
	folder := osfs.New(filepath.Dir(pack.Name()))
	reopened, err := folder.Open(filepath.Base(pack.Name()))
	if err != nil {
		return nil, err
	}
	const cacheSize, streamAbove = 16 * objectcache.MiByte, 1 << 20
	return &objects{packfile.NewPackfileWithCache(index, folder, reopened, objectcache.NewObjectLRU(cacheSize), streamAbove), index}, nil
}

// checkLimits goes through a pack in constant memory, to refuse one that would
// unpack to too much before anything holds it.
func checkLimits(ctx context.Context, pack io.Reader, limits config.Limits, history bool) error {
	factor := uint64(1)
	if history {
		factor = historyFactor
	}
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("%w: %w", errDamagedPack, err)
	}
	const tagCommitAndRoot = 3
	if uint64(count)/factor > uint64(limits.Files)+tagCommitAndRoot {
		return fmt.Errorf("it holds more than %d files; raise limits.files if that is expected", limits.Files)
	}
	var total uint64
	for range count {
		size, err := nextObjectSize(scanner)
		switch total += size; {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return fmt.Errorf("%w: %w", errDamagedPack, err)
		case total/factor > uint64(limits.Unpacked):
			return fmt.Errorf("it unpacks to more than %s; raise limits.unpacked if that is expected", limits.Unpacked)
		case size > uint64(maxObjectSize):
			return fmt.Errorf("it holds a file larger than %s; fetch an archive of it with an http source", maxObjectSize)
		}
	}
	return nil
}

func nextObjectSize(scanner *packfile.Scanner) (uint64, error) {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return 0, err
	}
	size := uint64(header.Length)
	if size > uint64(maxObjectSize) {
		return size, nil
	}
	var start firstBytes
	if _, _, err := scanner.NextObject(&start); err != nil || !header.Type.IsDelta() {
		return size, err
	}
	// A delta begins with the sizes of its base and of its result.
	_, n := binary.Uvarint(start)
	result, m := binary.Uvarint(start[max(n, 0):])
	if n <= 0 || m <= 0 || result > math.MaxInt64 {
		return 0, errors.New("a delta has no size")
	}
	return max(size, result), nil
}

// firstBytes keeps the beginning of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), 2*binary.MaxVarintLen64-len(*b))]...)
	return len(p), nil
}
