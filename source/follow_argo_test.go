package source

import (
	"net/http"
	"strings"
	"testing"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/test/server"
)

// synced returns an Application whose status is for its spec.
func synced(source, revision string) string {
	return application("shop", "source: {"+source+"}", "comparedTo: {source: {"+source+"}}, revision: '"+revision+"'")
}

func unsynced(source string) string { return application("shop", "source: {"+source+"}", "") }

func TestFollowArgoCD(t *testing.T) {
	const (
		chart = "repoURL: 'CHARTS', chart: shop, targetRevision: "
		git   = "repoURL: 'GIT', targetRevision: v1.0.0, path: "
		lent  = "sources: [{" + chart + "1.1.0, helm: {valueFiles: [$env/env/a.yaml]}}, {repoURL: 'GIT', targetRevision: main, ref: env}]"
	)
	one := func(object string) []string { return []string{object} }
	withHelm := func(settings string) []string { return one(unsynced(git + "charts/shop, helm: {" + settings + "}")) }
	newHomes(t).run(t, byApp, map[string]followCase{
		"an exact version needs no status": {objects: one(unsynced(chart + "1.0.0")), crds: "olds xabc", version: "1.0.0"},
		"a range is what Argo CD resolved": {objects: one(synced(chart+"1.x", "1.0.0")), crds: "olds xabc", version: "1.0.0"},
		"a range in files is the highest":  {objects: one(unsynced(chart + "1.x")), with: config.Follow{Path: "set"}, crds: "news xabc", version: "1.1.0"},
		"a range without a status waits":   {objects: one(unsynced(chart + "1.x")), err: `targetRevision "1.x"`, is: ErrUnresolved},
		"a range that failed waits":        {objects: one(synced(chart+"1.x", "1.x")), err: "status.sync", is: ErrUnresolved},
		"a status of another range is stale": {objects: one(application("shop", "source: {"+chart+"1.1.x}", "comparedTo: {source: {"+chart+"1.0.x}}, revision: 1.0.0")),
			err: "status.sync", is: ErrUnresolved},
		"a short version is Helm's to resolve": {objects: one(synced(chart+"'1.0'", "1.0")), crds: "olds xabc", version: "1.0.0"},
		"a missing Application is named":       {err: "Application ns/shop does not exist"},
		"a registry may have no scheme":        {objects: one(unsynced("repoURL: 'REGISTRY/charts', chart: shop, targetRevision: 1.0.0")), crds: "olds xabc", version: "1.0.0"},
		"a registry may have one":              {objects: one(unsynced("repoURL: 'oci://REGISTRY/charts', chart: shop, targetRevision: 1.0.0")), crds: "olds xabc", version: "1.0.0"},
		"an OCI source is at its digest":       {objects: one(synced("repoURL: 'oci://REGISTRY/charts/shop', path: ., targetRevision: 1.x", "OLD_DIGEST")), crds: "olds xabc", version: "1.0.0"},
		"a branch is at Argo CD's commit":      {objects: one(synced("repoURL: 'GIT', path: charts/shop, targetRevision: main", "OLD_COMMIT")), crds: "olds xabc", version: "1.0.0"},
		"a branch without a status waits":      {objects: one(unsynced("repoURL: 'GIT', path: charts/shop")), err: `"HEAD"`, is: ErrUnresolved},
		"a Git range is at Argo CD's tag":      {objects: one(synced("repoURL: 'GIT', path: charts/shop, targetRevision: '1.*'", "OLD_COMMIT")), crds: "olds xabc", version: "v1.0.0"},
		"a commit needs no status":             {objects: one(unsynced("repoURL: 'GIT', path: charts/shop, targetRevision: 'OLD_COMMIT'")), crds: "olds xabc", version: "1.0.0"},
		"a kustomization is built":             {objects: one(unsynced(git + "kustomized")), crds: "belows", version: "v1.0.0"},
		"a folder is not entered":              {objects: one(unsynced(git + "plain")), crds: "tops", version: "v1.0.0"},
		"recurse enters it":                    {objects: one(unsynced(git + "plain, directory: {recurse: true}")), crds: "belows tops", version: "v1.0.0"},
		"exclude leaves files out":             {objects: one(unsynced(git + "plain, directory: {recurse: true, exclude: '{top.yaml,x}'}")), crds: "belows", version: "v1.0.0"},
		"include takes only some":              {objects: one(unsynced(git + "plain, directory: {recurse: true, include: 'sub/*'}")), crds: "belows", version: "v1.0.0"},
		"an app without CRDs has none":         {objects: one(unsynced(git + "app, kustomize: {namePrefix: x}")), err: "no CRDs", is: ErrNoCRDs},
		"values go over valueFiles":            {objects: withHelm("valueFiles: [other.yaml, ../../env/deep/b.yaml], values: 'b: text'"), crds: "olds xothertextc", version: "v1.0.0"},
		"valuesObject replaces values":         {objects: withHelm("values: 'b: text', valuesObject: {c: object}"), crds: "olds xabobject", version: "v1.0.0"},
		"a file can be named from the top":     {objects: withHelm("valueFiles: [/env/a.yaml]"), crds: "olds xoldbc", version: "v1.0.0"},
		"a glob leaves a named file alone":     {objects: withHelm("valueFiles: [/env/a.yaml, other.yaml, '/env/**/*.yaml']"), crds: "olds xotherdeepc", version: "v1.0.0"},
		"a missing file is named":              {objects: withHelm("valueFiles: [none.yaml]"), err: "none.yaml does not exist"},
		"a missing file can be ignored":        {objects: withHelm("valueFiles: [none.yaml], ignoreMissingValueFiles: true"), crds: "olds xabc", version: "v1.0.0"},
		"a file cannot be outside":             {objects: withHelm("valueFiles: [../../../secret.yaml]"), err: "secret.yaml"},
		"a chart has value files too":          {objects: one(unsynced(chart + "1.0.0, helm: {valueFiles: [other.yaml]}")), crds: "olds xotherbc", version: "1.0.0"},
		"parameters go over all": {objects: withHelm("valuesObject: {a: object}, fileParameters: [{name: c, path: /word.txt}], parameters: " +
			"[{name: a, value: $ARGOCD_APP_NAMESPACE}, {name: unused, value: 'x,y'}, {name: crds.install, value: 'false', forceString: true}]"), crds: "olds xtherebword", version: "v1.0.0"},
		"the repository can override parameters": {objects: one(application("patched", "source: {"+git+"charts/shop, helm: {values: 'a: kept'}}", "")),
			with: config.Follow{Application: "ns/patched"}, crds: "olds xkeptbpatched", version: "v1.0.0"},
		"$ref files are at Argo CD's commit": {objects: one(application("shop", lent, "comparedTo: {"+lent+"}, revisions: [1.1.0, 'OLD_COMMIT']")), crds: "news xoldbc", version: "1.1.0"},
		"$ref files wait for it":             {objects: one(application("shop", lent, "")), err: `"main"`, is: ErrUnresolved},
		"every source counts, and the chart gives the version": {objects: one(application("shop", "sources: [{"+git+"plain}, {"+git+"app}, {"+chart+"1.1.0}]", "")),
			crds: "news tops xabc", version: "1.1.0"},
		"in-cluster is this cluster":           {objects: one(application("shop", "source: {"+chart+"1.0.0}, destination: {name: in-cluster}", "")), crds: "olds xabc", version: "1.0.0"},
		"another cluster is refused":           {objects: one(application("shop", "source: {"+chart+"1.0.0}, destination: {name: edge}", "")), err: "another cluster", is: ErrUnfollowable},
		"another server is refused":            {objects: one(application("shop", "source: {"+chart+"1.0.0}, destination: {server: 'https://edge.example.com'}", "")), err: "another cluster", is: ErrUnfollowable},
		"a plugin is refused":                  {objects: one(unsynced(git + "plain, plugin: {}")), err: "plugin", is: ErrUnfollowable},
		"so is one that only the status shows": {objects: one(strings.Replace(unsynced(git+"plain"), "status: {", "status: {sourceType: Plugin, ", 1)), err: "plugin", is: ErrUnfollowable},
		"or shows for one of the sources":      {objects: one(strings.Replace(unsynced(git+"plain"), "status: {", "status: {sourceTypes: [Helm, Plugin], ", 1)), err: "plugin", is: ErrUnfollowable},
		"another name of this cluster is followed": {objects: one(application("shop", "source: {"+chart+"1.0.0}, destination: {name: edge}", "")),
			with: config.Follow{Destinations: &config.Destinations{"edge"}}, crds: "olds xabc", version: "1.0.0"},
		"Jsonnet is refused":             {objects: one(unsynced(git + "jsonnet")), err: "Jsonnet", is: ErrUnfollowable},
		"values from a URL are refused":  {objects: withHelm("valueFiles: ['CHARTS/values.yaml']"), err: "from a URL", is: ErrUnfollowable},
		"kustomize settings are refused": {objects: one(unsynced(git + "kustomized, kustomize: {namespace: x}")), err: "kustomize.namespace", is: ErrUnfollowable},
	})
}

