package scenarios_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/demo"
	"github.com/webhook-conform/conform/internal/faulty/senders"
	"github.com/webhook-conform/conform/scenarios"
)

func TestSenderAsSubtests(t *testing.T) {
	t.Parallel()
	sender, err := senders.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer sender.Close()
	config := sender.Config()
	config.Only = []string{"sender.request.*", "sender.destination.rebind"}
	if report := scenarios.TestSender(t, config); report != nil && (report.Verdict != harness.Partial || report.Count(harness.Pass) == 0) {
		t.Errorf("%s: %s", report.Verdict, report.Summary)
	}
}

// A hook is a Go function. This sender posts each event once, unsigned.
func ExampleSenders() {
	report, err := harness.CertifySender(context.Background(), harness.SenderConfig{
		Only: []string{"sender.request.signature", "sender.request.unicode"},
		Hooks: harness.SenderHooks{Emit: func(_ context.Context, v harness.Values) ([]byte, error) {
			answer, err := http.Post(v["url"], "application/json", bytes.NewBufferString(v["body"]))
			if err != nil {
				return nil, err
			}
			return nil, answer.Body.Close()
		}},
	}, scenarios.Senders())
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, result := range report.Results {
		fmt.Println(result.ID, result.Outcome)
	}
	// Output:
	// sender.request.arrives pass
	// sender.request.signature fail
	// sender.request.unicode pass
}

// BenchmarkCertifySender certifies the reference sender through its API. x-limit is the slowest overlapped scenario plus those
// that run apart, over the whole run with its clean-up: 1 would be perfect overlap.
func BenchmarkCertifySender(b *testing.B) {
	config, stop, err := demo.StartSender(b.Context(), "")
	if err != nil {
		b.Fatal(err)
	}
	defer stop()
	var limit, took time.Duration
	for b.Loop() {
		began, catalogue := time.Now(), scenarios.Senders()
		report, err := harness.CertifySender(b.Context(), config, catalogue)
		if err != nil || report.Verdict != harness.Certified || report.Scope != harness.ScopeFull {
			b.Fatal(err, report)
		}
		took += time.Since(began)
		var slowest, apart int64
		for i, result := range report.Results {
			if catalogue[i].Stage == harness.Overlapped {
				slowest = max(slowest, result.DurationMS)
			} else {
				apart += result.DurationMS
			}
		}
		limit += time.Duration(slowest+apart) * time.Millisecond
	}
	b.ReportMetric(limit.Seconds()/took.Seconds(), "x-limit")
}
