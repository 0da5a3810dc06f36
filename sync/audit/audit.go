// Package audit reports on every CRD of a cluster: who installed it, and what is wrong with it. It needs no config, and writes nothing.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/crdsync/crdsync/internal/crdspec"
	"github.com/crdsync/crdsync/internal/marks"
	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
	"github.com/crdsync/crdsync/sync/internal/check"
	"github.com/crdsync/crdsync/sync/internal/cluster"
	"github.com/crdsync/crdsync/sync/internal/conversion"
	"github.com/crdsync/crdsync/sync/internal/crschema"
	"github.com/crdsync/crdsync/sync/internal/limit"
	"github.com/crdsync/crdsync/sync/internal/merge"
	"github.com/crdsync/crdsync/sync/internal/referrers"
	"github.com/crdsync/crdsync/sync/internal/scan"
)

// Options configure an audit.
type Options struct {
	// Loader looks up the charts of Helm releases that have subcharts. It has to be set.
	Loader *source.Loader
	// AllObjects has each finding name every object.
	AllObjects bool
}

// Report is the result of an audit.
type Report struct {
	// Cluster is the name of the kubeconfig's context. Run leaves it empty.
	Cluster string `json:"cluster"`
	// CRDs come worst first, and then by name.
	CRDs []CRD `json:"crds"`
	// NotChecked says what could not be looked at, other than a CRD's objects. For those there is the finding Unverifiable.
	NotChecked []string `json:"notChecked"`
	// ReleasesUnlisted says that the Helm releases could not be listed, so that no Outdated proves nothing.
	ReleasesUnlisted bool `json:"-"`
}

// CRD is one that the cluster has, or that a Helm release needs and the cluster lacks.
type CRD struct {
	Name string `json:"name"`
	// Installer is for people to read. It is empty if the CRD is missing, or if nothing tells.
	Installer string `json:"installer"`
	// Objects is nil if they could not be listed.
	Objects  *int             `json:"objects"`
	Findings []report.Finding `json:"findings"`
}

// Codes returns those that an audit can give, worst first.
func Codes() []report.Code {
	return []report.Code{
		report.Terminating, report.ConversionFailing, report.StaleManagedFields, report.Outdated, report.InvalidObjects,
		report.StaleStoredVersions, report.DeprecatedVersionInUse, report.NameConflict, report.Unverifiable, report.Unused,
	}
}

// A server takes up to a second to start serving a kind that nobody has asked for, so most of these only wait.
const crdsAtOnce = 8

type auditor struct {
	Options
	restConfig  *rest.Config
	client      *cluster.Client
	server      crschema.Server
	conversions *conversion.Monitor
	referrers   *referrers.Index
	names       names
}

// examined is a CRD, with what is left to hold against the Helm releases.
type examined struct {
	CRD
	// live is nil if the cluster lacks the CRD.
	live *cluster.Metadata
	// shape is nil if the CRD could not be read.
	shape *crdspec.Shape
	// isClaimed says that the Installer is from a mark on the CRD, and no guess.
	isClaimed bool
}

// Run fails only if it cannot list the CRDs.
func Run(ctx context.Context, restConfig *rest.Config, opts Options) (Report, error) {
	client, err := cluster.New(restConfig)
	if err != nil {
		return Report{}, err
	}
	a := &auditor{Options: opts, restConfig: restConfig, client: client, conversions: conversion.NewMonitor(client), referrers: new(referrers.Shared).Since(client, time.Now())}
	view := cluster.NewView(client, nil)
	version, err := view.ServerVersion(ctx)
	if err != nil {
		return Report{}, err
	}
	live, errList := view.CRDs(ctx, time.Now())
	a.server, err = scan.ServerOf(ctx, client)
	if err := cmp.Or(errList, err); err != nil {
		return Report{}, fmt.Errorf(`%w; "crdsync rbac --read-only" prints the rights that an audit needs`, err)
	}
	result := Report{CRDs: []CRD{}, NotChecked: []string{}}
	if a.names, err = namesIn(ctx, client); err != nil {
		result.NotChecked = append(result.NotChecked, "Short names: "+err.Error())
	}

	var (
		reading  sync.WaitGroup
		releases releases
	)
	reading.Go(func() { releases = a.readReleases(ctx, version) })
	crds := map[string]*examined{}
	for name, crd := range live {
		crds[name] = &examined{CRD: CRD{Name: name}, live: crd}
	}
	err = limit.Each(slices.Collect(maps.Values(crds)), crdsAtOnce, func(crd *examined) error {
		a.examine(ctx, crd)
		return nil
	})
	if reading.Wait(); cmp.Or(context.Cause(ctx), err) != nil {
		return Report{}, cmp.Or(context.Cause(ctx), err)
	}
	a.compare(ctx, crds, releases)

	for _, crd := range crds {
		crd.Findings = append([]report.Finding{}, crd.Findings...)
		slices.SortStableFunc(crd.Findings, func(f, g report.Finding) int { return cmp.Compare(rank(f), rank(g)) })
		result.CRDs = append(result.CRDs, crd.CRD)
	}
	slices.SortFunc(result.CRDs, func(a, b CRD) int {
		return cmp.Or(cmp.Compare(rank(a.Findings...), rank(b.Findings...)), strings.Compare(a.Name, b.Name))
	})
	result.NotChecked, result.ReleasesUnlisted = append(result.NotChecked, releases.notChecked...), releases.unlisted
	return result, nil
}

// rank is that of the first of the findings. Without any, it is past the last.
func rank(findings ...report.Finding) int {
	if len(findings) == 0 {
		return len(Codes())
	}
	return slices.Index(Codes(), findings[0].Code)
}

func (a *auditor) examine(ctx context.Context, crd *examined) {
	live, err := a.client.Get(ctx, crd.Name)
	if err != nil || live == nil {
		crd.Findings = []report.Finding{{Code: report.Unverifiable, CRD: crd.Name, Message: fmt.Sprintf("It was not checked: %v.", cmp.Or(err, errors.New("it has just been deleted")))}}
		return
	}
	crd.shape = new(crdspec.ShapeOf(live))
	crd.Installer, crd.isClaimed = installerOf(live)

	var webhook conversion.Outcome
	if crdspec.HasWebhook(live) {
		webhook, _ = a.conversions.Try(ctx, conversion.SpecOf(live), time.Now()).Wait(ctx)
	}
	objects := &scan.Result{Err: cluster.ErrSlowConversion} // A list would hang too.
	if !webhook.TimedOut {
		objects = scan.Survey(ctx, a.client, scan.Change{
			Live: live, Server: a.server, AllObjects: a.AllObjects,
			ReleaseMoved: func(ctx context.Context, release, version string) bool {
				return a.referrers.ReleaseMoved(ctx, release, schema.GroupVersionKind{Group: live.Spec.Group, Version: version, Kind: live.Spec.Names.Kind})
			},
		}, true)
	}
	if objects.Err == nil {
		crd.Objects = new(objects.Of(scan.Exists).Count)
	}
	crd.Findings = append(check.Ailments(live, webhook, objects), a.names.conflicts(live)...)
}

func installerOf(live *crdspec.CRD) (installer string, isClaimed bool) {
	owner, isOurs := inventory.OwnerOf(live)
	switch claims, external := marks.Claims(live), check.ExternalManager(live); {
	case isOurs:
		return "crdsync source " + owner.Source, true
	case len(claims) > 0:
		return claims[0].String(), true
	case external != "":
		manager, _, _ := strings.Cut(strings.TrimPrefix(external, "its controller, "), " (")
		return manager, true
	}
	return prose.List(merge.Installers(live), 2), false
}
