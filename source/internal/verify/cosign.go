package verify

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// signPredicate tells a signature from an attestation, such as a scan's result,
// which the same key may sign without vouching for the artifact.
const signPredicate = "https://sigstore.dev/cosign/sign/v1"

var (
	errOtherKey      = errors.New("it was not signed with verify.cosignKey")
	errOtherArtifact = errors.New("its signature is for another artifact")
)

// Payload checks a signature as cosign 2 stores it: over a payload that names
// the digest of the manifest.
func (keys CosignKeys) Payload(payload []byte, signature, digest string) error {
	decoded, err := base64.StdEncoding.DecodeString(signature)
	if err != nil || !keys.signed(payload, decoded) {
		return errOtherKey
	}
	var claim struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	if json.Unmarshal(payload, &claim) != nil || claim.Critical.Image.Digest != digest {
		return errOtherArtifact
	}
	return nil
}

// Bundle checks a signature as cosign 3 stores it: a Sigstore bundle whose
// DSSE envelope holds an in-toto statement about the manifest.
func (keys CosignKeys) Bundle(data []byte, digest string) error {
	type signature struct {
		Sig []byte `json:"sig"`
	}
	var bundle struct {
		Envelope struct {
			Payload     []byte      `json:"payload"`
			PayloadType string      `json:"payloadType"`
			Signatures  []signature `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	if err := json.Unmarshal(data, &bundle); err != nil {
		return errors.New("its signature is not a Sigstore bundle")
	}
	e := bundle.Envelope
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
	// Cosign writes one signature, and a bundle may hold no more.
	if len(e.Signatures) != 1 || !keys.signed(message, e.Signatures[0].Sig) {
		return errOtherKey
	}
	return checkStatement(e.Payload, digest)
}

func checkStatement(payload []byte, digest string) error {
	var statement struct {
		PredicateType string `json:"predicateType"`
		Subject       []struct {
			Digest map[string]string `json:"digest"`
		} `json:"subject"`
	}
	if json.Unmarshal(payload, &statement) != nil || statement.PredicateType != signPredicate {
		return errors.New("it has an attestation, but no signature from cosign sign")
	}
	for _, subject := range statement.Subject {
		if "sha256:"+subject.Digest["sha256"] == digest {
			return nil
		}
	}
	return errOtherArtifact
}

// signed tries each hash that cosign pairs with the kind of key, since the
// pairing differs between its releases.
func (keys CosignKeys) signed(message, signature []byte) bool {
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	return slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
		switch key := key.(type) {
		case *ecdsa.PublicKey:
			return ecdsa.VerifyASN1(key, sum256[:], signature) || ecdsa.VerifyASN1(key, sum384[:], signature) ||
				ecdsa.VerifyASN1(key, sum512[:], signature)
		case *rsa.PublicKey:
			return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil
		case ed25519.PublicKey:
			return ed25519.Verify(key, message, signature) ||
				ed25519.VerifyWithOptions(key, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
		}
		return false
	})
}
