package receiverservice_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/internal/shell"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
)

const (
	secret = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="
	body   = `{"type":"invoice.paid", "data":{"id":"inv_1","card":"private-4242"}}`
)

func start(t *testing.T, options receiverservice.Options) *receiverservice.Service {
	t.Helper()
	options.Listen = "127.0.0.1:0"
	service, err := receiverservice.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	return service
}

func post(g Gomega, service *receiverservice.Service, id string) {
	signer, err := signature.Standard.NewSigner(secret)
	g.Expect(err).To(Succeed())
	signed, err := signer.Sign(signature.Message{ID: id, Body: []byte(body)})
	g.Expect(err).To(Succeed())
	request, err := http.NewRequest(http.MethodPost, service.URL(), strings.NewReader(body))
	g.Expect(err).To(Succeed())
	signed.Headers.Apply(request.Header)
	response, err := http.DefaultClient.Do(request)
	g.Expect(err).To(Succeed())
	defer response.Body.Close()
	g.Expect(response.StatusCode).To(Equal(http.StatusOK))
}

func TestAnEventThatCannotBeForwardedIsShownAndRedriven(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		g, log := NewWithT(t), gbytes.NewBuffer()
		g.SetDefaultEventuallyTimeout(30 * time.Second)
		var mended atomic.Bool
		arrived := make(chan string, 9)
		application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !mended.Load() && r.URL.Path != "/login" {
				http.Redirect(w, r, "/login", http.StatusFound)
				return
			}
			got, _ := io.ReadAll(r.Body)
			arrived <- r.Header.Get("Idempotency-Key") + " " + string(got)
		}))
		t.Cleanup(application.Close)
		post(g, start(t, receiverservice.Options{
			Config:   receiver.Config{Secret: secret, Retry: receiver.Retry{Attempts: 1}},
			Database: location, Forward: application.URL + "/?token=hunter2", Log: log,
		}), "evt_1")
		g.Eventually(log).Should(gbytes.Say("event failed"))

		admin, err := receiverservice.OpenAdmin(t.Context(), location, "")
		g.Expect(err).To(Succeed())
		defer admin.Close()
		var out strings.Builder
		g.Expect(admin.Show(t.Context(), &out, receiver.Failed, 9)).To(Succeed())
		g.Expect(out.String()).To(MatchRegexp(`(?s)0 done, 0 ignored, 1 failed.*evt_1 +invoice.paid .* 1 +the application answered 302`))

		mended.Store(true)
		g.Expect(admin.Redrive(t.Context(), &out, []string{"evt_1", "typo"})).To(MatchError(ContainSubstring(`"typo"`)))
		g.Eventually(arrived).Should(Receive(Equal("evt_1 " + body)))
		g.Expect(string(log.Contents())).NotTo(MatchRegexp("hunter2|private-4242|" + secret))
	})
}

func TestEventsWaitForACommandWhichGetsTheirTextAsText(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "sh")
	g, dir := NewWithT(t), t.TempDir()
	options := receiverservice.Options{Config: receiver.Config{Secret: secret}, Database: filepath.Join(dir, "inbox.db")}
	const id = `$(echo x); "'`
	idle := start(t, options)
	post(g, idle, id)
	idle.Close()

	file := filepath.Join(dir, "out")
	options.Exec = `{ printf '%s ' "$CONFORM_EVENT_ID"; cat; } >>` + shell.Quote(file)
	start(t, options)
	g.Eventually(os.ReadFile, "30s").WithArguments(file).Should(BeEquivalentTo(id + " " + body))
}

func TestASandboxShowsNoSecretOfTheUsers(t *testing.T) {
	t.Parallel()
	var shown strings.Builder
	start(t, receiverservice.Options{Sandbox: true, Forward: "http://user:planted@127.0.0.1:1/?planted", Config: receiver.Config{
		Scheme: signature.Square, Secret: "planted-1", PreviousSecret: "planted-2", PublicURL: "https://user:planted@shop.example/",
	}}).Announce(&shown, "square")
	NewWithT(t).Expect(shown.String()).To(And(ContainSubstring(`--previous-secret "$CONFORM_PREVIOUS_SECRET"`), Not(ContainSubstring("planted"))))
}
