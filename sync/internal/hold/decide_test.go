package hold

import (
	"strings"
	"testing"

	"github.com/crdsync/crdsync/inventory"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/source"
)

// at is a revision whose content goes by its version.
func at(state report.State, version string) *Answer {
	return &Answer{State: state, Version: version, Revision: "content of " + version}
}

func TestDecide(t *testing.T) {
	const admitted, retry = "admitted", "retry"
	chart := func(version string) Release { return Release{Version: version, HasCRDs: true, MayHaveCRDs: true} }
	noCRDs := func(version string) *Answer {
		answer := at(report.Failed, version)
		answer.NoCRDs = true
		return answer
	}
	withSubcharts, unfollowable := Release{Version: "2.0.0", MayHaveCRDs: true}, &Answer{State: report.Suspended}
	blocking := func(codes ...report.Code) (findings []report.Finding) {
		for _, code := range codes {
			findings = append(findings, report.Finding{Code: code, Blocking: true, CRD: "widgets.example.com"})
		}
		return findings
	}
	for name, c := range map[string]struct {
		release Release
		// installed is the Ready revision, and recorded the inventory's report where there is no answer.
		installed        string
		answer, recorded *Answer
		findings         []report.Finding
		matched          bool
		// want is admitted, retry, or a part of the remedy.
		want string
	}{
		"the version is installed":                       {release: chart("2.0.0"), installed: "2.0.0", answer: at(report.Ready, "2.0.0"), want: admitted},
		"a newer one is installed":                       {release: chart("1.9.0"), installed: "1.10.0", answer: at(report.Ready, "1.10.0"), want: admitted},
		"Flux has added a digest to the chart's version": {release: chart("2.0.0+0a1b2c"), installed: "v2.0.0", answer: at(report.Ready, "v2.0.0"), want: admitted},
		"only its release candidate is installed":        {release: chart("2.0.0"), installed: "2.0.0-rc.1", answer: at(report.Ready, "2.0.0-rc.1"), want: "move it forward"},
		"the source is blocked at this version":          {release: chart("2.0.0"), installed: "1.0.0", answer: at(report.Blocked, "2.0.0"), want: "resolved"},
		"the source is blocked at a later version":       {release: chart("1.0.0"), installed: "1.0.0", answer: at(report.Blocked, "2.0.0"), want: admitted},
		"the source is blocked at an earlier version":    {release: chart("1.0.0"), installed: "2.0.0", answer: at(report.Blocked, "1.0.0"), want: admitted},
		"only a repair is blocked":                       {release: chart("1.0.0"), installed: "1.0.0", answer: at(report.Blocked, "1.0.0"), want: admitted},
		"other content at this version is blocked":       {release: chart("1.0.0+b"), installed: "1.0.0+a", answer: at(report.Blocked, "1.0.0+b"), want: "resolved"},
		"an earlier wave is not Ready":                   {release: chart("2.0.0"), installed: "1.0.0", answer: at(report.Waiting, "2.0.0"), want: "waits for"},
		"the source is down":                             {release: chart("2.0.0"), installed: "1.0.0", answer: &Answer{State: report.Failed}, want: "resolved"},
		"the source is down, and the version installed":  {release: chart("1.0.0"), installed: "1.0.0", answer: &Answer{State: report.Failed}, want: admitted},
		"Flux has yet to resolve the version":            {release: chart("1.0.0"), answer: &Answer{State: report.Failed, Unresolved: true}, want: retry},
		"the source has no CRDs":                         {release: chart("2.0.0"), installed: "1.0.0", answer: noCRDs("2.0.0"), want: admitted},
		"an older version of the source has no CRDs":     {release: chart("2.0.0"), answer: noCRDs("1.0.0"), want: "move it forward"},
		"a source without versions is Ready":             {release: chart("2.0.0"), installed: "main", answer: at(report.Ready, "main"), want: admitted},
		"a source without versions is blocked":           {release: chart("2.0.0"), installed: "a", answer: at(report.Blocked, "b"), want: "resolved"},

		"the source is blocked at another chart's lower version": {
			release: chart("1.0.0"), installed: "11.0.0", answer: &Answer{State: report.Blocked, Version: "1.0.0", Revision: "fork", Locator: "helm:fork"}, want: "resolved",
		},
		"a match that could be followed no longer can": {release: chart("2.0.0"), installed: "1.0.0", answer: unfollowable, matched: true, want: "resolved"},
		"a match never could be followed":              {release: chart("2.0.0"), answer: unfollowable, matched: true, want: admitted},
		"a match with CRDs cannot be read":             {release: chart("2.0.0"), answer: &Answer{State: report.Failed}, matched: true, want: "resolved"},
		"a match with only subcharts cannot be read":   {release: withSubcharts, answer: &Answer{State: report.Failed}, matched: true, want: admitted},
		"such a match has had CRDs":                    {release: withSubcharts, installed: "1.0.0", answer: &Answer{State: report.Failed}, matched: true, want: "resolved"},
		"no answer, and Flux has built another commit": {release: chart("1.0.0+0a1b2c3d4e5f"), installed: "1.0.0", recorded: at(report.Ready, "1.0.0"), want: retry},

		"only the webhook is missing": {
			release: chart("2.0.0"), installed: "1.0.0", answer: at(report.Blocked, "2.0.0"), findings: blocking(report.ConversionUnavailable, report.Unverifiable), want: admitted,
		},
		"the webhook is missing, and a value would be lost": {
			release: chart("2.0.0"), installed: "1.0.0", answer: at(report.Blocked, "2.0.0"), findings: blocking(report.ConversionUnavailable, report.DataLoss), want: "resolved",
		},
		"a right is missing": {release: chart("2.0.0"), installed: "1.0.0", answer: at(report.Blocked, "2.0.0"), findings: blocking(report.Unverifiable), want: "resolved"},

		"no answer, and the version is installed":       {release: chart("1.0.0"), installed: "1.0.0", recorded: at(report.Ready, "1.0.0"), want: admitted},
		"no answer, and it is not":                      {release: chart("2.0.0"), installed: "1.0.0", recorded: at(report.Ready, "1.0.0"), want: retry},
		"no answer, and this version is being written":  {release: chart("1.0.0"), installed: "1.0.0", recorded: at(report.Progressing, "1.0.0"), want: retry},
		"no answer, and a later one is being written":   {release: chart("1.0.0"), installed: "1.0.0", recorded: at(report.Progressing, "2.0.0"), want: admitted},
		"no answer from a source without versions":      {release: chart("2.0.0"), installed: "main", recorded: at(report.Ready, "main"), want: retry},
		"no answer for a match that surely has no CRDs": {release: Release{Version: "1.0.0"}, recorded: &Answer{}, matched: true, want: admitted},
		"no answer for a match that may have some":      {release: chart("1.0.0"), recorded: &Answer{}, matched: true, want: retry},
		"no answer for a source that names its release": {release: Release{Version: "1.0.0"}, recorded: &Answer{}, want: retry},

		"the commit is installed":            {release: Release{Pins: []string{"abc1234"}}, installed: "abc1234", answer: at(report.Ready, "abc1234"), want: admitted},
		"another commit is installed":        {release: Release{Pins: []string{"def5678"}}, installed: "abc1234", answer: at(report.Ready, "abc1234"), want: "version"},
		"the recorded revision is Ready":     {release: Release{IsRecorded: true}, installed: "abc1234", answer: at(report.Ready, "abc1234"), want: admitted},
		"the recorded revision is not Ready": {release: Release{IsRecorded: true}, installed: "abc1234", answer: at(report.Blocked, "def5678"), want: "resolved"},
	} {
		t.Run(name, func(t *testing.T) {
			s := Standing{Answer: c.answer, Err: ErrNoAnswer, Inventory: &inventory.Inventory{Report: report.Source{Findings: c.findings}}}
			if c.installed != "" {
				s.Inventory.Ready = inventory.Revision{Version: c.installed, ID: at("", c.installed).Revision}
			}
			if r := c.recorded; r != nil {
				s.Inventory.Report = report.Source{State: r.State, Version: r.Version, Revision: r.Revision}
			}
			if c.matched {
				s.Member = source.Member{Pattern: "all"}
			}
			d := Decide(c.release, s)
			got := d.Remedy
			if d.Reason == "" {
				got = admitted
			} else if got == "" {
				got = retry
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %+v, want %q", d, c.want)
			}
		})
	}
}
