package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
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

// sshLogin is all that one SSH connection needs.
type sshLogin struct {
	address, user          string
	signers                []ssh.Signer
	hosts                  *knownhosts.HostKeyDB
	signersFrom, hostsFrom string
	// settingsErr says why ~/.ssh/config does not apply. It matters only if the login fails.
	settingsErr error
}

func (r remote) sshLogin(ctx context.Context) (sshLogin, error) {
	creds := r.env.Credentials.At(r.url)
	r.env.Redactor.Hide(creds.Passphrase)
	var login sshLogin
	var err error
	if len(creds.Identity) > 0 {
		login, err = r.givenLogin(creds)
	} else {
		login, err = r.usersLogin(ctx)
	}
	if err != nil {
		return login, err
	}
	if len(creds.KnownHosts) > 0 {
		login.hostsFrom = "known_hosts of " + creds.From
		login.hosts, err = r.parseKnownHosts(creds.KnownHosts)
	} else {
		login.hostsFrom = "~/.ssh/known_hosts"
		login.hosts, err = usersKnownHosts()
	}
	if err != nil {
		return sshLogin{}, fmt.Errorf("reading %s: %w", login.hostsFrom, err)
	}
	return login, nil
}

func (r remote) givenLogin(creds credentials.Credentials) (sshLogin, error) {
	if len(creds.KnownHosts) == 0 {
		return sshLogin{}, fmt.Errorf("%s has an identity but no known_hosts; add what ssh-keyscan %s prints", creds.From, r.url.Hostname())
	}
	signer, err := ssh.ParsePrivateKey(creds.Identity)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(creds.Identity, []byte(creds.Passphrase)); err != nil {
			return sshLogin{}, fmt.Errorf("the identity of %s is encrypted; put its passphrase under password", creds.From)
		}
	}
	if err != nil {
		return sshLogin{}, fmt.Errorf("the identity of %s is not an SSH private key", creds.From)
	}
	return sshLogin{
		address:     net.JoinHostPort(r.url.Hostname(), cmp.Or(r.url.Port(), "22")),
		user:        cmp.Or(r.url.User.Username(), "git"),
		signers:     []ssh.Signer{signer},
		signersFrom: creds.From,
	}, nil
}

// usersLogin uses what ssh would: the host's settings, the agent, and the keys
// in ~/.ssh that need no passphrase.
func (r remote) usersLogin(ctx context.Context) (sshLogin, error) {
	setting, settingsErr := usersSettings(r.url.Hostname())
	login := sshLogin{
		address:     net.JoinHostPort(cmp.Or(setting("HostName"), r.url.Hostname()), cmp.Or(r.url.Port(), setting("Port"), "22")),
		user:        cmp.Or(r.url.User.Username(), setting("User"), "git"),
		signersFrom: "the SSH agent or ~/.ssh",
		settingsErr: settingsErr,
	}
	login.signers = readKeys(setting("IdentityFile"))
	if agent, conn, err := sshagent.New(); err == nil {
		if conn != nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		held, _ := agent.Signers() // An agent that fails is treated as holding no key.
		// A server takes the first key that it knows, which may be another account's.
		if at := slices.IndexFunc(held, isKeyIn(setting("IdentityFile"))); at > 0 {
			held[0], held[at] = held[at], held[0]
		}
		login.signers = append(login.signers, held...)
	}
	login.signers = append(login.signers, readKeys("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")...)
	if len(login.signers) == 0 {
		return login, errors.New("there is no SSH key for it; put identity and known_hosts in auth.secret or auth.dir, or run ssh-add")
	}
	return login, nil
}

func inHome(path string) string {
	home, err := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(path, "~/"); ok && err == nil {
		return filepath.Join(home, rest)
	}
	return path
}

// usersSettings returns a look-up in ~/.ssh/config, which finds nothing if the
// file is missing or uses syntax that the parser lacks.
func usersSettings(host string) (func(key string) string, error) {
	text, _ := os.ReadFile(inHome("~/.ssh/config"))
	settings, err := sshconfig.DecodeBytes(text)
	if err != nil {
		return func(string) string { return "" }, err
	}
	return func(key string) string {
		value, _ := settings.Get(host, key)
		return strings.ReplaceAll(value, "%h", host)
	}, nil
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

func usersKnownHosts() (*knownhosts.HostKeyDB, error) {
	return knownhosts.NewDB(slices.DeleteFunc([]string{inHome("~/.ssh/known_hosts"), "/etc/ssh/ssh_known_hosts"}, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})...)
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
