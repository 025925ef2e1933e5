package receiver_test

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

const (
	secret    = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0cw=="
	publicURL = "https://shop.example/hook"
)

// app is a receiver with a table of effects.
type app struct {
	*WithT
	*receiver.Receiver
	t      testing.TB
	db     *store.DB
	scheme *signature.Scheme
	log    *gbytes.Buffer
}

// newApp fills in what config leaves out. The default handler credits every event.
func newApp(t testing.TB, location string, config receiver.Config) *app {
	a := &app{WithT: NewWithT(t), t: t, db: pgtest.Open(t, location), log: gbytes.NewBuffer()}
	a.SetDefaultEventuallyTimeout(30 * time.Second)
	_, err := a.db.Exec(`CREATE TABLE IF NOT EXISTS effects (event TEXT)`)
	a.Expect(err).To(Succeed())

	a.scheme = cmp.Or(config.Scheme, signature.Standard)
	config.Scheme, config.Secret, config.DB, config.Source, config.PublicURL = a.scheme, secret, a.db, "shop", publicURL
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(a.log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	config.Retry.FirstGap = time.Millisecond
	if config.Handlers == nil {
		config.Handlers = handling(receiver.Handler{Apply: credit})
	}
	a.Receiver, err = receiver.New(t.Context(), config)
	a.Expect(err).To(Succeed())
	return a
}

func handling(h receiver.Handler) map[string]receiver.Handler {
	return map[string]receiver.Handler{receiver.AnyType: h}
}

func credit(ctx context.Context, tx *sql.Tx, event receiver.Event) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO effects VALUES ($1)`, event.ID)
	return err
}

// work runs the worker until the test ends.
func (a *app) work() *app {
	var worker sync.WaitGroup
	worker.Go(func() { a.Run(a.t.Context()) })
	a.t.Cleanup(worker.Wait)
	return a
}

func (a *app) request(key signature.Secret, id, body string) *http.Request {
	signer, err := a.scheme.NewSigner(key)
	a.Expect(err).To(Succeed())
	signed, err := signer.Sign(signature.Message{ID: id, URL: publicURL, Body: []byte(body)})
	a.Expect(err).To(Succeed())
	request := httptest.NewRequest(http.MethodPost, signed.URL, bytes.NewReader([]byte(body)))
	signed.Headers.Apply(request.Header)
	return request
}

func status(handler http.Handler, request *http.Request) int {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder.Code
}

func (a *app) post(id, body string) int { return status(a, a.request(secret, id, body)) }

func invoice(version int) string {
	return fmt.Sprintf(`{"type":"invoice.paid","data":{"id":"inv_1","version":%d,"card":"private-4242"}}`, version)
}

func (a *app) count(state receiver.State) func() (int64, error) {
	return func() (int64, error) { return a.Count(a.t.Context(), state) }
}

// effects waits until the inbox is drained, and returns the ids of the events that had one.
func (a *app) effects() []string {
	a.t.Helper()
	a.Eventually(a.count(receiver.Pending)).Should(BeZero())
	rows, err := a.db.Query(`SELECT event FROM effects`)
	a.Expect(err).To(Succeed())
	defer rows.Close()
	var ids []string
	for rows.Next() {
		ids = append(ids, "")
		a.Expect(rows.Scan(&ids[len(ids)-1])).To(Succeed())
	}
	a.Expect(rows.Err()).To(Succeed())
	return ids
}
