package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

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