func TestFollowLogsInToArgoCDsRepositoriesOnlyWhenAsked(t *testing.T) {
	h := newHomes(t)
	demandPassword(h.git.Server, "open-sesame")
	demandPassword(h.registry.Server, "open-sesame")
	h.charts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the public repository got a credential")
		}
		next.ServeHTTP(w, r)
	})
	app := h.Replace(application("shop", "sources: [{repoURL: 'CHARTS', chart: shop, targetRevision: 1.0.0, helm: {valueFiles: [$env/env/a.yaml]}}, "+
		"{repoURL: 'GIT', targetRevision: v1.1.0, ref: env}]", ""))
	saved := func(kind, url, password string) string {
		return strings.Replace(coreObject("Secret", kind, "stringData: {url: '"+url+"', username: me, password: "+password+"}"),
			"namespace: ns", "namespace: ns, labels: {argocd.argoproj.io/secret-type: "+kind+"}", 1)
	}
	for name, secrets := range map[string][]string{
		"a template covers the repository": {saved("repo-creds", h.git.BaseURL(), "open-sesame")},
		"its own Secret wins":              {saved("repo-creds", h.git.BaseURL(), "wrong"), saved("repository", h.git.URL, "open-sesame")},
	} {
		t.Run(name, func(t *testing.T) {
			l, src := following(t, byApp, append(secrets, app)...)
			wantCRDs(t, l, src, "olds", "xnewbc")
		})
	}
	t.Run("a prefix of the host is another host", func(t *testing.T) {
		base := h.git.BaseURL()
		l, src := following(t, byApp, app, saved("repo-creds", base[:len(base)-1], "open-sesame"))
		wantFailure(t, l, src, "401", "no repository Secret", "auth")
	})
	t.Run("a digest is refused only when it is fetched", func(t *testing.T) {
		l, src := following(t, byApp, h.Replace(synced("repoURL: 'oci://REGISTRY/charts/shop', path: ., targetRevision: 1.x", "OLD_DIGEST")),
			saved("repository", h.registry.URL("charts/shop"), "open-sesame"))
		wantCRDs(t, l, src, "olds", "xabc")
	})
	t.Run("auth needs no Secret", func(t *testing.T) {
		l, src := following(t, byApp, app)
		src.Auth = &config.Auth{Dir: folder(t, files{"username": "me", "password": "open-sesame"})}
		wantCRDs(t, l, src, "olds", "xnewbc")
	})
}

