package harness_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

// stripe-go refuses an event of another API release with the same error path as a bad signature.
func TestARefusedAPIVersionLeadsToTheEventFlag(t *testing.T) {
	t.Parallel()
	const pinned = "2025-09-30.clover"
	secret, _ := signature.Stripe.GenerateSecret()
	verifier, err := signature.Stripe.NewVerifier(secret)
	if err != nil {
		t.Fatal(err)
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if _, err := verifier.Verify(signature.Request{Header: r.Header, Body: body}, time.Now()); err != nil || gjson.GetBytes(body, "api_version").Str != pinned {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	captured := []byte(`{"id":"evt_1","api_version":"` + pinned + `","created":1767225600,"type":"customer.created","data":{"object":{"id":"cus_1"}}}`)
	for name, c := range map[string]struct {
		scheme *signature.Scheme
		event  []byte
		advice string
	}{
		"scheme found": {advice: "its own API version, give --event"},
		"scheme named": {scheme: signature.Stripe, advice: "The default event's api_version is 20"},
		"advice taken": {scheme: signature.Stripe, event: captured},
	} {
		t.Run(name, func(t *testing.T) {
			config := harness.ReceiverConfig{Handler: handler, Secret: secret, Scheme: c.scheme, Event: c.event, Only: []string{"receiver.accept.valid"}}
			report, err := harness.CertifyReceiver(t.Context(), config, scenarios.Receivers())
			if err != nil {
				t.Fatal(err)
			}
			if first := report.Results[0]; (first.Outcome == harness.Fail) != (c.advice != "") || !strings.Contains(first.Fix, c.advice) {
				t.Errorf("%s: %s\n%s", first.Outcome, first.Observed, first.Fix)
			}
		})
	}
}
