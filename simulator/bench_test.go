package simulator_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// fullJournal is the default limit on records.
const fullJournal = 10_000

// signedRequests returns n events of 1 KiB as they go on the wire.
func signedRequests(g Gomega, secret signature.Secret, n int) [][]byte {
	signer, err := signature.Standard.NewSigner(secret)
	g.Expect(err).NotTo(HaveOccurred())
	requests := make([][]byte, n)
	for i := range requests {
		body := fmt.Sprintf(`{"id":"evt_%08d","type":"order.paid","data":"%s"}`, i, strings.Repeat("a", 973))
		signed, err := signer.Sign(signature.Message{ID: fmt.Sprintf("evt_%08d", i), Body: []byte(body)})
		g.Expect(err).NotTo(HaveOccurred())
		head := "POST /e/bench HTTP/1.1\r\nHost: bench\r\nUser-Agent: bench\r\nContent-Type: application/json\r\n"
		for _, h := range signed.Headers {
			head += h.Name + ": " + h.Value + "\r\n"
		}
		requests[i] = fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", head, len(body), body)
	}
	return requests
}

// load makes each connection send what next gives it, and read so many 200s, for so many rounds.
// The client is as thin as can be, so that it does not hide the server's cost.
func load(addr string, conns, rounds, answers int, next func(conn, round int) []byte) error {
	var group errgroup.Group
	for i := range conns {
		group.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			reader := bufio.NewReader(conn)
			for round := range rounds {
				if _, err := conn.Write(next(i, round)); err != nil {
					return err
				}
				for range answers {
					line, err := reader.ReadSlice('\n')
					if !bytes.HasPrefix(line, []byte("HTTP/1.1 200")) {
						return fmt.Errorf("got %q: %w", line, err)
					}
					for len(line) > 2 {
						line, _ = reader.ReadSlice('\n')
					}
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// BenchmarkRecordAndVerify posts 1 KiB on 64 connections to the simulator, and to a handler that only discards the body.
func BenchmarkRecordAndVerify(b *testing.B) {
	const conns, rounds, turns = 64, 250, 8
	g := NewWithT(b)
	secret, _ := signature.Standard.GenerateSecret()
	requests := signedRequests(g, secret, 2048)
	sim := simulator.Start(b, simulator.Config{Scheme: signature.Standard, Secrets: []signature.Secret{secret}})
	g.Expect(sim.Handle(simulator.EndpointConfig{Name: "bench"})).Error().NotTo(HaveOccurred())
	bare := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer bare.Close()

	var took [2]time.Duration
	for b.Loop() {
		for turn := range 2 * turns {
			began := time.Now()
			g.Expect(load([]string{sim.Port.Addr, bare.Listener.Addr().String()}[turn%2], conns, rounds, 1, func(conn, round int) []byte {
				return requests[(conn*rounds+round)%len(requests)]
			})).To(Succeed())
			took[turn%2] += time.Since(began)
		}
	}
	g.Expect(sim.Journal.Requests(func(r *simulator.Request) bool { return r.Signature.Valid })).To(HaveLen(fullJournal))
	b.ReportMetric(float64(b.N*conns*rounds*turns)/took[0].Seconds(), "requests/s")
	b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "x-bare")
}

// heldMiB is the memory that the process holds after giving back what it can.
func heldMiB() float64 {
	debug.FreeOSMemory()
	return takenMiB()
}

func takenMiB() float64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.Sys-m.HeapReleased) / (1 << 20)
}

// BenchmarkMemoryOverTwoMillion sends two million different events, and compares memory after 400,000 with that at the end.
func BenchmarkMemoryOverTwoMillion(b *testing.B) {
	const conns, batch, rounds = 4, 50, 2000
	g := NewWithT(b)
	for b.Loop() {
		sim := simulator.Start(b)
		var held []float64
		for part := range 5 {
			body := strings.Repeat("a", 1024)
			var buffers [conns][]byte
			g.Expect(load(sim.Port.Addr, conns, rounds, batch, func(conn, round int) []byte {
				out := buffers[conn][:0]
				for i := range batch {
					out = fmt.Appendf(out, "POST /s/200 HTTP/1.1\r\nHost: b\r\nWebhook-Id: %d-%d-%d-%d\r\nContent-Length: 1024\r\n\r\n%s", part, conn, round, i, body)
				}
				buffers[conn] = out
				return out
			})).To(Succeed())
			held = append(held, heldMiB())
		}
		g.Expect(sim.Journal.Stats().Dropped).To(BeEquivalentTo(2_000_000 - fullJournal))
		b.ReportMetric(held[0], "MiB-at-400k")
		b.ReportMetric(held[4], "MiB-at-2M")
	}
}

// BenchmarkGigabyteAnswer reads an answer of 1 GiB, and reports the memory taken meanwhile.
func BenchmarkGigabyteAnswer(b *testing.B) {
	g, sim := NewWithT(b), simulator.Start(b)
	b.SetBytes(1 << 30)
	for b.Loop() {
		before := heldMiB()
		conn, err := net.Dial("tcp", sim.Port.Addr)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(io.WriteString(conn, "GET /s/200:size=1GiB HTTP/1.0\r\n\r\n")).Error().NotTo(HaveOccurred())
		g.Expect(io.Copy(io.Discard, conn)).To(BeNumerically(">", 1<<30))
		b.ReportMetric(takenMiB()-before, "MiB-more")
		conn.Close()
	}
}

// BenchmarkHanging holds 5,000 requests, and reports the whole process's memory and how long Close takes.
func BenchmarkHanging(b *testing.B) {
	const hanging = 5000
	g := NewWithT(b)
	secret, _ := signature.Standard.GenerateSecret()
	request := signedRequests(g, secret, 1)[0]
	for b.Loop() {
		heldMiB()
		sim := simulator.Start(b, simulator.Config{Scheme: signature.Standard, Secrets: []signature.Secret{secret}})
		endpoint, err := sim.Handle(simulator.EndpointConfig{Name: "bench", Script: simulator.MustParseScript("hang")})
		g.Expect(err).NotTo(HaveOccurred())
		for range hanging {
			conn, err := net.Dial("tcp", sim.Port.Addr)
			g.Expect(err).NotTo(HaveOccurred())
			b.Cleanup(func() { conn.Close() })
			g.Expect(conn.Write(request)).Error().NotTo(HaveOccurred())
		}
		endpoint.Wait(b, hanging)
		b.ReportMetric(takenMiB(), "MiB")
		began := time.Now()
		g.Expect(sim.Close()).To(Succeed())
		b.ReportMetric(time.Since(began).Seconds()*1000, "ms-to-close")
	}
}