func TestFollowedInputsIgnoreCommitsThatLeaveTheValuesAlone(t *testing.T) {
	h := newHomes(t)
	l, src := following(t, config.Follow{Application: "ns/shop", Path: "set"}, h.Replace(application("shop",
		"sources: [{repoURL: 'CHARTS', chart: shop, targetRevision: 1.0.0, helm: {valueFiles: [$env/env/a.yaml]}}, {repoURL: 'GIT', ref: env}]", "")))
	before := resolve(t, l, src)
	h.git.Commit(files{"env/a.yaml": "a: new", "README": "more"})
	same := resolve(t, l, src)
	equal(t, "the revision", same.ID+same.Inputs, before.ID+before.Inputs)
	h.git.Commit(files{"env/a.yaml": "a: changed"})
	wantCRDs(t, l, src, "olds", "xchangedbc")
}

func TestAFileThatArgoCDReadsIsKeptUnderItsOtherNames(t *testing.T) {
	repo := server.NewGit(t)
	commit := repo.Commit(files{
		"crds/top.yaml": crd("tops"), "crds/v1/crd.yaml": crd("apples"), "crds/v2/crd.yaml": crd("pears"), "crds/latest": server.Link("v2"),
	})
	l, src := following(t, byApp, unsynced("repoURL: '"+repo.URL+"', targetRevision: '"+commit+"', path: crds, directory: {recurse: true, include: '{top.yaml,v2/*}'}"))
	wantCRDs(t, l, src, "pears", "tops")
}

