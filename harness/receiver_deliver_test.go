package harness_test

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

func TestOneOvertakingDoesNotHideASingleWorker(t *testing.T) {
	t.Parallel()
	var worker sync.Mutex
	var arrived atomic.Int32
	arrived.Store(2) // calibration is served in order
	overtaken := make(chan struct{})
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		switch arrived.Add(1) {
		case 1:
			<-overtaken
		case 2:
			defer close(overtaken)
		}
		worker.Lock()
		defer worker.Unlock()
		_, _ = io.Copy(io.Discard, r.Body)
	})
	secret, _ := signature.Standard.GenerateSecret()
	config := harness.ReceiverConfig{Handler: handler, Secret: secret}
	config.Only = []string{"receiver.own"}
	report, err := harness.CertifyReceiver(t.Context(), config, append(scenarios.Receivers(), harness.ReceiverScenario{
		ID: "receiver.own", Level: harness.Must,
		Run: func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
			arrived.Store(0)
			g.Expect(r.TakesTurns(ctx, r.NewEvent(ctx))).To(gomega.BeTrue())
		},
	}))
	if err != nil {
		t.Fatal(err)
	}
	if result := report.Results[1]; result.Outcome != harness.Pass {
		t.Errorf("%s: %s", result.Outcome, result.Observed)
	}
}
