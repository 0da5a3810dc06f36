package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	sshconfig "github.com/kevinburke/ssh_config"
	"github.com/skeema/knownhosts"
	sshagent "github.com/xanzy/ssh-agent"
	"golang.org/x/crypto/ssh"

	"github.com/crdsync/crdsync/source/internal/credentials"
)

func (r remote) givenKey(creds credentials.Credentials) (ssh.Signer, error) {
	if len(creds.KnownHosts) == 0 {
		return nil, fmt.Errorf("%s has an identity but no known_hosts; add what ssh-keyscan %s prints", creds.From, r.url.Hostname())
	}
	signer, err := ssh.ParsePrivateKey(creds.Identity)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(creds.Identity, []byte(creds.Passphrase)); err != nil {
			return nil, fmt.Errorf("the identity of %s is encrypted; put its passphrase under password", creds.From)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the identity of %s is not an SSH private key", creds.From)
	}
	return signer, nil
}

// usersKeys returns the keys that ssh would use: the host's, the agent's, and
// those in ~/.ssh that need no passphrase.
func usersKeys(ctx context.Context, identityFile string) []ssh.Signer {
	signers := readKeys(identityFile)
	if agent, conn, err := sshagent.New(); err == nil {
		if conn != nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		held, _ := agent.Signers() // An agent that fails is treated as holding no key.
		// A server takes the first key that it knows, which may be another account's.
		if at := slices.IndexFunc(held, isKeyIn(identityFile)); at > 0 {
			held[0], held[at] = held[at], held[0]
		}
		signers = append(signers, held...)
	}
	return append(signers, readKeys("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")...)
}

func inHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(path, "~/"); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}

// hostSettings are what ~/.ssh/config says about a host.
type hostSettings struct{ hostName, port, user, identityFile string }

func usersSettings(host string) (hostSettings, error) {
	text, _ := os.ReadFile(inHome("~/.ssh/config"))
	settings, err := sshconfig.DecodeBytes(text)
	if err != nil {
		return hostSettings{}, err
	}
	get := func(key string) string {
		value, _ := settings.Get(host, key)
		return strings.ReplaceAll(value, "%h", host)
	}
	return hostSettings{get("HostName"), get("Port"), get("User"), get("IdentityFile")}, nil
}

// isKeyIn recognises the key of a file that cannot sign: a public or an encrypted one.
func isKeyIn(path string) func(ssh.Signer) bool {
	text, _ := os.ReadFile(inHome(path))
	public, _, _, _, _ := ssh.ParseAuthorizedKey(text) // Any other file gives nil.
	_, err := ssh.ParsePrivateKey(text)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		public = locked.PublicKey
	}
	return func(signer ssh.Signer) bool {
		return public != nil && bytes.Equal(signer.PublicKey().Marshal(), public.Marshal())
	}
}

func readKeys(paths ...string) []ssh.Signer {
	var signers []ssh.Signer
	for _, path := range paths {
		key, _ := os.ReadFile(inHome(path))
		if signer, err := ssh.ParsePrivateKey(key); err == nil {
			signers = append(signers, signer)
		}
	}
	return signers
}

// knownHosts returns the host keys that were given, or else the user's.
func (r remote) knownHosts() (hosts *knownhosts.HostKeyDB, from string, err error) {
	if creds := r.env.Credentials; len(creds.KnownHosts) > 0 {
		hosts, err = r.parseKnownHosts(creds.KnownHosts)
		return hosts, "known_hosts of " + creds.From, err
	}
	hosts, err = knownhosts.NewDB(slices.DeleteFunc([]string{inHome("~/.ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"}, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})...)
	return hosts, "~/.ssh/known_hosts", err
}

// parseKnownHosts writes a temporary file, because the library reads only files.
func (r remote) parseKnownHosts(text []byte) (*knownhosts.HostKeyDB, error) {
	work, err := r.env.Cache.NewWorkspace()
	if err != nil {
		return nil, err
	}
	defer work.Remove()
	path := filepath.Join(work.Dir, "known_hosts")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(path)
	if err != nil {
		return nil, errors.New("its lines are not as ssh-keyscan prints them")
	}
	return hosts, nil
}