func TestAFolderIsRenderedWithTheToolThatArgoCDWouldChoose(t *testing.T) {
	repo := server.NewGit(t)
	commit := repo.Commit(files{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/crd.yaml": crd("charts"),
		"kustomization.yaml": "resources: [base/crd.yaml]", "base/crd.yaml": crd("kustomizations"),
		"crd.yaml": crd("manifests"),
	})
	for settings, want := range map[string]string{
		"":                               "kustomizations",
		"kustomize: {images: [a=b]}":     "kustomizations",
		"helm: {}":                       "kustomizations",
		"directory: {recurse: false}":    "kustomizations",
		"helm: {releaseName: shop}":      "charts",
		"directory: {include: crd.yaml}": "manifests",
		"directory: {recurse: true, exclude: '{kustomization.yaml,templates/*}'}": "kustomizations manifests",
	} {
		t.Run(settings, func(t *testing.T) {
			l, src := following(t, byApp, unsynced("repoURL: '"+repo.URL+"', targetRevision: '"+commit+"', path: ., "+settings))
			wantCRDs(t, l, src, strings.Fields(want)...)
		})
	}
}

func TestAShortCommitIsFollowed(t *testing.T) {
	repo := server.NewGit(t)
	short := repo.Commit(files{"crd.yaml": crd("olds")})[:8]
	repo.Commit(files{"crd.yaml": crd("news")})
	l, src := following(t, byApp, synced("repoURL: '"+repo.URL+"', targetRevision: '"+short+"', path: .", short))
	wantCRDs(t, l, src, "olds")
}

func TestASubmoduleThatArgoCDWouldReadIsRefused(t *testing.T) {
	repo := server.NewGit(t)
	commit := repo.Commit(files{
		".gitmodules":   "[submodule \"upstream\"]\npath = crds/upstream\nurl = ../upstream.git\n",
		"crds/crd.yaml": crd("apples"), "crds/upstream/config/README": "", "crds/upstream-patches/crd.yaml": crd("pears"),
	})
	at := func(path string) (*Loader, config.Source) {
		return following(t, byApp, unsynced("repoURL: '"+repo.URL+"', targetRevision: '"+commit+"', directory: {recurse: true}, path: "+path))
	}
	for _, path := range []string{".", "crds", "crds/upstream", "crds/upstream/config"} {
		l, src := at(path)
		wantFailure(t, l, src, "cannot be followed", "submodule crds/upstream")
	}
	l, src := at("crds/upstream-patches")
	wantCRDs(t, l, src, "pears")
}
