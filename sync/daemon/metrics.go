package daemon

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/crdsync/crdsync/internal/build"
	"github.com/crdsync/crdsync/report"
	"github.com/crdsync/crdsync/sync/admission"
	"github.com/crdsync/crdsync/sync/internal/target"
)

// The gauges, which are read off the controller at each scrape.
var (
	buildInfo = prometheus.NewDesc("crdsync_build_info", "Always 1; the label is crdsync's version.", []string{"version"}, nil)
	leader    = prometheus.NewDesc("crdsync_leader", "1 if this replica syncs, and 0 if it stands by.", nil, nil)
	configOK  = prometheus.NewDesc("crdsync_config_last_reload_successful", "0 while the config file is broken and an earlier one is in force.", nil, nil)

	sourceState = prometheus.NewDesc("crdsync_source_state", "1 for the state that the source is in, and 0 for the others.", []string{"source", "state"}, nil)
	sourceInfo  = prometheus.NewDesc("crdsync_source_info", "Always 1; the labels are the source's wave and latest version.", []string{"source", "wave", "version"}, nil)
	versionInfo = prometheus.NewDesc("crdsync_source_version_info", "Always 1; the labels are the version that is wanted, and the one last made Ready.", []string{"source", "version", "installed_version"}, nil)
	sourceCRDs  = prometheus.NewDesc("crdsync_source_crds", "The CRDs in the source's last report.", []string{"source"}, nil)
	lastSuccess = prometheus.NewDesc("crdsync_source_last_success_timestamp_seconds", "When this process last found the source Ready.", []string{"source"}, nil)
	findings    = prometheus.NewDesc("crdsync_source_findings", "The findings in the source's last report.", []string{"source", "code", "blocking"}, nil)
)

type metrics struct {
	daemon   *daemon
	registry *prometheus.Registry

	pollDuration, syncDuration *prometheus.HistogramVec
	syncs, repairs             *prometheus.CounterVec
	reviewDuration             *prometheus.HistogramVec
	reviews                    *prometheus.CounterVec
}

func newMetrics(d *daemon) *metrics {
	duration := func(name, help string) *prometheus.HistogramVec {
		buckets := []float64{0.05, 0.25, 1, 5, 15, 60, 300, 1800}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"source"})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		daemon:       d,
		registry:     prometheus.NewRegistry(),
		pollDuration: duration("crdsync_poll_duration_seconds", "The time to resolve a source and, if it changed, to render it."),
		syncDuration: duration("crdsync_sync_duration_seconds", "The time to check a source against the cluster, write it and wait for it."),
		syncs:        counter("crdsync_syncs_total", "Syncs, by the state that they ended in.", "source", "state"),
		repairs:      counter("crdsync_repairs_total", "CRDs put back after drift.", "source"),
		reviews:      counter("crdsync_admission_reviews_total", "Requests that admission has answered, by their verdict.", "webhook", "verdict"),
		reviewDuration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "crdsync_admission_duration_seconds", Help: "The time to answer the API server.", Buckets: []float64{0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30},
		}, []string{"webhook"}),
	}
	m.registry.MustRegister(m, m.pollDuration, m.syncDuration, m.syncs, m.repairs, m.reviews, m.reviewDuration,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if d.Admission != "" {
		// A series that starts at 1 shows no increase.
		for _, webhook := range []string{"crds", "helm-releases", "applications"} {
			for _, verdict := range []admission.Verdict{admission.Admitted, admission.Refused, admission.Retry, admission.Warned, admission.Unchecked} {
				m.reviews.WithLabelValues(webhook, string(verdict))
			}
		}
	}
	return m
}

func (m *metrics) observeReview(r admission.Result) {
	m.reviews.WithLabelValues(r.Webhook, string(r.Verdict)).Inc()
	m.reviewDuration.WithLabelValues(r.Webhook).Observe(r.Took.Seconds())
}

func (m *metrics) observePoll(t *target.Target) {
	if t.Match.Hidden {
		m.forget(t.Source.Name)
	} else {
		m.pollDuration.WithLabelValues(t.Source.Name).Observe(t.Took.Seconds())
	}
}

func (m *metrics) observeSync(result report.Source, took time.Duration) {
	m.syncDuration.WithLabelValues(result.Name).Observe(took.Seconds())
	m.syncs.WithLabelValues(result.Name, string(result.State)).Inc()
	m.repairs.WithLabelValues(result.Name) // A series that starts at 1 shows no increase.
}

func (m *metrics) forget(source string) {
	for _, vec := range []*prometheus.MetricVec{m.pollDuration.MetricVec, m.syncDuration.MetricVec, m.syncs.MetricVec, m.repairs.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"source": source})
	}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{buildInfo, leader, configOK, sourceState, sourceInfo, versionInfo, sourceCRDs, lastSuccess, findings} {
		descriptions <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
			out <- metric
		}
	}
	t := m.daemon.term.Load()
	_, broken := m.daemon.config.current()
	gauge(buildInfo, 1, build.Version())
	gauge(leader, oneIf(t != nil))
	gauge(configOK, oneIf(broken == nil))
	if t == nil {
		return
	}
	for _, source := range t.controller.Statuses() {
		for _, state := range report.States() {
			gauge(sourceState, oneIf(source.State == state), source.Name, string(state))
		}
		gauge(sourceInfo, 1, source.Name, strconv.Itoa(source.Wave), source.Version)
		gauge(versionInfo, 1, source.Name, source.Version, source.InstalledVersion)
		gauge(sourceCRDs, float64(len(source.CRDs)), source.Name)
		if !source.LastReady.IsZero() {
			gauge(lastSuccess, float64(source.LastReady.Unix()), source.Name)
		}
		counts := map[[2]string]int{}
		for _, f := range source.Findings {
			counts[[2]string{string(f.Code), strconv.FormatBool(f.Blocking)}]++
		}
		for labels, count := range counts {
			gauge(findings, float64(count), source.Name, labels[0], labels[1])
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
