package sandbox

import (
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/browsertest"
)

// BenchmarkControlAPI times calls on a full journal of 1 KiB requests.
func BenchmarkControlAPI(b *testing.B) {
	const calls = 20
	r := start(b, Config{})
	fill(r, fullJournal)
	for _, c := range [][2]string{
		{"list", "requests"}, {"filter", "requests?event=evt_old3000"}, {"events", "events?limit=50"},
		{"search", "events?limit=50&q=NOWHERE"}, {"view", "requests/5000/view"}, {"export", "journal"},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				for range calls {
					a, _ := r.do(http.MethodGet, r.URL+"/api/"+c[1], "")
					r.Expect(a.Status).To(Equal(200))
				}
			}
			b.ReportMetric(milliseconds(b.Elapsed())/float64(b.N*calls), "ms/call")
		})
	}
}

// BenchmarkJournalFile compares a burst that is written to a file with one that is not, and times opening the file.
func BenchmarkJournalFile(b *testing.B) {
	const turns, requests = 4, 5000
	for b.Loop() {
		config := Config{Journal: filepath.Join(b.TempDir(), "journal.jsonl")}
		rigs := []*rig{start(b, config), start(b, Config{})}
		var took [2]time.Duration
		for turn := range 2 * turns {
			r, began := rigs[turn%2], time.Now()
			r.Expect(burst(b.Context(), r, requests, 0).Wait()).To(Succeed())
			took[turn%2] += time.Since(began)
		}
		rigs[0].Expect(rigs[0].Close()).To(Succeed())
		began := time.Now()
		again := start(b, config)
		again.Expect(again.file.loaded.Records).To(BeNumerically(">=", turns*requests))
		b.ReportMetric(turns*requests/time.Since(began).Seconds(), "records-opened/s")
		b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "x-memory")
	}
}

// BenchmarkPageDuringBurst opens the page on a full journal, and reports its longest stall while requests pour in.
// A busy machine also stalls a page, so it reports too what share of a core the page's thread really used.
func BenchmarkPageDuringBurst(b *testing.B) {
	const longestStall = `new Promise(done => {
		let last = performance.now(), longest = 0;
		const end = last + 3000, timer = setInterval(() => {
			const now = performance.now();
			[longest, last] = [Math.max(longest, now - last), now];
			if (now > end) clearInterval(timer), done(longest);
		}, 4);
	})`
	r := start(b, Config{})
	fill(r, fullJournal)
	v := open(r)
	r.Expect(chromedp.Call(v.Context(), performance.Enable, performance.EnableParams{TimeDomain: performance.EnableTimeDomainThreadTicks})).Error().NotTo(HaveOccurred())
	busySeconds := func() float64 {
		result, err := chromedp.Call(v.Context(), performance.GetMetrics, cdp.Empty{})
		r.Expect(err).NotTo(HaveOccurred())
		return result.Metrics[slices.IndexFunc(result.Metrics, func(m *performance.Metric) bool { return m.Name == "TaskDuration" })].Value
	}
	watch := func(label string) {
		ctx, stop := context.WithCancel(b.Context())
		senders := burst(ctx, r, 200_000, 0)
		before, began := busySeconds(), time.Now()
		b.ReportMetric(browsertest.Eval[float64](v.Page, longestStall), "ms-longest-stall"+label)
		b.ReportMetric(100*(busySeconds()-before)/time.Since(began).Seconds(), "%-busy"+label)
		stop()
		r.Expect(senders.Wait()).To(Succeed())
	}
	for b.Loop() {
		began := time.Now()
		v.Go(r.URL)
		v.rows(50)
		b.ReportMetric(milliseconds(time.Since(began)), "ms-to-load")
		watch("")
		for rows := 100; rows <= 800; rows *= 2 {
			v.click("#more")
			v.rows(rows)
		}
		watch("-800-rows")
	}
}
