package receiver_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
)

func TestALargeBodyIsLeftOutOfAClaimAndReachesItsHandlerWhole(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		body, got := `{"pad":"`+strings.Repeat("x", bodies.Small)+`"}`, make(chan string, 1)
		a := newApp(t, location, receiver.Config{Handlers: handling(receiver.Handler{Call: func(_ context.Context, event receiver.Event) error {
			got <- string(event.Body)
			return nil
		}})})
		a.Expect(a.post("large", body)).To(Equal(http.StatusOK))
		a.Expect(inbox.Of(a.db, "shop").Claim(t.Context(), 9, 0)).To(ConsistOf(HaveField("Body", BeEmpty())))
		a.work().Eventually(got).Should(Receive(Equal(body)))
	})
}

func TestABatchHasALimit(t *testing.T) {
	t.Parallel()
	scheme, err := signature.New(signature.Definition{Base: "spatie", Event: signature.Event{Batch: true}})
	NewWithT(t).Expect(err).To(Succeed())
	a := newApp(t, sqlite(t), receiver.Config{Scheme: scheme})
	a.Expect(a.post("", "["+strings.Repeat("1,", 20_000)+"1]")).To(Equal(http.StatusRequestEntityTooLarge))

	request := a.request(secret, "", "[1,2]")
	request.Header.Set("Content-Type", strings.Repeat("a", 60_000))
	a.Expect(status(a, request)).To(Equal(http.StatusOK))
	a.Expect(a.List(t.Context(), receiver.Pending, 9)).To(And(HaveLen(2), HaveEach(HaveField("ContentType", HaveLen(500)))))
}

func TestMovingTheStartOfABodyIntoTheQueryMakesNoNewEvent(t *testing.T) {
	t.Parallel()
	a := newApp(t, sqlite(t), receiver.Config{Scheme: signature.Square}).work()
	const query, head, tail = "shop=1", `{"event_id":"e1","data":`, `{"type":"customer"}}`
	signed := a.request(secret, "", "?"+query+head+tail).Header
	for query, body := range map[string]string{query: head + tail, query + head: tail} {
		request := a.request(secret, "", body)
		request.Header, request.URL.RawQuery = signed, query
		a.Expect(status(a, request)).To(Equal(http.StatusOK))
	}
	a.Expect(a.effects()).To(HaveLen(1))
}
