// Package helmcli understands a helm install or upgrade as far as that decides the CRDs, and runs it.
package helmcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/kube"
)

// Command is one command line of Helm's, with the variables that stand in for its flags.
type Command struct {
	Release, Namespace, Chart string
	Repo, Version             string
	Cluster                   kube.Choice
	Login                     config.HelmLogin
	PlainHTTP                 bool
	// Keyring is empty without --verify.
	Keyring      string
	DryRun, Help bool
	// Unseen names each thing that can change the CRDs after crdsync has rendered them.
	Unseen []string

	// version is Helm's own.
	version string
	verb    string
	args    []string
	flags   *pflag.FlagSet
	added   []string

	install, replace, takeOwnership, createNamespace bool
	reuseValues, resetValues, resetThenReuseValues   bool
	values                                           valuesFlags
}

// Parse reads the arguments after the verb. Helm's help says whether a flag that decides nothing here takes a value.
func Parse(ctx context.Context, verb string, args []string, cluster kube.Choice) (*Command, error) {
	var (
		help, version string
		asking        errgroup.Group
	)
	// With the arguments Helm also checks the flags, so that one which it would refuse stops the command before any CRD is written.
	asking.Go(func() (err error) { help, err = ask(ctx, verb, append([]string{"--help"}, args...)...); return err })
	asking.Go(func() (err error) { version, err = ask(ctx, "version", "--template={{.Version}}"); return err })
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	for learned := map[string]bool{}; ; {
		c := &Command{version: version, verb: verb, args: slices.Clone(args)}
		finish := c.define(learned)
		err := c.flags.Parse(args)
		unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
		if !isUnknown || unknown.GetSpecifiedShortnames() != "" {
			if err != nil {
				return nil, fmt.Errorf("helm %s: %w", verb, err)
			}
			return c, finish(cluster)
		}
		name := unknown.GetSpecifiedName()
		learned[name] = regexp.MustCompile(`--` + regexp.QuoteMeta(name) + ` \w+  `).MatchString(help)
	}
}

// define returns what completes the Command once its flags are parsed. learned says of more flags whether they take a value.
func (c *Command) define(learned map[string]bool) (finish func(kube.Choice) error) {
	f := pflag.NewFlagSet("helm", pflag.ContinueOnError)
	c.flags = f
	f.SetOutput(io.Discard)
	for name, takesValue := range learned {
		if f.String(name, "", ""); !takesValue {
			f.Lookup(name).NoOptDefVal = "true"
		}
	}
	f.StringP("output", "o", "", "")
	f.StringP("labels", "l", "", "")
	f.BoolVarP(&c.Help, "help", "h", false, "")

	f.StringVar(&c.Repo, "repo", "", "")
	f.StringVar(&c.Version, "version", "", "")
	f.BoolVarP(&c.install, "install", "i", c.verb == "install", "")
	f.BoolVar(&c.createNamespace, "create-namespace", false, "")
	f.BoolVar(&c.replace, "replace", false, "")
	f.BoolVar(&c.takeOwnership, "take-ownership", false, "")
	f.BoolVar(&c.reuseValues, "reuse-values", false, "")
	f.BoolVar(&c.resetValues, "reset-values", false, "")
	f.BoolVar(&c.resetThenReuseValues, "reset-then-reuse-values", false, "")
	c.values.define(f)
	c.defineLogin(f)
	c.defineCluster(f)
	devel, verify, keyring := f.Bool("devel", false, ""), f.Bool("verify", false, ""), f.String("keyring", defaultKeyring(), "")
	dryRun, postRenderer := f.String("dry-run", "none", ""), f.String("post-renderer", "", "")
	f.Lookup("dry-run").NoOptDefVal = "client"
	generate, template := f.BoolP("generate-name", "g", false, ""), f.String("name-template", "", "")

	return func(cluster kube.Choice) error {
		if c.Help {
			return nil
		}
		if c.DryRun = !slices.Contains([]string{"none", "false", ""}, *dryRun); *devel {
			c.Version = cmp.Or(c.Version, ">0.0.0-0")
		}
		if *verify {
			c.Keyring = *keyring
		}
		if *postRenderer != "" {
			c.Unseen = append(c.Unseen, "--post-renderer")
		}
		return cmp.Or(c.readArguments(*generate, *template), c.useCluster(cluster), c.exportFolders())
	}
}

