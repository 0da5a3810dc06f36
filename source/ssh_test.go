package source

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

type sshKey struct {
	ssh.Signer
	private ed25519.PrivateKey
	pem     string
}

func newSSHKey(t *testing.T) sshKey {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return sshKey{signer, private, string(pem.EncodeToMemory(block))}
}

func listen(t *testing.T, network, address string, serve func(net.Conn)) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// serveSSH lets the user git, with one key, run Git's commands in dir. The
// guest's key logs in too, and may run nothing.
func serveSSH(t *testing.T, dir string, host, user, guest sshKey) (address string) {
	t.Helper()
	settings := &ssh.ServerConfig{PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if bytes.Equal(key.Marshal(), guest.PublicKey().Marshal()) {
			return &ssh.Permissions{Extensions: map[string]string{"guest": ""}}, nil
		}
		if conn.User() != "git" || !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("refused")
		}
		return &ssh.Permissions{}, nil
	}}
	settings.AddHostKey(host)
	return listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) {
		secured, channels, requests, err := ssh.NewServerConn(conn, settings)
		if err != nil || len(secured.Permissions.Extensions) > 0 {
			return
		}
		go ssh.DiscardRequests(requests)
		for offered := range channels {
			if channel, requests, err := offered.Accept(); err == nil {
				runGitShell(t.Context(), dir, channel, <-requests)
			}
		}
	})
}

func runGitShell(ctx context.Context, dir string, channel ssh.Channel, request *ssh.Request) {
	defer channel.Close()
	var payload struct{ Command string }
	if request == nil || ssh.Unmarshal(request.Payload, &payload) != nil || request.Reply(true, nil) != nil {
		return
	}
	shell := exec.CommandContext(ctx, "git", "shell", "-c", payload.Command)
	shell.Dir, shell.Stdout, shell.Stderr = dir, channel, channel.Stderr()
	stdin, _ := shell.StdinPipe()
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = shell.Run()
}

func serveAgent(t *testing.T, keys ...sshKey) {
	t.Helper()
	keyring := agent.NewKeyring()
	for _, key := range keys {
		must(t, keyring.Add(agent.AddedKey{PrivateKey: key.private}))
	}
	socket := filepath.Join(shortTempDir(t), "agent")
	t.Setenv("SSH_AUTH_SOCK", listen(t, "unix", socket, func(conn net.Conn) { _ = agent.ServeAgent(keyring, conn) }))
}

func TestSSH(t *testing.T) {
	repo, host, user, stranger := server.NewGit(t), newSSHKey(t), newSSHKey(t), newSSHKey(t)
	repo.Commit(files{"crd.yaml": crd("apples")})
	guest := newSSHKey(t)
	address := serveSSH(t, filepath.Dir(repo.Dir), host, user, guest)
	known := knownhosts.Line([]string{address}, host.PublicKey())
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(user.private, "", []byte(password))
	must(t, err)
	url := "ssh://git@" + address + repo.Dir

	for name, tt := range map[string]struct {
		keys      files
		wantError string
	}{
		"a key":                       {files{"identity": user.pem, "known_hosts": known}, ""},
		"a key saved with CRLF":       {files{"identity": strings.ReplaceAll(user.pem, "\n", "\r\n"), "known_hosts": "# a comment\r\n" + known + "\r\n"}, ""},
		"a key with a passphrase":     {files{"identity": string(pem.EncodeToMemory(locked)), "password": password, "known_hosts": known}, ""},
		"a missing passphrase":        {files{"identity": string(pem.EncodeToMemory(locked)), "known_hosts": known}, "put its passphrase under password"},
		"known_hosts is required":     {files{"identity": user.pem}, "no known_hosts"},
		"an unknown host":             {files{"identity": user.pem, "known_hosts": knownhosts.Line([]string{"example.com"}, host.PublicKey())}, "is not in known_hosts"},
		"a host with another key":     {files{"identity": user.pem, "known_hosts": knownhosts.Line([]string{address}, stranger.PublicKey())}, "is not the one in known_hosts"},
		"a key that has no access":    {files{"identity": stranger.pem, "known_hosts": known}, `refuses user "git"`},
		"something that is not a key": {files{"identity": token, "known_hosts": known}, "not an SSH private key"},
	} {
		t.Run(name, func(t *testing.T) {
			src := config.Source{Git: &config.Git{URL: url}, Auth: authDir(t, tt.keys)}
			if tt.wantError == "" {
				wantCRDs(t, newLoader(t), src, "apples")
			} else {
				wantNone(t, wantFailure(t, newLoader(t), src, tt.wantError), password, token, "PRIVATE KEY")
			}
		})
	}

	t.Run("the user's agent", func(t *testing.T) {
		t.Setenv("HOME", folder(t, files{".ssh/known_hosts": known}))
		src := config.Source{Git: &config.Git{URL: url}}
		wantFailure(t, newLoader(t), src, "no SSH key")

		serveAgent(t, user)
		wantCRDs(t, newLoader(t), src, "apples")
	})

	t.Run("IdentityFile chooses among the agent's keys", func(t *testing.T) {
		serveAgent(t, guest, user)
		src := config.Source{Git: &config.Git{URL: url}}
		t.Setenv("HOME", folder(t, files{".ssh/known_hosts": known}))
		wantFailure(t, newLoader(t), src)
		for _, key := range [][]byte{pem.EncodeToMemory(locked), ssh.MarshalAuthorizedKey(user.PublicKey())} {
			t.Setenv("HOME", folder(t, files{".ssh/known_hosts": known, ".ssh/work": string(key), ".ssh/config": "IdentityFile ~/.ssh/work\n"}))
			wantCRDs(t, newLoader(t), src, "apples")
		}
	})

	t.Run("a config that cannot be read is named if the login fails", func(t *testing.T) {
		home := folder(t, files{".ssh/known_hosts": known, ".ssh/config": "Match host * exec false\n  User other\n"})
		t.Setenv("HOME", home)
		src := config.Source{Git: &config.Git{URL: url}}
		wantFailure(t, newLoader(t), src, "no SSH key", "~/.ssh/config does not apply")
		server.WriteFiles(t, home, files{".ssh/id_ed25519": user.pem})
		wantCRDs(t, newLoader(t), src, "apples")
	})

	t.Run("the user's config and key, with the short form of the URL", func(t *testing.T) {
		_, port, _ := net.SplitHostPort(address)
		t.Setenv("HOME", folder(t, files{
			".ssh/known_hosts": known, ".ssh/work": user.pem,
			".ssh/config": fmt.Sprintf("Host localhost\n  HostName 127.0.0.1\n  Port %s\n  IdentityFile ~/.ssh/work\n", port),
		}))
		wantCRDs(t, newLoader(t), config.Source{Git: &config.Git{URL: "git@localhost:repo.git"}}, "apples")
		wantFailure(t, newLoader(t), config.Source{Git: &config.Git{URL: "git@localhost:it's.git"}}, "does not appear to be a git repository")
	})

	t.Run("a silent server ends with the context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		silent := listen(t, "tcp", "127.0.0.1:0", func(conn net.Conn) { cancel(); _, _ = io.Copy(io.Discard, conn) })
		_, err := load(ctx, newLoader(t), config.Source{Git: &config.Git{URL: "ssh://" + silent + "/repo"}, Auth: authDir(t, files{"identity": user.pem, "known_hosts": known})})
		equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	})
}

// shortTempDir is for sockets, whose paths have a low limit.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "s")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
