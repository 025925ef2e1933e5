package simulator_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/simulator"
)

func closed(r *simulator.Request) bool { return !r.Conn.Closed.IsZero() }

func TestExactBytes(t *testing.T) {
	b := start(t, simulator.Config{})
	first := "POST /s/200?q=%41 HTTP/1.1\r\nhOsT: x\r\nx-odd:  " + strings.Repeat("a", 9000) + " \r\ntransfer-encoding: chunked\r\n\r\n"
	second := "PUT /s/201 HTTP/1.1\nHost: x\nContent-Length: 2\n\n"
	conn := b.dial(first + "2\r\n\xff\x00\r\n1\r\n\n\r\n0\r\n\r\n" + second + "hi")
	b.Expect(conn.CloseWrite()).To(Succeed())
	b.Expect(io.ReadAll(conn)).To(MatchRegexp(`(?s)^HTTP/1.1 200 OK.*HTTP/1.1 201 Created`))
	got, err := b.sim.Journal.Wait(b.ctx, 2, closed)
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect([]string{string(got[0].Head), string(got[0].Body), got[0].Target}).To(Equal([]string{first, "\xff\x00\n", "/s/200?q=%41"}))
	b.Expect([]string{string(got[1].Head), string(got[1].Body)}).To(Equal([]string{second, "hi"}))
	b.Expect([]int64{got[0].Declared, got[1].Declared}).To(Equal([]int64{-1, 2}))
	b.Expect(got[1].Conn).To(And(HaveField("Remote", conn.LocalAddr().String()), HaveField("ClosedByPeer", true)))
	b.Expect(got[0].Answered).To(And(BeTemporally(">=", got[0].Arrived), BeTemporally("<=", got[0].Ended)))
	b.Expect(b.sim.Connections()).To(BeEmpty())
}

func TestWhatIsNotAWholeRequest(t *testing.T) {
	const post = "POST /s/503,200 HTTP/1.1\r\nHost: x\r\n"
	t.Parallel()
	for name, c := range map[string]struct {
		send    string
		stall   bool
		problem simulator.Problem
		status  int
		body    string
	}{
		"nothing":           {problem: simulator.NoRequest},
		"not HTTP":          {send: "hello\r\n\r\n", problem: simulator.Malformed, status: 400},
		"TLS":               {send: "\x16\x03\x01", problem: simulator.BadTLS},
		"stalled head":      {send: post, stall: true, problem: simulator.Malformed, status: 400},
		"long head":         {send: post + "A: " + strings.Repeat("a", 140<<10) + "\r\n\r\n", problem: simulator.Malformed, status: 431},
		"long target":       {send: "GET /" + strings.Repeat("a", 140<<10) + " HTTP/1.1\r\n\r\n", problem: simulator.Malformed, status: 414},
		"no Host":           {send: "GET /s/200 HTTP/1.1\r\n\r\n", problem: simulator.Malformed, status: 400},
		"no Host, absolute": {send: "GET http://x/s/200 HTTP/1.1\r\n\r\n", problem: simulator.Malformed, status: 400},
		"bad Host":          {send: "GET /s/200 HTTP/1.1\r\nHost: a b\r\n\r\n", problem: simulator.Malformed, status: 400},
		"two Hosts":         {send: post + "Host: y\r\n\r\n", problem: simulator.Malformed, status: 400},
		"space in a name":   {send: post + "Content-Length : 0\r\n\r\n", problem: simulator.Malformed, status: 400},
		"chunks in 1.0":     {send: "POST /s/200 HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", problem: simulator.Malformed, status: 400},
		"unknown coding":    {send: post + "Transfer-Encoding: gzip, chunked\r\n\r\n", problem: simulator.Malformed, status: 501},
		"unframed coding":   {send: post + "Transfer-Encoding: chunked, gzip\r\n\r\n", problem: simulator.Malformed, status: 400},
		"CONNECT":           {send: "CONNECT x:1 HTTP/1.1\r\nHost: x:1\r\n\r\n", problem: simulator.Malformed, status: 501},
		"plain HTTP 2":      {send: "PRI * HTTP/2.0\r\n\r\n", problem: simulator.Malformed, status: 505},
		"short body":        {send: post + "Content-Length: 9\r\n\r\nabc", problem: simulator.CutShort, status: 400, body: "abc"},
		"stalled body":      {send: post + "Content-Length: 9\r\n\r\nabc", stall: true, problem: simulator.CutShort, status: 400, body: "abc"},
		"short chunk":       {send: post + "Transfer-Encoding: chunked\r\n\r\n9\r\nabc", problem: simulator.CutShort, status: 400, body: "abc"},
		"oversize":          {send: post + "Expect: 100-continue\r\nContent-Length: 1073741824\r\n\r\n", problem: simulator.Oversize, status: 413},
		"oversize, chunks":  {send: post + "Transfer-Encoding: chunked\r\n\r\nf\r\n123456789abcdef\r\n", problem: simulator.Oversize, status: 413, body: "123456789ab"},
	} {
		t.Run(name, func(t *testing.T) {
			config := simulator.Config{MaxBody: 10}
			if c.stall {
				config.StallTimeout = 50 * time.Millisecond
			}
			b := start(t, config)
			conn := b.dial(c.send)
			if !c.stall {
				_ = conn.CloseWrite() // the simulator may have closed first
			}
			if answer, _ := io.ReadAll(conn); c.status != 0 {
				b.Expect(answer).To(HavePrefix("HTTP/1.1 %d ", c.status))
			}
			b.Expect(b.wait(nil)).To(And(HaveField("Problem", c.problem), HaveField("Status", c.status), HaveField("Attempt", 0),
				HaveField("Body", BeEquivalentTo(c.body))))
		})
	}
}