func (c *Command) readArguments(generate bool, template string) error {
	switch words := c.flags.Args(); {
	case len(words) == 2:
		c.Release, c.Chart = words[0], words[1]
	case len(words) == 1 && template != "" && !strings.Contains(template, "{{"):
		c.Release, c.Chart = template, words[0]
	case len(words) == 1 && generate && template == "":
		// The CRDs are rendered for a name, so Helm is given the one that it would have made.
		base, _, _ := strings.Cut(filepath.Base(words[0]), ".")
		c.Release, c.Chart = fmt.Sprintf("%s-%d", cmp.Or(base, "chart"), time.Now().Unix()), words[0]
		c.Add("--name-template", c.Release)
	case c.DryRun && slices.ContainsFunc(words, func(word string) bool { return word == "server" || word == "client" }):
		return errors.New("--dry-run takes its value after an equals sign, as in --dry-run=server")
	default:
		return fmt.Errorf("expected a release's name and a chart, as in: crdsync helm %s keda kedacore/keda", c.verb)
	}
	return nil
}

func (c *Command) defineLogin(f *pflag.FlagSet) {
	f.StringVar(&c.Login.Username, "username", "", "")
	f.StringVar(&c.Login.Password, "password", "", "")
	f.StringVar(&c.Login.CAFile, "ca-file", "", "")
	f.StringVar(&c.Login.CertFile, "cert-file", "", "")
	f.StringVar(&c.Login.KeyFile, "key-file", "", "")
	f.BoolVar(&c.Login.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "")
	f.BoolVar(&c.Login.PassCredentials, "pass-credentials", false, "")
	f.BoolVar(&c.PlainHTTP, "plain-http", false, "")
	for flag := range folderVariables {
		f.String(flag, "", "")
	}
}

// crdsync finds Helm's saved logins and repositories by these variables.
var folderVariables = map[string]string{
	"registry-config": "HELM_REGISTRY_CONFIG", "repository-config": "HELM_REPOSITORY_CONFIG", "repository-cache": "HELM_REPOSITORY_CACHE",
}

func (c *Command) exportFolders() (err error) {
	for flag, variable := range folderVariables {
		if c.flags.Changed(flag) {
			err = errors.Join(err, os.Setenv(variable, c.flags.Lookup(flag).Value.String()))
		}
	}
	return err
}

func defaultKeyring() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("GNUPGHOME"), filepath.Join(home, ".gnupg")), "pubring.gpg")
}

func (c *Command) defineCluster(f *pflag.FlagSet) {
	o := &c.Cluster.Overrides
	f.StringVarP(&c.Namespace, "namespace", "n", os.Getenv("HELM_NAMESPACE"), "")
	f.StringVar(&c.Cluster.Kubeconfig, "kubeconfig", "", "")
	f.StringVar(&o.CurrentContext, "kube-context", os.Getenv("HELM_KUBECONTEXT"), "")
	f.StringVar(&o.ClusterInfo.Server, "kube-apiserver", os.Getenv("HELM_KUBEAPISERVER"), "")
	f.StringVar(&o.ClusterInfo.CertificateAuthority, "kube-ca-file", os.Getenv("HELM_KUBECAFILE"), "")
	f.StringVar(&o.ClusterInfo.TLSServerName, "kube-tls-server-name", os.Getenv("HELM_KUBETLS_SERVER_NAME"), "")
	f.StringVar(&o.AuthInfo.Token, "kube-token", os.Getenv("HELM_KUBETOKEN"), "")
	f.StringVar(&o.AuthInfo.Impersonate, "kube-as-user", os.Getenv("HELM_KUBEASUSER"), "")
	f.StringArrayVar(&o.AuthInfo.ImpersonateGroups, "kube-as-group", strings.FieldsFunc(os.Getenv("HELM_KUBEASGROUPS"), func(r rune) bool { return r == ',' }), "")
	insecure, _ := strconv.ParseBool(os.Getenv("HELM_KUBEINSECURE_SKIP_TLS_VERIFY")) // Helm, too, takes anything else for false.
	f.BoolVar(&o.ClusterInfo.InsecureSkipTLSVerify, "kube-insecure-skip-tls-verify", insecure, "")
}

// useCluster passes crdsync's own choice of a cluster on, since the two must never work on different ones.
func (c *Command) useCluster(own kube.Choice) error {
	for flag, value := range map[string]string{"kubeconfig": own.Kubeconfig, "kube-context": own.Overrides.CurrentContext} {
		switch helms := c.flags.Lookup(flag); {
		case value == "" || value == helms.Value.String():
		case helms.Changed:
			return fmt.Errorf("crdsync's flags name another cluster than Helm's --%s does; give only Helm's", flag)
		default:
			_ = helms.Value.Set(value) // Any text is a string.
			c.Add("--"+flag, value)
		}
	}
	c.Namespace = cmp.Or(c.Namespace, c.Cluster.Namespace())
	return nil
}

// Add gives Helm one more flag, which wins over an earlier one of its name.
func (c *Command) Add(flag, value string) {
	c.added = append(c.added, flag, value)
}

// Added returns the flags that the user did not give.
func (c *Command) Added() []string { return c.added }
