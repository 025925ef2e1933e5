package specs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/demo"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/reference/store"
	"github.com/webhook-conform/conform/scenarios"
	"github.com/webhook-conform/conform/scenarios/specs"
	"github.com/webhook-conform/conform/simulator"
)

func referenceSender(t testing.TB, dialect store.Dialect) harness.SenderConfig {
	t.Helper()
	config, stop, err := demo.StartSender(context.Background(), pgtest.Location(t, dialect))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	config.Strict = true
	return config
}

var _ = specs.Sender("the reference sender on SQLite", func() harness.SenderConfig { return referenceSender(ginkgo.GinkgoTB(), store.SQLite) })

// A run mostly waits, so this one goes beside the specs, which take turns.
func TestTheReferenceSenderOnPostgreSQL(t *testing.T) {
	t.Parallel()
	scenarios.TestSender(t, referenceSender(t, store.PostgreSQL))
}

var _ = ginkgo.Describe("the reference sender and receiver together", ginkgo.Ordered, ginkgo.Label("together"), func() {
	var (
		hooks    harness.SenderHooks
		receiver *receiverservice.Service
		endpoint harness.Values
		// faults says what the network between the two does to an event's attempts, by marker.
		faults sync.Map
	)
	call := func(ctx context.Context, hook harness.Hook, values harness.Values) {
		_, err := hook(ctx, values)
		gomega.ExpectWithOffset(1, err).NotTo(gomega.HaveOccurred())
	}
	markers := 0
	emit := func(ctx context.Context, script string) harness.Values {
		markers++
		event := harness.Values{"group": endpoint["group"], "marker": fmt.Sprintf("cfm%017d", markers), "text": "é😀"}
		event["resource"] = event["marker"]
		faults.Store(event["marker"], simulator.MustParseScript(script))
		call(ctx, hooks.Emit, event)
		return event
	}
	reaches := func(ctx context.Context, event harness.Values, state string) {
		gomega.EventuallyWithOffset(1, func() string { call(ctx, hooks.Status, event); return event["state"] }, 30*time.Second, 20*time.Millisecond).Should(gomega.Equal(state))
	}
	hasOneEffect := func(ctx context.Context, event harness.Values) {
		effects := func() ([]byte, error) { return harness.Get(receiver.EffectsURL(), nil)(ctx, event) }
		one := gomega.MatchRegexp(`^\D*1\D*$`)
		gomega.EventuallyWithOffset(1, effects, 30*time.Second, 20*time.Millisecond).Should(one)
		gomega.ConsistentlyWithOffset(1, effects, 200*time.Millisecond, 50*time.Millisecond).Should(one)
	}

	ginkgo.BeforeAll(func(ctx context.Context) {
		config := referenceSender(ginkgo.GinkgoTB(), store.SQLite)
		hooks = config.Hooks
		var err error
		receiver, err = receiverservice.Start(context.Background(), receiverservice.Options{Sandbox: true, Listen: "127.0.0.1:0", Types: []string{"*"}})
		gomega.Expect(err).NotTo(gomega.HaveOccurred())
		ginkgo.DeferCleanup(receiver.Close)

		// The simulator stands between them: it passes each request on, and then may lose the receiver's answer.
		target, err := url.Parse(receiver.URL())
		gomega.Expect(err).NotTo(gomega.HaveOccurred())
		proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = target }}
		network := simulator.Start(ginkgo.GinkgoTB(), simulator.Config{Listen: config.Network.Listen})
		between, err := network.Handle(simulator.EndpointConfig{IgnoreChallenges: true, Respond: func(ctx context.Context, r *simulator.Request) (step simulator.Step) {
			request, answer := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(string(r.Body))), httptest.NewRecorder()
			request.Header = r.Header.Clone()
			proxy.ServeHTTP(answer, request)
			answer.Header().Del("Content-Length")
			step = simulator.Step{Status: answer.Code, Header: answer.Header(), Body: answer.Body.String()}
			faults.Range(func(marker, script any) bool {
				if fault := script.(simulator.Script).At(r.Attempt); strings.Contains(string(r.Body), marker.(string)) && fault.Fault != "" {
					step = fault
				}
				return true
			})
			return step
		}})
		gomega.Expect(err).NotTo(gomega.HaveOccurred())

		endpoint = harness.Values{"url": between.URL, "group": "together", "secret": "whsec_bm90LXRoZS1yZWNlaXZlcnMtc2VjcmV0"}
		_, err = hooks.Register(ctx, endpoint)
		gomega.Expect(err).To(gomega.MatchError(gomega.ContainSubstring("422")), "the receiver must fail the challenge of another secret")
		endpoint["secret"] = string(receiver.Secrets().Current)
		call(ctx, hooks.Register, endpoint)
	})

	ginkgo.It("gives an event one effect though its answers are lost, and it comes three times", func(ctx context.Context) {
		event := emit(ctx, "reset,close,200")
		reaches(ctx, event, "delivered")
		hasOneEffect(ctx, event)
	})

	ginkgo.It("gives an event one effect though both sides restart between its attempts", func(ctx context.Context) {
		event := emit(ctx, "resetx2,200")
		hasOneEffect(ctx, event)
		call(ctx, hooks.Restart, nil)
		gomega.Expect(receiver.Restart(ctx)).To(gomega.Succeed())
		reaches(ctx, event, "delivered")
		hasOneEffect(ctx, event)
	})

	ginkgo.It("gives a redriven event no second effect", func(ctx context.Context) {
		event := emit(ctx, "close")
		reaches(ctx, event, "dead")
		faults.Delete(event["marker"])
		call(ctx, hooks.Redrive, event)
		reaches(ctx, event, "delivered")
		hasOneEffect(ctx, event)
	})
})
