package receiver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

func sqlite(t testing.TB) string { return pgtest.Location(t, store.SQLite) }

func TestCopiesAcrossReplicasHaveOneEffect(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		replicas := []*app{newApp(t, location, receiver.Config{}).work(), newApp(t, location, receiver.Config{}).work()}
		var ids []string
		var copies sync.WaitGroup
		for i := range 40 {
			id := fmt.Sprint("evt_", i)
			ids = append(ids, id)
			for copy := range 6 {
				copies.Go(func() {
					if got := replicas[copy%2].post(id, invoice(i)); got != http.StatusOK {
						t.Errorf("a copy got %d", got)
					}
				})
			}
		}
		copies.Wait()
		replicas[0].Expect(replicas[0].effects()).To(ConsistOf(ids))
	})
}

func TestOnlyWhatIsStoredIsAcknowledgedAndItSurvivesACrash(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	a := newApp(t, server.Database(t), receiver.Config{})
	a.Expect(a.post("before", invoice(1))).To(Equal(http.StatusOK))
	a.Expect(server.Stop()).To(Succeed())
	a.work()
	a.Expect(a.post("during", invoice(2))).To(Equal(http.StatusServiceUnavailable))
	a.Expect(server.Resume()).To(Succeed())
	a.Eventually(func() int { return a.post("after", invoice(3)) }).Should(Equal(http.StatusOK))
	a.Expect(a.effects()).To(ConsistOf("before", "after"))
}

func TestRefusalsStoreNothingAndLogNoSecret(t *testing.T) {
	t.Parallel()
	const previous, other = "whsec_cHJldmlvdXM=", "whsec_b3RoZXI="
	a := newApp(t, sqlite(t), receiver.Config{MaxBody: 1000, PreviousSecret: previous, PreviousUntil: time.Now().Add(time.Hour)}).work()
	large := `{"pad":"` + strings.Repeat("x", 1000) + `"}`
	chunked := a.request(secret, "chunked", large)
	chunked.ContentLength = -1

	a.Expect(status(a, a.request(other, "forged", invoice(1)))).To(Equal(http.StatusUnauthorized))
	a.Expect(status(a, httptest.NewRequest(http.MethodGet, "/", nil))).To(Equal(http.StatusMethodNotAllowed))
	a.Expect(a.post("large", large)).To(Equal(http.StatusRequestEntityTooLarge))
	a.Expect(status(a, chunked)).To(Equal(http.StatusRequestEntityTooLarge))
	a.Expect(status(a, a.request(previous, "overlap", invoice(1)))).To(Equal(http.StatusOK))
	a.Expect(a.effects()).To(ConsistOf("overlap"))
	a.Expect(string(a.log.Contents())).To(And(ContainSubstring("request refused"),
		Not(ContainSubstring(secret[6:])), Not(ContainSubstring("private-4242"))))

	ended := newApp(t, sqlite(t), receiver.Config{PreviousSecret: previous, PreviousUntil: time.Now().Add(-time.Second)})
	a.Expect(status(ended, a.request(previous, "late", invoice(1)))).To(Equal(http.StatusUnauthorized))
}

func TestIdentityWhereTheIDIsUnsignedOrAbsent(t *testing.T) {
	t.Parallel()
	type send struct{ id, topic, body string }
	for name, c := range map[string]struct {
		scheme  *signature.Scheme
		sends   []send
		effects int
	}{
		"replay under a new id":       {signature.Shopify, []send{{"a", "orders/paid", `{"id":1}`}, {"b", "orders/paid", `{"id":1}`}}, 1},
		"one body under two topics":   {signature.Shopify, []send{{"a", "orders/paid", `{"id":1}`}, {"b", "orders/updated", `{"id":1}`}}, 2},
		"a replay uses up no id":      {signature.GitHub, []send{{"a", "", `{"n":1}`}, {"b", "", `{"n":1}`}, {"b", "", `{"n":2}`}}, 2},
		"no id":                       {signature.Spatie, []send{{body: `{"n":1}`}, {body: `{"n":1}`}, {body: `{"n":2}`}}, 2},
		"a form in another order":     {signature.Twilio, []send{{body: `A=1&B=2`}, {body: `B=2&A=1`}, {body: `A=1&B=3`}}, 2},
		"a form with a shifted name":  {signature.Twilio, []send{{body: `MessageSid=SM1&MessageStatus=sent`}, {body: `MessageSid=SM1&MessageStatu=ssent`}}, 1},
		"a signed id is all we trust": {signature.Standard, []send{{"a", "", `{"n":1}`}, {"b", "", `{"n":1}`}, {"a", "", `{"n":2}`}}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newApp(t, sqlite(t), receiver.Config{Scheme: c.scheme}).work()
			for _, s := range c.sends {
				request := a.request(secret, s.id, s.body)
				request.Header.Set("X-Shopify-Topic", s.topic)
				a.Expect(status(a, request)).To(Equal(http.StatusOK))
			}
			a.Expect(a.effects()).To(HaveLen(c.effects))
		})
	}
}

func TestUnknownTypesAndVersionsAreKeptButHaveNoEffect(t *testing.T) {
	t.Parallel()
	a := newApp(t, sqlite(t), receiver.Config{Handlers: map[string]receiver.Handler{"known": {Apply: credit}}}).work()
	for id, body := range map[string]string{
		"known": `{"type":"known"}`, "float": `{"type":"known","version":1.0}`, "type": `{"type":"new"}`, "version": `{"type":"known","version":2}`, "junk": "\x00\xff", "empty": "",
	} {
		a.Expect(a.post(id, body)).To(Equal(http.StatusOK))
	}
	a.Expect(a.effects()).To(ConsistOf("known", "float"))
	a.Expect(a.count(receiver.Ignored)()).To(BeEquivalentTo(4))
}

func TestMiddlewarePassesOnOnlyGenuineBodies(t *testing.T) {
	t.Parallel()
	a := newApp(t, sqlite(t), receiver.Config{})
	verify, err := receiver.Middleware(receiver.Config{Scheme: signature.Standard, Secret: secret})
	a.Expect(err).To(Succeed())
	var seen []string
	handler := verify(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen = append(seen, string(body))
	}))
	a.Expect(status(handler, a.request("whsec_b3RoZXI=", "a", "forged"))).To(Equal(http.StatusUnauthorized))
	a.Expect(status(handler, a.request(secret, "a", " genuine\r\n"))).To(Equal(http.StatusOK))
	a.Expect(seen).To(Equal([]string{" genuine\r\n"}))
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	t.Parallel()
	db := pgtest.Open(t, sqlite(t))
	for want, spoil := range map[string]func(*receiver.Config){
		"it is empty":      func(c *receiver.Config) { c.Secret = "" },
		"stops working":    func(c *receiver.Config) { c.PreviousSecret = secret },
		"public URL":       func(c *receiver.Config) { c.Scheme = signature.Square },
		"provider retries": func(c *receiver.Config) { c.Retention = time.Hour },
		"negative":         func(c *receiver.Config) { c.Workers = -1 },
		"a source":         func(c *receiver.Config) { c.Source = "" },
	} {
		config := receiver.Config{Scheme: signature.Standard, Secret: secret, DB: db, Source: "shop"}
		spoil(&config)
		NewWithT(t).Expect(receiver.New(t.Context(), config)).Error().To(MatchError(ContainSubstring(want)))
	}
}
