package sender

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/webhook-conform/conform/internal/outbox"
)

// Metrics returns the sender's Prometheus metrics, to be registered. Counters are this process's;
// the gauges of the queue are the whole database's. No label names an endpoint, so their number is fixed.
func (s *Sender) Metrics() prometheus.Collector { return s.metrics }

type metrics struct {
	sender                *Sender
	attempts, finished    *prometheus.CounterVec
	duration              prometheus.Histogram
	errors                prometheus.Counter
	depth, dead, age, lag *prometheus.Desc
}

func newMetrics(s *Sender) *metrics {
	const prefix = "conform_sender_"
	gauge := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(prefix+name, help, nil, nil) }
	m := &metrics{
		sender: s,
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + "attempts_total",
			Help: "Requests, by outcome: success or the class of error."}, []string{"outcome"}),
		finished: prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + "deliveries_total",
			Help: "Deliveries that finished, by state."}, []string{"state"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{Name: prefix + "attempt_duration_seconds",
			Help: "How long requests took.", Buckets: prometheus.ExponentialBucketsRange(0.001, 32.768, 16)}),
		errors: prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + "background_errors_total",
			Help: "Failures of the dispatcher's own work, such as a database call."}),
		depth: gauge("queue_depth", "Pending deliveries."),
		dead:  gauge("dead_letters", "Dead deliveries that are retained."),
		age:   gauge("queue_age_seconds", "Age of the oldest pending delivery."),
		lag:   gauge("queue_lag_seconds", "How long the earliest due delivery has been due."),
	}
	// A series that starts at zero shows its first increase.
	for _, outcome := range []ErrorClass{success, ErrorTimeout, ErrorDNS, ErrorTLS, ErrorNetwork, ErrorRefused, ErrorSigning,
		ErrorRedirect, ErrorClient, ErrorGone, ErrorServer} {
		m.attempts.WithLabelValues(string(outcome))
	}
	for _, state := range []State{Delivered, Dead, Cancelled} {
		m.finished.WithLabelValues(string(state))
	}
	return m
}

const success = "success"

func (m *metrics) observe(r outbox.Result) {
	if r.Attempt != nil {
		m.attempts.WithLabelValues(cmp.Or(string(r.Attempt.Error), success)).Inc()
		m.duration.Observe(r.Attempt.Duration.Seconds())
	}
	if r.State != Pending {
		m.finished.WithLabelValues(string(r.State)).Inc()
	}
}

func (m *metrics) own() []prometheus.Collector {
	return []prometheus.Collector{m.attempts, m.finished, m.duration, m.errors}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, collector := range m.own() {
		collector.Describe(out)
	}
	for _, desc := range []*prometheus.Desc{m.depth, m.dead, m.age, m.lag} {
		out <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, collector := range m.own() {
		collector.Collect(out)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	endpoints, err := m.sender.Health(ctx, AllTenants())
	if err != nil {
		out <- prometheus.NewInvalidMetric(m.depth, err)
		return
	}
	var depth, dead, age, lag float64
	for _, e := range endpoints {
		depth, dead = depth+float64(e.Pending), dead+float64(e.Dead)
		age, lag = max(age, secondsSince(e.OldestPending)), max(lag, secondsSince(e.NextAt))
	}
	for desc, value := range map[*prometheus.Desc]float64{m.depth: depth, m.dead: dead, m.age: age, m.lag: lag} {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
}

func secondsSince(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return time.Since(t).Seconds()
}
