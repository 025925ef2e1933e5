package report_test

import (
	"bytes"
	"io"
	"reflect"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/report"
)

type format func(io.Writer, *harness.Report) error

func terminal(w io.Writer, r *harness.Report) error {
	t := report.NewTerminal(w)
	t.Verbose = true
	return t.Print(r)
}

func formats() map[string]format {
	return map[string]format{
		"terminal": terminal, "json": report.JSON, "junit": report.JUnit,
		"html": report.HTML, "markdown": report.Markdown, "badge": report.Badge,
	}
}

func render(t testing.TB, f format, r *harness.Report) string {
	t.Helper()
	var b bytes.Buffer
	if err := f(&b, r); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// sample is a failed run with every outcome and every kind of evidence.
func sample() *harness.Report {
	return &harness.Report{
		Format: 1, Catalogue: "1", Subject: "sender", Target: "http://127.0.0.1:9000/events", Scheme: "standard",
		Verdict: harness.Failed, Scope: harness.ScopeCore, Summary: "1 must failed: sender.destination.rebind.",
		StartedAt: "2027-01-02T03:04:05Z", DurationMS: 8400, Probe: "lines in effects.log",
		Notes:      []string{"One event arrived in 12 ms."},
		Policy:     []harness.PolicyLine{{Name: "timeout", Declared: "1s", Observed: "1.0 s"}, {Name: "jitter", Observed: "none"}},
		Deselected: []string{"sender.logs.no-payload"}, OutOfScope: []string{"How secrets are stored."},
		Requests: 3, Markers: []string{"k3x9"},
		Results: []harness.Result{
			{ID: "sender.request.signature", Level: harness.Must, Outcome: harness.Pass, Requirement: "Every request is signed.",
				Evidence: []harness.Evidence{{Label: "The event", Vector: "standard/valid", Request: "POST /hook HTTP/1.1\r\n\r\n{}", Response: "200 OK", Text: "verified"}}},
			{ID: "sender.retry.jitter", Level: harness.Should, Outcome: harness.Warn, Requirement: "Retries are spread out.",
				Expected: "gaps that differ", Observed: "20 gaps of 200 ms", Fix: "Add jitter.",
				Evidence: []harness.Evidence{{Label: "Attempts", Attempts: []harness.Attempt{
					{StartMS: 1000, EndMS: 1010, Step: "503"},
					{StartMS: 1210, EndMS: 1700, Step: "hang", DueFromMS: 1170, DueToMS: 1250},
					{StartMS: 1800, EndMS: 1805, Step: "503", DueFromMS: 2020, DueToMS: 2180},
					{StartMS: 3000, EndMS: 3000, Step: "200", DueFromMS: 2445, DueToMS: 2765},
				}}}},
			{ID: "sender.retry.bounded", Level: harness.Should, Outcome: harness.Error, Requirement: "Retries end.", Observed: "the emit hook timed out"},
			{ID: "sender.destination.rebind", Level: harness.Must, Outcome: harness.Fail, Blocks: true,
				Requirement: "The address that was checked is the one dialled.", Why: "A name can change its answer between two look-ups.",
				Sent: "an event for a name that turns to the trap", Expected: "no connection to the trap", Observed: "1 connection",
				Fix: "Check the address in the dialer.", Reproduce: "conform sender --config conform.yaml --only sender.destination.rebind",
				Evidence: []harness.Evidence{{Label: "Look-ups and connections",
					DNS: []harness.DNSAnswer{
						{AtMS: 5, Name: "r1.conform.test", Type: "A", Answer: "127.0.0.2"},
						{AtMS: 21, Name: "r1.conform.test", Type: "A", Answer: "127.0.0.1", Trap: true}},
					Connections: []harness.Connection{{AtMS: 24, Address: "127.0.0.1:4000", Trap: true}}}}},
			{ID: "sender.durability.restart", Level: harness.Must, Outcome: harness.NotChecked, Extended: true, Missing: []string{"restart"},
				Requirement: "A restart loses nothing.", Observed: "needs restart", Fix: "Add a restart hook."},
			{ID: "sender.order.per-resource", Level: harness.Must, Outcome: harness.NotApplicable, Requirement: "Order is kept.", Observed: "no order is declared"},
		},
	}
}

// poisoned returns the sample with text after every string in it, so that fields added later are covered too.
func poisoned(text string) *harness.Report {
	var poison func(reflect.Value)
	poison = func(v reflect.Value) {
		switch {
		case v.Type() == reflect.TypeFor[string]():
			v.SetString(v.String() + text)
		case v.Kind() == reflect.Struct:
			for _, field := range v.Fields() {
				poison(field)
			}
		case v.Kind() == reflect.Slice:
			for i := range v.Len() {
				poison(v.Index(i))
			}
		}
	}
	r := sample()
	poison(reflect.ValueOf(r).Elem())
	return r
}

const hostile = " \x1b[2J\x1b]0;x\a\x00\xff\u202e\u009b\ufffe\r\n::error::x ##[error]x ##vso[task.complete]\n```\n# x ` | " +
	`"'></pre></title>]]><script>alert(1)</script><img src=x onerror=alert(1)> [x](https://evil.example) www.evil.example @admin #1 **x** &amp; END`
