package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsync/crdsync/config"
	"github.com/crdsync/crdsync/internal/helmhome"
	"github.com/crdsync/crdsync/internal/suggest"
	"github.com/crdsync/crdsync/source"
)

var (
	sshLocation = regexp.MustCompile(`^(ssh://|[\w.-]+@[\w.-]+:)`)
	extensions  = regexp.MustCompile(`(?i)(\.(git|ya?ml|json|tgz|tar|gz|zip))+$`)
	chartLike   = regexp.MustCompile(`^[\w-]+(/[\w-]+)?$`)
	onlyVersion = regexp.MustCompile(`^v?\d+(\.\d+)+$`)
	notInLabel  = regexp.MustCompile(`[^a-z0-9]+`)
)

// locatorFlags complete a location on the command line to a locator.
type locatorFlags struct {
	repo, version, ref, tagPrefix, digest, sha256, path string
}

// apply sets the source's locator, and its name if it has none.
func (f locatorFlags) apply(src *config.Source, location string) error {
	var (
		kind  string
		takes []string
		name  = location
	)
	// As in Helm, a file or folder wins over a repository of that name.
	if saved, chart, ok := helmhome.Find(location); ok && f.repo == "" && !exists(location) {
		f.repo, location, name = saved.URL, chart, chart
	}
	switch {
	case strings.HasPrefix(location, "oci://"):
		kind, takes = "a registry", []string{"version", "digest", "path"}
		oci, err := f.oci(location)
		if err != nil {
			return err
		}
		src.OCI, name = oci, oci.URL
	case f.repo != "":
		kind, takes = "a chart repository", []string{"repo", "version"}
		src.Helm = &config.Helm{URL: f.repo, Chart: location, Version: f.version}
	case strings.HasSuffix(strings.TrimRight(location, "/"), ".git") || sshLocation.MatchString(location) || f.ref != "":
		kind, takes = "a Git repository", []string{"version", "ref", "tag-prefix", "path"}
		src.Git = &config.Git{URL: location, Ref: f.ref, Version: f.version, TagPrefix: f.tagPrefix, Path: f.path}
	case strings.Contains(location, "://"):
		kind, takes = "a download (a Git URL ends in .git)", []string{"version", "sha256", "path"}
		src.HTTP = &config.HTTP{URL: location, Version: f.version, SHA256: f.sha256, Path: f.path}
		name, _, _ = strings.Cut(strings.ReplaceAll(location, "{version}", ""), "?")
	default:
		kind, takes = "a local path", []string{"path"}
		src.Local = &config.Local{Path: location, Inner: f.path}
		absolute, err := filepath.Abs(location)
		if err != nil {
			return err
		}
		if _, err := os.Stat(absolute); errors.Is(err, fs.ErrNotExist) && chartLike.MatchString(location) {
			return noSuchChart(location)
		}
		name = cmp.Or(source.ChartName(absolute), filepath.ToSlash(absolute))
	}

	given := map[string]string{
		"repo": f.repo, "version": f.version, "ref": f.ref, "tag-prefix": f.tagPrefix, "digest": f.digest, "sha256": f.sha256, "path": f.path,
	}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		if given[flag] != "" && !slices.Contains(takes, flag) {
			return fmt.Errorf("--%s does not go with %s; leave it out", flag, kind)
		}
	}
	if src.Name = cmp.Or(src.Name, nameFrom(name)); src.Name == "" {
		return errors.New("the source's location gives it no name; pass --name")
	}
	return nil
}

func noSuchChart(location string) error {
	var saved []string
	for _, repository := range helmhome.Repositories() {
		saved = append(saved, repository.Name+"/"+path.Base(location))
	}
	return fmt.Errorf("there is no file or folder %q; a chart's name needs --repo with its repository's URL, or the form REPOSITORY/CHART after helm repo add%s",
		location, suggest.DidYouMean(location, saved))
}

// oci also takes a tag or digest at the end of the URL, as Helm does.
func (f locatorFlags) oci(location string) (*config.OCI, error) {
	last := strings.LastIndex(location, "/") + 1
	if last == len("oci://") {
		last = len(location)
	}
	repository, digest, _ := strings.Cut(location[last:], "@")
	repository, tag, _ := strings.Cut(repository, ":")
	if tag+digest != "" && f.version+f.digest != "" {
		return nil, errors.New("the URL ends in a tag or digest; leave that out, or --version and --digest")
	}
	if digest != "" {
		tag = ""
	}
	return &config.OCI{URL: location[:last] + repository, Version: f.version + tag, Digest: f.digest + digest, Path: f.path}, nil
}

// nameFrom makes a DNS label of the last part of a path or URL.
func nameFrom(location string) string {
	location = strings.TrimRight(location, "/")
	last := strings.LastIndexAny(location, "/:") + 1
	name := extensions.ReplaceAllString(location[last:], "")
	if onlyVersion.MatchString(name) && last > 0 {
		return nameFrom(location[:last-1]) // Or each version would be a source of its own.
	}
	name = strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-")
	return strings.TrimRight(name[:min(len(name), 63)], "-")
}
