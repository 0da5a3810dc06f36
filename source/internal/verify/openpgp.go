package verify

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/internal/semtag"
)

// MaxSignatureSize bounds a signature or provenance file, which is read into memory.
const MaxSignatureSize = 4 << 20

// Chart is what a provenance file has to vouch for. Name and, where it is known,
// Version stop a server from passing off another signed chart as this one.
type Chart struct {
	Name, Version, Digest string
}

// Provenance checks a chart's .prov file.
func Provenance(keyring openpgp.EntityList, provenance []byte, chart Chart) error {
	block, _ := clearsign.Decode(provenance)
	if block == nil {
		return errors.New("its provenance file holds no OpenPGP signature")
	}
	if _, err := block.VerifySignature(keyring, nil); err != nil {
		return fmt.Errorf("its provenance file %w", explain(err, "verify.helmKeyring"))
	}
	var signed struct {
		Name    string            `yaml:"name"`
		Version string            `yaml:"version"`
		Files   map[string]string `yaml:"files"`
	}
	for part := range bytes.SplitSeq(block.Plaintext, []byte("\n...\n")) {
		if yaml.Unmarshal(part, &signed) != nil {
			return errors.New("its provenance file is not one that Helm writes")
		}
	}
	if !slices.Contains(slices.Collect(maps.Values(signed.Files)), chart.Digest) {
		return fmt.Errorf("its provenance file does not list its checksum %s, so it changed after it was signed", chart.Digest)
	}
	if chart.Name != signed.Name || chart.Version != "" && !semtag.Same(chart.Version, signed.Version) {
		return fmt.Errorf("its provenance file is for another chart, %q at version %q", signed.Name, signed.Version)
	}
	return nil
}

// GitObject checks the signature of a commit or tag. The error is the rest of a
// sentence that begins with the object's name.
func GitObject(keyring openpgp.EntityList, encodeUnsigned func(plumbing.EncodedObject) error, signature string) error {
	if signature == "" {
		return errors.New("is not signed")
	}
	if !strings.HasPrefix(signature, "-----BEGIN PGP ") {
		return errors.New("has an SSH or X.509 signature, and verify.gitKeys checks only OpenPGP")
	}
	var signed plumbing.MemoryObject
	if err := encodeUnsigned(&signed); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	content, _ := signed.Reader() // It is in memory, so this cannot fail.
	if _, err := openpgp.CheckArmoredDetachedSignature(keyring, content, strings.NewReader(signature), nil); err != nil {
		return explain(err, "verify.gitKeys")
	}
	return nil
}

func explain(err error, setting string) error {
	if errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return fmt.Errorf("was signed with a key that is not in %s", setting)
	}
	return fmt.Errorf("has a signature that does not hold: %w", err)
}
