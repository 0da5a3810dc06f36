// Package verify checks signatures against the public keys that a source names.
package verify

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"go.yaml.in/yaml/v3"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
	"github.com/crdsync/crdsync/internal/semtag"
	"github.com/crdsync/crdsync/source/internal/cache"
)

// Keys are the keys that must have signed a revision. Each kind is nil unless
// the source asks for it.
type Keys struct {
	Cosign CosignKeys
	Helm   openpgp.EntityList
	Git    openpgp.EntityList
	// Digests identify the content of the files, by their key in the config.
	Digests map[string]string
}

// Load reads the files that files names, which may be nil.
func Load(files *config.Verify) (Keys, error) {
	if files == nil {
		return Keys{}, nil
	}
	keys := Keys{Digests: map[string]string{}}
	var errs [3]error
	keys.Cosign, errs[0] = load("cosignKey", files.CosignKey, keys.Digests, parseCosignKeys)
	keys.Helm, errs[1] = load("helmKeyring", files.HelmKeyring, keys.Digests, parseKeyring)
	keys.Git, errs[2] = load("gitKeys", files.GitKeys, keys.Digests, parseKeyring)
	return keys, errors.Join(errs[:]...)
}

func load[K any](setting, file string, digests map[string]string, parse func([]byte) (K, error)) (keys K, err error) {
	if file == "" {
		return keys, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return keys, fmt.Errorf("verify.%s: %w", setting, err)
	}
	digests[setting] = cache.Digest(data)
	// PowerShell redirects output as UTF-16. A binary keyring has no byte-order mark.
	if keys, err = parse(charset.ToUTF8(data)); err != nil {
		return keys, fmt.Errorf("verify.%s: %s: %w", setting, file, err)
	}
	return keys, nil
}

// CosignKeys are public keys, any one of which may have signed.
type CosignKeys []crypto.PublicKey

func parseCosignKeys(data []byte) (CosignKeys, error) {
	var keys CosignKeys
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("its %.40q block is not a public key; name cosign.pub", block.Type)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no PEM public key; name cosign.pub")
	}
	return keys, nil
}

// parseKeyring reads a binary keyring, or any number of armored ones.
func parseKeyring(data []byte) (openpgp.EntityList, error) {
	armor := []byte("-----BEGIN PGP ")
	blocks := bytes.Split(data, armor)[1:]
	var keyring openpgp.EntityList
	var err error
	if len(blocks) == 0 {
		keyring, err = openpgp.ReadKeyRing(bytes.NewReader(data))
	}
	for _, block := range blocks {
		more, blockErr := openpgp.ReadArmoredKeyRing(bytes.NewReader(slices.Concat(armor, block)))
		keyring, err = append(keyring, more...), errors.Join(err, blockErr)
	}
	if err != nil || len(keyring) == 0 {
		return nil, errors.New("it is not an OpenPGP keyring; write one with gpg --export")
	}
	return keyring, nil
}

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
