// Package verify checks signatures against the public keys that a source names.
package verify

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/charset"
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
