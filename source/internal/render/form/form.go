// Package form names the ways in which a folder can be rendered.
package form

import (
	"github.com/crdsync/crdsync/source/internal/render/helm"
	"github.com/crdsync/crdsync/source/internal/render/kustomize"
	"github.com/crdsync/crdsync/source/internal/render/tree"
)

// Preference says what a folder is taken for, if it could be several things.
type Preference int

const (
	// ChartFirst takes it for a chart, or else a kustomization, or else manifests.
	ChartFirst Preference = iota
	// KustomizationFirst differs in a folder that is both.
	KustomizationFirst
	// OnlyManifests reads its files as they are.
	OnlyManifests
)

// Form is what a folder is rendered as.
type Form int

// The forms.
const (
	Manifests Form = iota
	Chart
	Kustomization
)

// Of returns the form of a folder.
func (p Preference) Of(t *tree.Tree, dir string) Form {
	isChart, isKustomization := helm.IsChart(t, dir), kustomize.FileIn(t, dir) != ""
	switch {
	case p == OnlyManifests, !isChart && !isKustomization:
		return Manifests
	case isChart && (p == ChartFirst || !isKustomization):
		return Chart
	}
	return Kustomization
}
