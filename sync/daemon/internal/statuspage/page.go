// Package statuspage serves the read-only page of "crdsync run --ui".
package statuspage

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/crdsync/crdsync/internal/prose"
	"github.com/crdsync/crdsync/report"
)

// Messages quote other people's charts, so the page runs no script and loads only its own style.
const contentSecurityPolicy = "default-src 'none'; style-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

var (
	//go:embed page.html style.css
	files embed.FS

	page = template.Must(template.New("page.html").Funcs(template.FuncMap{
		"count": prose.Count,
		"ago":   humanize.Time,
	}).ParseFS(files, "page.html"))
)

// Status is what the page shows.
type Status struct {
	// Version is crdsync's, and Namespace the inventory's.
	Version, Namespace string
	// Standby is true if this replica does not sync, and Sources come from the inventories.
	Standby bool
	// ConfigError says why the config file is not the one in force, and
	// ReadError why the inventories could not be read.
	ConfigError, ReadError error
	Sources                []Source
}

// Source is one source's last report.
type Source struct {
	report.Source
	Wave int
	// Removed is true for an inventory whose source is no longer in the config.
	Removed bool
	// LastReady is zero if this process has not found the source Ready.
	LastReady time.Time
}

// Handler serves the page, and calls status for each view.
func Handler(status func(context.Context) Status) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		if err := page.Execute(&body, newView(status(r.Context()))); err != nil {
			http.Error(w, "rendering the status page: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = body.WriteTo(w) // It fails only if the browser has left.
	})
	mux.Handle("GET /style.css", http.FileServerFS(files))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// view is a Status arranged for the template.
type view struct {
	Status
	Now      time.Time
	Tallies  []tally
	CRDs     int
	Sections []section
}

type tally struct {
	State   report.State
	Sources int
}

type section struct {
	Title   string
	Sources []card
}

type card struct {
	Source
	// Urgent findings are always in sight, and Notes are folded away.
	Urgent, Notes []report.Finding
}

func newView(status Status) view {
	v := view{Status: status, Now: time.Now().UTC()}
	states, crds := map[report.State]int{}, map[string]bool{}
	waves := map[int][]card{}
	var removed []card
	for _, source := range status.Sources {
		if source.Removed {
			removed = append(removed, newCard(source))
			continue
		}
		waves[source.Wave] = append(waves[source.Wave], newCard(source))
		states[source.State]++
		for _, crd := range source.CRDs {
			crds[crd.Name] = true
		}
	}
	v.CRDs = len(crds)
	for _, state := range report.States() {
		if states[state] > 0 {
			v.Tallies = append(v.Tallies, tally{state, states[state]})
		}
	}
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		v.Sections = append(v.Sections, section{"Wave " + strconv.Itoa(wave), waves[wave]})
	}
	if len(removed) > 0 {
		v.Sections = append(v.Sections, section{"No longer in the config", removed})
	}
	return v
}

func newCard(source Source) card {
	c := card{Source: source}
	for _, f := range source.Findings {
		if f.Blocking || f.Code.TellsOfLoss() {
			c.Urgent = append(c.Urgent, f)
		} else {
			c.Notes = append(c.Notes, f)
		}
	}
	return c
}
