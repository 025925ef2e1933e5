package crashtest

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/internal/senderservice"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/store"
)

const secret = "whsec_Y3Jhc2gtdGVzdC1zZWNyZXQtMDEyMzQ1Njc4OQ=="

type size struct{ events, kills, restarts int }

type setup struct {
	dialect store.Dialect
	senders int
}

func TestNothingIsLostOrDoneTwice(t *testing.T) {
	program := filepath.Join(t.TempDir(), "conform.exe")
	if out, err := exec.Command(testenv.Program(t, "go"), "build", "-ldflags=-s", "-o", program, "../../cmd/conform").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	z := size{events: 240, kills: 2, restarts: 1}
	setups := []setup{{store.SQLite, 1}, {store.PostgreSQL, 3}}
	if testenv.Long() {
		z, setups = size{events: 10_000, kills: 20, restarts: 3}, append(setups, setup{store.PostgreSQL, 1})
	}
	for _, row := range setups {
		t.Run(fmt.Sprintf("%s-%d", row.dialect, row.senders), func(t *testing.T) {
			t.Parallel()
			crash(t, program, row.dialect, row.senders, z)
		})
	}
}

func crash(t *testing.T, program string, dialect store.Dialect, senderCount int, z size) {
	random := rand.New(rand.NewPCG(1, uint64(senderCount)))
	var blows []func()
	outbox, inbox := pgtest.Location(t, store.SQLite), pgtest.Location(t, store.SQLite)
	if dialect == store.PostgreSQL {
		server := pgtest.Start(t)
		outbox, inbox = server.Database(t), server.Database(t)
		for range z.restarts {
			blows = append(blows, func() { must(t, server.Restart()) })
		}
	}
	receiver := startProcess(t, program, "reference", "receiver", "--db", inbox, "--secret", secret, "--type", "*", "--timeout", "1s")
	var senders []*process
	for range senderCount {
		senders = append(senders, startProcess(t, program, "reference", "sender", "--db", outbox, "--allow", "127.0.0.1",
			"--schedule", "100ms,300ms", "--attempts", "10000", "--retry-after-max", "1s"))
	}
	for _, p := range append(senders, receiver) {
		for range z.kills {
			blows = append(blows, func() { p.kill(); p.start() })
		}
	}
	random.Shuffle(len(blows), func(i, j int) { blows[i], blows[j] = blows[j], blows[i] })

	api := client{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: time.Minute}}
	defer api.CloseIdleConnections()
	eventually(t, "registration", func() bool {
		return api.post(t.Context(), senders[0], "/endpoints", `{"url":"http://`+receiver.address+`/webhook","secret":"`+secret+`"}`) == http.StatusCreated
	})

	// Each blow lands at a random point of its own share of the events, while the rest of that share is being sent.
	numbers, acknowledged := make(chan int, z.events), make(chan struct{}, z.events)
	var emitters sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer emitters.Wait()
	defer cancel()
	defer close(numbers)
	for range 8 {
		emitters.Go(func() {
			for n := range numbers {
				api.emit(ctx, t, senders, n)
				acknowledged <- struct{}{}
			}
		})
	}
	released, seen := 0, 0
	for i, blow := range blows {
		from := released
		for ; released < (i+1)*z.events/len(blows); released++ {
			numbers <- released
		}
		for at := from + 1 + random.IntN(released-from); seen < at; seen++ {
			<-acknowledged
		}
		blow()
	}
	for ; seen < z.events; seen++ {
		<-acknowledged
	}
	verify(t, pgtest.Open(t, outbox), pgtest.Open(t, inbox), z.events)
	t.Logf("%d events, %d blows", z.events, len(blows))
}

func marker(n int) string { return fmt.Sprintf("cfm%017d", n) }

type client struct{ *http.Client }

// post returns the status, or 0 if there was no answer.
func (c client) post(ctx context.Context, to *process, path, body string) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+to.address+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+senderservice.SandboxToken)
	resp, err := c.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body)
	return resp.StatusCode
}

// emit tries the senders in turn until one acknowledges the event. It never sends the event again after that.
func (c client) emit(ctx context.Context, t *testing.T, senders []*process, n int) {
	body := fmt.Sprintf(`{"id":"evt_%d","type":"thing.made","data":{"id":"thing_%[1]d","version":1,"marker":%q}}`, n, marker(n))
	for try := n; ctx.Err() == nil; try++ {
		switch status := c.post(ctx, senders[try%len(senders)], "/events", body); status {
		case http.StatusAccepted:
			return
		case 0, http.StatusServiceUnavailable:
			time.Sleep(20 * time.Millisecond)
		default:
			t.Errorf("event %d was refused with %d", n, status)
			return
		}
	}
}

func verify(t *testing.T, outbox, inbox *store.DB, events int) {
	count := func(db *store.DB, query string) (n int) {
		must(t, db.QueryRowContext(t.Context(), query).Scan(&n))
		return n
	}
	eventually(t, "the outbox to empty", func() bool {
		return count(outbox, `SELECT COUNT(*) FROM conform_outbox_deliveries WHERE state = 'pending'`) == 0
	})
	eventually(t, "the inbox to empty", func() bool { return count(inbox, `SELECT COUNT(*) FROM conform_inbox WHERE state = 'pending'`) == 0 })

	effects := map[string]int{}
	rows, err := inbox.QueryContext(t.Context(), `SELECT marker FROM sandbox_effects`)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var marker string
		must(t, rows.Scan(&marker))
		effects[marker]++
	}
	must(t, rows.Err())
	lost, doubled := 0, 0
	for n := range events {
		if got := effects[marker(n)]; got == 0 {
			lost++
		} else if got > 1 {
			doubled++
		}
	}
	if lost+doubled > 0 || len(effects) != events {
		t.Errorf("of %d events, %d had no effect and %d had several; %d markers had one", events, lost, doubled, len(effects))
	}
	// The running totals must have come through the crashes too.
	delivered := count(outbox, `SELECT SUM(delivered) FROM conform_outbox_totals`)
	pending := count(outbox, `SELECT SUM(pending) + (SELECT COUNT(*) FROM conform_outbox_arrivals) FROM conform_outbox_totals`)
	if delivered != events || pending != 0 {
		t.Errorf("the totals show %d delivered and %d pending", delivered, pending)
	}
	t.Logf("%d lost, %d done twice, %d failed attempts recorded", lost, doubled, count(outbox, `SELECT COUNT(*) FROM conform_outbox_attempts`)-events)
}
