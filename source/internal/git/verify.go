package git

import (
	"errors"
	"fmt"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/crdsync/crdsync/source/internal/verify"
)

// verify accepts a good signature on the commit, or on the tag that led to it.
func (o objects) verify(keys openpgp.EntityList, at position, commit *object.Commit) error {
	commitErr := verify.GitObject(keys, commit.EncodeWithoutSignature, commit.PGPSignature)
	if commitErr == nil {
		return nil
	}
	if at.object == at.commit {
		return fmt.Errorf("verify.gitKeys demands a signature, and the commit %w", commitErr)
	}
	if tagErr := o.verifyTag(keys, at, commit); tagErr != nil {
		return fmt.Errorf("verify.gitKeys demands a signature, and the tag %q %w, and its commit %w", at.tag, tagErr, commitErr)
	}
	return nil
}

func (o objects) verifyTag(keys openpgp.EntityList, at position, commit *object.Commit) error {
	var tag object.Tag
	if err := o.decode(plumbing.NewHash(at.object), &tag); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	// Without this check a server could offer any signed tag under a newer name, or beside another commit.
	if tag.Name != at.tag || tag.Target != commit.Hash {
		return errors.New("was made under another name or for another commit")
	}
	return verify.GitObject(keys, tag.EncodeWithoutSignature, tag.PGPSignature)
}
