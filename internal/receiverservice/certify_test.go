package receiverservice_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

// hooks gives the harness all that a sandbox offers.
func hooks(service *receiverservice.Service) harness.ReceiverConfig {
	secrets := service.Secrets()
	return harness.ReceiverConfig{
		Target: service.URL(), PublicURL: service.URL(), Replicas: []string{service.ReplicaURL()},
		Secret: secrets.Current, PreviousSecret: secrets.Previous, RetiredSecret: secrets.Retired,
		Probe: harness.HookProbe("the effects", harness.Get(service.EffectsURL(), nil)), State: harness.Get(service.StateURL(), nil), Logs: harness.LogFile(service.LogFile()),
		Restart: func(ctx context.Context, _ harness.Values) ([]byte, error) { return nil, service.Restart(ctx) },
	}
}

func expectSpotless(t *testing.T, config harness.ReceiverConfig) *harness.Report {
	t.Helper()
	report, err := harness.CertifyReceiver(t.Context(), config, scenarios.Receivers())
	if err != nil {
		t.Fatal(err)
	}
	if report.Verdict != harness.Certified && config.Skip == nil {
		t.Errorf("the verdict is %s: %s", report.Verdict, report.Summary)
	}
	for _, r := range report.Results {
		if r.Outcome != harness.Pass && r.Outcome != harness.NotApplicable && !slices.Equal(r.Missing, []string{"effects-listen"}) {
			t.Errorf("%s: %s: sent %s; expected %s; observed %s", r.ID, r.Outcome, r.Sent, r.Expected, r.Observed)
		}
	}
	return report
}

func TestEverySchemeIsFoundAndCertified(t *testing.T) {
	t.Parallel()
	// The runs mostly wait, so more overlap than t.Parallel would allow.
	for schemes := range slices.Chunk(signature.Builtin(), 8) {
		var runs sync.WaitGroup
		for _, scheme := range schemes {
			runs.Go(func() {
				t.Run(scheme.Name(), func(t *testing.T) {
					service := start(t, receiverservice.Options{Sandbox: true, Config: receiver.Config{Scheme: scheme}})
					config := hooks(service)
					// These send most of a run's requests, and are alike under every scheme.
					if !testenv.Long() && scheme != signature.GitHub {
						config.Skip = []string{"*.concurrent", "*.across-replicas", "*.burst", "*.after-forgeries"}
					}
					if found := expectSpotless(t, config).Scheme; found != scheme.Name() {
						t.Errorf("the scheme was taken for %s", found)
					}
				})
			})
		}
		runs.Wait()
	}
}

func TestOutsideCallsAreCertifiedOnBothStores(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		downstream, err := harness.ListenDownstream("127.0.0.1:0", "")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = downstream.Close() })
		config := hooks(start(t, receiverservice.Options{Sandbox: true, Database: location, Forward: downstream.URL}))
		config.Scheme, config.Probe, config.Downstream = signature.Standard, harness.Probe{}, downstream
		if scope := expectSpotless(t, config).Scope; scope != harness.ScopeFull {
			t.Errorf("the scope is %s", scope)
		}
	})
}
