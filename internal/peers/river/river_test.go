package river

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store"
)

const backlog = 20_000

func stores() []store.Dialect { return []store.Dialect{store.PostgreSQL, store.SQLite} }

// best is the row of BenchmarkRiverTuning that costs River the least processor time, on both stores.
// More workers than connections let it fetch in large batches.
func best() tuning { return tuning{workers: 500, connections: 32} }

// endpoint notes when each event first arrives. It shares the machine with the sender and the database.
type endpoint struct {
	url     string
	arrived []atomic.Pointer[time.Time]
	missing atomic.Int64
	all     chan struct{}
}

// The number of an event is at a fixed place in its body.
const head, digits = `{"n":"`, 8

func listen(b *testing.B, events int) *endpoint {
	e := &endpoint{arrived: make([]atomic.Pointer[time.Time], events), all: make(chan struct{})}
	e.missing.Store(int64(events))
	verifier, err := signature.Standard.NewVerifier(secret)
	ok(b, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := time.Now()
		if answer, is := verifier.Answer(signature.Request{Header: r.Header}, now); is {
			answer.Write(w)
			return
		}
		var start [len(head) + digits]byte
		_, _ = io.ReadFull(r.Body, start[:])
		_, _ = io.Copy(io.Discard, r.Body)
		n, err := strconv.Atoi(string(start[len(head):]))
		if err != nil {
			b.Error(err)
		} else if e.arrived[n].CompareAndSwap(nil, &now) && e.missing.Add(-1) == 0 {
			close(e.all)
		}
		w.WriteHeader(http.StatusNoContent)
	}))
	b.Cleanup(server.Close)
	e.url = server.URL
	return e
}

func (e *endpoint) wait(b *testing.B) {
	select {
	case <-e.all:
	case <-time.After(3 * time.Minute):
		b.Fatalf("%d events never arrived", e.missing.Load())
	}
}

// bodies are 1 KiB each.
func bodies(count int) []json.RawMessage {
	list := make([]json.RawMessage, count)
	for n := range list {
		start := fmt.Sprintf(`%s%0*d","text":"`, head, digits, n)
		list[n] = json.RawMessage(start + strings.Repeat("x", 1024-len(start)-2) + `"}`)
	}
	return list
}

// drain returns events a second, from the sender's start until each has arrived and been recorded.
func drain(b *testing.B, open func(url string) subject) float64 {
	e := listen(b, backlog)
	s := open(e.url)
	for batch := range slices.Chunk(bodies(backlog), 2000) {
		s.enqueue(batch, func() {})
	}
	start := time.Now()
	defer s.start()()
	e.wait(b)
	for !s.recorded() {
		time.Sleep(5 * time.Millisecond)
	}
	return backlog / time.Since(start).Seconds()
}

func BenchmarkDrain(b *testing.B) {
	for _, dialect := range stores() {
		b.Run(string(dialect), func(b *testing.B) {
			var ours, theirs float64
			for range b.N {
				ours += drain(b, func(url string) subject { return conform(b, dialect, url) })
				theirs += drain(b, func(url string) subject { return onRiver(b, dialect, url, best()) })
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(ours/float64(b.N), "events/s")
			b.ReportMetric(theirs/float64(b.N), "river-events/s")
			b.ReportMetric(ours/theirs, "x-river")
		})
	}
}

// BenchmarkLatency measures from the call to commit until the request arrives, at 50 events a second.
// The senders take turns, a second each, so that both meet the same noise.
func BenchmarkLatency(b *testing.B) {
	const perTurn, turns = 50, 8
	for _, dialect := range stores() {
		b.Run(string(dialect), func(b *testing.B) {
			data := bodies(perTurn * turns * b.N)
			endpoints := [2]*endpoint{listen(b, len(data)), listen(b, len(data))}
			subjects := [2]subject{conform(b, dialect, endpoints[0].url), onRiver(b, dialect, endpoints[1].url, best())}
			for _, s := range subjects {
				defer s.start()()
			}
			time.Sleep(500 * time.Millisecond) // for both to be listening
			var committed [2][]time.Time
			tick := time.NewTicker(time.Second / perTurn)
			defer tick.Stop()
			for turn := range slices.Chunk(data, perTurn) {
				for i, s := range subjects {
					for n := range turn {
						<-tick.C
						s.enqueue(turn[n:n+1], func() { committed[i] = append(committed[i], time.Now()) })
					}
				}
			}
			var p99 [2]float64
			for i, name := range []string{"", "river-"} {
				endpoints[i].wait(b)
				delays := make([]float64, len(data))
				for n := range delays {
					delays[n] = endpoints[i].arrived[n].Load().Sub(committed[i][n]).Seconds() * 1000
				}
				slices.Sort(delays)
				p99[i] = delays[len(delays)*99/100-1]
				b.ReportMetric(delays[len(delays)/2], name+"p50-ms")
				b.ReportMetric(p99[i], name+"p99-ms")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(p99[1]/p99[0], "x-river")
		})
	}
}

func BenchmarkRiverTuning(b *testing.B) {
	if !testenv.Long() {
		b.Skip("set CONFORM_TEST_LONG=1")
	}
	for _, dialect := range stores() {
		for _, t := range []tuning{{100, 100}, {500, 32}, {2000, 32}, {2000, 256}, {10_000, 32}} {
			b.Run(fmt.Sprintf("%s/workers=%d/connections=%d", dialect, t.workers, t.connections), func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(drain(b, func(url string) subject { return onRiver(b, dialect, url, t) }), "events/s")
			})
		}
	}
}
