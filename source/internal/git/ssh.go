package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/proxy"

	"github.com/crdsync/crdsync/source/internal/web"
)

const maxStderr = 1 << 10

func (r remote) connectSSH(ctx context.Context) (*session, error) {
	// Ending this context closes the connection and the agent's.
	ctx, hangUp := context.WithCancel(ctx)
	s, err := r.startUploadPack(ctx)
	if err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		hangUp()
		return nil, err
	}
	s.close = hangUp
	return s, nil
}

func (r remote) startUploadPack(ctx context.Context) (*session, error) {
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

func (r remote) dialSSH(ctx context.Context) (*ssh.Client, error) {
	var client *ssh.Client
	login, err := r.sshLogin(ctx)
	if err == nil {
		client, err = login.dial(ctx)
	}
	if err != nil && login.settingsErr != nil {
		err = fmt.Errorf("%w (~/.ssh/config does not apply: %w; write the real host in the URL, and give the key to the agent)", err, login.settingsErr)
	}
	return client, err
}

func (login sshLogin) dial(ctx context.Context) (*ssh.Client, error) {
	dialing, cancel := context.WithTimeout(ctx, web.DialTimeout)
	defer cancel()
	conn, err := proxy.Dial(dialing, "tcp", login.address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, channels, requests, err := ssh.NewClientConn(conn, login.address, &ssh.ClientConfig{
		User:              login.user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(login.signers...)},
		HostKeyCallback:   login.hosts.HostKeyCallback(),
		HostKeyAlgorithms: login.hosts.HostKeyAlgorithms(login.address),
	})
	switch {
	case err == nil:
		return ssh.NewClient(secured, channels, requests), nil
	case knownhosts.IsHostUnknown(err):
		return nil, fmt.Errorf("%s is not in %s; add the line that ssh-keyscan prints for it", login.address, login.hostsFrom)
	case knownhosts.IsHostKeyChanged(err), strings.Contains(err.Error(), "no common algorithm for host key"):
		return nil, fmt.Errorf("the host key of %s is not the one in %s; if it really changed, replace that line", login.address, login.hostsFrom)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return nil, fmt.Errorf("the server refuses user %q with the key from %s; give that key access, or set another in auth", login.user, login.signersFrom)
	}
	return nil, err
}
