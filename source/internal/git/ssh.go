package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	sshconfig "github.com/kevinburke/ssh_config"
	"github.com/skeema/knownhosts"
	sshagent "github.com/xanzy/ssh-agent"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/crdsync/crdsync/source/internal/credentials"
	"github.com/crdsync/crdsync/source/internal/web"
)

const maxStderr = 1 << 10

func (r remote) connectSSH(ctx context.Context) (*session, error) {
	client, err := r.dialSSH(ctx)
	if err != nil {
		return nil, err
	}
	command, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	stdin, inErr := command.StdinPipe()
	stdout, outErr := command.StdoutPipe()
	stderr, errErr := command.StderrPipe()
	quoted := "'" + strings.ReplaceAll(r.path, "'", `'\''`) + "'"
	if err := errors.Join(inErr, outErr, errErr, command.Start("git-upload-pack "+quoted)); err != nil {
		return nil, err
	}
	serverSays := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(stderr, maxStderr))
		serverSays <- text
		_, _ = io.Copy(io.Discard, stderr)
	}()
	refs, err := readRefs(stdout)
	if errors.Is(err, errNotGit) {
		_ = command.Close()
		if text := strings.TrimSpace(string(<-serverSays)); text != "" {
			err = fmt.Errorf("the server says %q; check the URL, and that the key may read it", text)
		}
	}
	if err != nil {
		return nil, err
	}
	return &session{refs: refs, exchange: func(request []byte) (io.Reader, error) {
		_, err := stdin.Write(request)
		return stdout, err
	}}, nil
}

// dialSSH logs in with the identity that was given, or else as ssh would.
func (r remote) dialSSH(ctx context.Context) (*ssh.Client, error) {
	creds := r.env.Credentials.At(r.url)
	r.env.Redactor.Hide(creds.Passphrase)
	if len(creds.Identity) > 0 {
		signer, err := r.givenKey(creds)
		if err != nil {
			return nil, err
		}
		return r.logIn(ctx, hostSettings{}, []ssh.Signer{signer}, creds.From)
	}
	// A ~/.ssh/config that the parser cannot read matters only if the login fails.
	settings, settingsErr := usersSettings(r.url.Hostname())
	client, err := r.logIn(ctx, settings, usersKeys(ctx, settings.identityFile), "the SSH agent or ~/.ssh")
	if err != nil && settingsErr != nil {
		err = fmt.Errorf("%w (~/.ssh/config does not apply: %w; write the real host in the URL, and give the key to the agent)", err, settingsErr)
	}
	return client, err
}

func (r remote) logIn(ctx context.Context, settings hostSettings, signers []ssh.Signer, signersFrom string) (*ssh.Client, error) {
	if len(signers) == 0 {
		return nil, errors.New("there is no SSH key for it; put identity and known_hosts in auth.secret or auth.dir, or run ssh-add")
	}
	hosts, hostsFrom, err := r.knownHosts()
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", hostsFrom, err)
	}
	address := net.JoinHostPort(cmp.Or(settings.hostName, r.url.Hostname()), cmp.Or(r.url.Port(), settings.port, "22"))
	user := cmp.Or(r.url.User.Username(), settings.user, "git")
	dialing, cancel := context.WithTimeout(ctx, web.DialTimeout)
	defer cancel()
	conn, err := proxy.Dial(dialing, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyCallback:   hosts.HostKeyCallback(),
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(address),
	})
	switch {
	case err == nil:
		return ssh.NewClient(secured, channels, requests), nil
	case knownhosts.IsHostUnknown(err):
		return nil, fmt.Errorf("%s is not in %s; add the line that ssh-keyscan prints for it", address, hostsFrom)
	case knownhosts.IsHostKeyChanged(err), strings.Contains(err.Error(), "no common algorithm for host key"):
		return nil, fmt.Errorf("the host key of %s is not the one in %s; if it really changed, replace that line", address, hostsFrom)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("the server refuses user %q with the key from %s; give that key access, or set another in auth", user, signersFrom)
	}
	return nil, err
}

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
