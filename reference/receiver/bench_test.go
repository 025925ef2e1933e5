package receiver_test

import (
	"crypto/rand"
	"database/sql"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/store"
)

// BenchmarkIntake sets intake beside a bare handler that verifies nothing and commits one insert for each request,
// on the same database. Events are 1 KiB.
func BenchmarkIntake(b *testing.B) {
	for _, dialect := range []store.Dialect{store.SQLite, store.PostgreSQL} {
		for _, load := range []struct {
			name            string
			clients, events int
		}{{"serial", 1, 200}, {"64-clients", 64, 1280}} {
			b.Run(string(dialect)+"/"+load.name, func(b *testing.B) {
				a := newApp(b, pgtest.Location(b, dialect), receiver.Config{Logger: slog.New(slog.DiscardHandler)})
				bare := a.bareHandler()
				var ours, theirs time.Duration
				events := 0
				for b.Loop() {
					for range 4 {
						ours += a.load(a, load.clients, load.events)
						theirs += a.load(bare, load.clients, load.events)
						events += load.events
					}
				}
				a.Expect(a.count(receiver.Pending)()).To(BeEquivalentTo(events))
				b.ReportMetric(float64(events)/ours.Seconds(), "events/s")
				b.ReportMetric(float64(theirs)/float64(ours), "x-bare-insert")
			})
		}
	}
}

// BenchmarkDrain times the worker on a backlog, with one insert as each event's effect.
func BenchmarkDrain(b *testing.B) {
	for _, dialect := range []store.Dialect{store.SQLite, store.PostgreSQL} {
		b.Run(string(dialect), func(b *testing.B) {
			const events = 4096
			var took time.Duration
			for b.Loop() {
				a := newApp(b, pgtest.Location(b, dialect), receiver.Config{Logger: slog.New(slog.DiscardHandler)})
				a.load(a, 64, events)
				start := time.Now()
				a.Expect(a.work().effects()).To(HaveLen(events))
				took += time.Since(start)
			}
			b.ReportMetric(float64(events*b.N)/took.Seconds(), "events/s")
		})
	}
}

func (a *app) bareHandler() http.Handler {
	a.Expect(a.db.Exec(`CREATE TABLE bare (id TEXT PRIMARY KEY, body TEXT)`)).Error().To(Succeed())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const insert = `INSERT INTO bare VALUES ($1, $2) ON CONFLICT DO NOTHING`
		body, err := io.ReadAll(r.Body)
		id := r.Header.Get("Webhook-Id")
		if err == nil && a.db.Dialect == store.PostgreSQL {
			_, err = a.db.Exec(insert, id, string(body))
		} else if err == nil {
			// Write's queue is faster than SQLite's own waiting.
			err = a.db.Write(r.Context(), func(tx *sql.Tx) error { _, err := tx.Exec(insert, id, string(body)); return err })
		}
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
}

// load returns how long a handler took over new events, which are signed beforehand.
func (a *app) load(handler http.Handler, clients, events int) time.Duration {
	requests := make(chan *http.Request, events)
	for range events {
		requests <- a.request(secret, rand.Text(), `{"type":"invoice.paid","data":{"id":"inv_1","version":1,"text":"`+strings.Repeat("x", 957)+`"}}`)
	}
	close(requests)
	start := time.Now()
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for request := range requests {
				if got := status(handler, request); got != http.StatusOK {
					a.t.Errorf("got %d", got)
				}
			}
		})
	}
	group.Wait()
	return time.Since(start)
}