func TestLengthCountedInCharactersShowsAsExcess(t *testing.T) {
	b := start(t, simulator.Config{})
	b.dial("POST /s/200 HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\n\r\n\"é\"")
	b.Expect(b.wait(nil)).To(And(HaveField("Excess", 1), HaveField("Body", BeEquivalentTo(`"é`))))
}

func TestContinue(t *testing.T) {
	b := start(t, simulator.Config{})
	conn := b.dial("POST /s/200 HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	b.Expect(bufio.NewReader(conn).ReadString('\n')).To(HavePrefix("HTTP/1.1 100"))
	b.Expect(io.WriteString(conn, "hi")).To(Equal(2))
	b.Expect(b.wait(nil).Body).To(BeEquivalentTo("hi"))
}

func TestOversizeGets413(t *testing.T) {
	eachProtocol(t, func(b *bench) {
		request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, b.sim.URL+"/s/200", io.LimitReader(zeros{}, 1<<30))
		b.Expect(err).NotTo(HaveOccurred())
		request.ContentLength = 1 << 30
		response, err := b.client.Do(request)
		b.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		b.Expect(response.StatusCode).To(Equal(413))
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { return len(p), nil }

func TestJournalIsBounded(t *testing.T) {
	b := start(t, simulator.Config{MaxRecords: 5, MaxBytes: 100 << 10})
	for i := range 8 {
		b.post(b.sim.URL+"/s/200", fmt.Sprint(i))
	}
	b.Expect(b.sim.Journal.Stats()).To(And(HaveField("Records", 5), HaveField("Dropped", uint64(3)), HaveField("Oldest", uint64(4))))
	b.Expect(b.sim.Journal.Requests(nil)[0].Body).To(BeEquivalentTo("3"))
	b.Expect(b.sim.Journal.WaitEnded(b.ctx, 1)).Error().To(MatchError(ContainSubstring("holds no request 1")))
	for range 3 {
		b.post(b.sim.URL+"/s/200", strings.Repeat("a", 40<<10))
	}
	b.Expect(b.sim.Journal.Stats()).To(And(HaveField("Records", 2), HaveField("Dropped", uint64(9)), HaveField("DroppedBytes", BeNumerically(">", 40<<10))))
}

func TestWaitEndsWithWhatThereWas(t *testing.T) {
	b := start(t, simulator.Config{})
	b.post(b.sim.URL+"/s/200", "")
	ctx, cancel := context.WithCancel(b.ctx)
	cancel()
	found, err := b.sim.Journal.Wait(ctx, 2, nil)
	b.Expect(found).To(HaveLen(1))
	b.Expect(err).To(And(MatchError(context.Canceled), MatchError(ContainSubstring("got 1 of 2"))))
	go b.sim.Close()
	_, err = b.sim.Journal.Wait(b.ctx, 2, nil)
	b.Expect(err).To(MatchError(simulator.ErrClosed))
}

func TestChangesAreSnapshots(t *testing.T) {
	b := start(t, simulator.Config{})
	conn := b.dial("GET /s/hang HTTP/1.1\r\nHost: x\r\n\r\n")
	b.wait(nil)
	before, cursor := b.sim.Journal.Changes(0)
	quiet, _ := b.sim.Journal.Changes(cursor)
	b.Expect(quiet).To(BeEmpty())
	conn.Close()
	b.wait(closed)
	after, _ := b.sim.Journal.Changes(cursor)
	b.Expect([]bool{before[0].HasEnded(), after[0].HasEnded()}).To(Equal([]bool{false, true}))
}

func TestWaitEndedNoticesADroppedRecord(t *testing.T) {
	b := start(t, simulator.Config{MaxRecords: 1})
	b.dial("GET /s/hang HTTP/1.1\r\nHost: x\r\n\r\n")
	seq, failed := b.wait(nil).Seq, make(chan error, 1)
	go func() {
		_, err := b.sim.Journal.WaitEnded(b.ctx, seq)
		failed <- err
	}()
	b.Consistently(failed, "50ms").ShouldNot(Receive())
	b.post(b.sim.URL+"/s/200", "")
	b.Expect(<-failed).To(MatchError(ContainSubstring("holds no request 1")))
}

func TestOnlyHeadersThatWereSentAreRecorded(t *testing.T) {
	b := start(t, simulator.Config{})
	b.post(b.sim.URL+"/s/200", "", "Pragma", "no-cache")
	b.post(b.sim.URL+"/s/200", "", "Pragma", "no-cache", "Cache-Control", "no-cache")
	b.Expect(b.sim.Journal.Requests(nil)).To(HaveExactElements(
		HaveField("Header", Not(HaveKey("Cache-Control"))), HaveField("Header", HaveKey("Cache-Control"))))
}

func TestAnswersKeepToHTTP(t *testing.T) {
	b := start(t, simulator.Config{})
	b.Expect(io.ReadAll(b.dial("POST /s/205 HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nhi"))).
		To(And(HavePrefix("HTTP/1.1 205"), MatchRegexp(`\nDate: \w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT\r\nContent-Length: 0\r\n`)))
	b.Expect(b.post(b.sim.URL+"/s/307:to=%2Fa%20%C3%A9%2520", "").Header.Get("Location")).To(Equal("/a%20%C3%A9%20"))
	b.Expect(b.post(b.sim.URL+"/s/307:to=%2F%3Ca%7C%22", "").Header.Get("Location")).To(Equal("/%3Ca%7C%22"))
	for status, name := range map[string]string{"401": "Www-Authenticate", "405": "Allow", "407": "Proxy-Authenticate"} {
		b.Expect(b.post(b.sim.URL+"/s/"+status, "").Header).To(HaveKey(name))
	}
	b.Expect(io.ReadAll(b.dial("POST /s/200 HTTP/1.1\r\nHost:\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"))).
		To(And(HavePrefix("HTTP/1.1 200"), ContainSubstring("Connection: close")))
	b.Expect(io.ReadAll(b.dial("HEAD /s/200 HTTP/1.1\r\n\r\n"))).To(And(HavePrefix("HTTP/1.1 400"), HaveSuffix("\r\n\r\n")))
}

// It is not parallel, as it counts all that the process allocates.
func TestChunkedBodyCostsNoMoreThanTheLimit(t *testing.T) {
	const limit = 8 << 20
	g, sim := NewWithT(t), simulator.Start(t, simulator.Config{MaxBody: limit})
	send := func(body io.Reader) int {
		response, err := http.Post(sim.URL+"/s/200:disconnect", "", io.MultiReader(body)) // of unknown length
		g.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		return response.StatusCode
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	g.Expect(send(io.LimitReader(zeros{}, limit+1))).To(Equal(413))
	runtime.ReadMemStats(&after)
	g.Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", limit*5/4))

	whole := strings.Repeat("0123456789", limit/10+1)[:limit]
	g.Expect(send(strings.NewReader(whole))).To(Equal(200))
	g.Expect(string(sim.Journal.Requests(nil)[1].Body) == whole).To(BeTrue())
}
