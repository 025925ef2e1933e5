package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/internal/browsertest"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// A visit is a browser on a sandbox's page.
type visit struct {
	*rig
	*browsertest.Page
	downloads string
}

func open(r *rig) *visit {
	v := &visit{r, browsertest.Open(r.t, r.URL), r.t.TempDir()}
	v.Do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
			Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: v.downloads,
		})
		return err
	}))
	return v
}

// click finds and clicks in one step, as live lists are redrawn at any moment.
func (v *visit) click(selector string) {
	v.t.Helper()
	v.Wait(fmt.Sprintf("(e => e?.checkVisibility() && (e.click(), true))(document.querySelector(%q))", selector))
}

func (v *visit) show(view string) {
	v.Click(`nav a[href="#` + view + `"]`)
	v.Wait("!document.querySelector('#view-" + view + "').hidden")
}

func (v *visit) set(selector, value string) {
	browsertest.Eval[bool](v.Page, fmt.Sprintf("(e => (e.value = %q, e.dispatchEvent(new Event('input', {bubbles: true}))))(document.querySelector(%q))", value, selector))
}

func (v *visit) rows(n int) {
	v.t.Helper()
	v.Wait(fmt.Sprintf("document.querySelectorAll('#events li').length == %d", n))
}

// copied clicks, and returns what the page gave the clipboard.
func (v *visit) copied(selector string) string {
	browsertest.Eval[bool](v.Page, "window.copied = '', navigator.clipboard.writeText = async text => { window.copied = text }, true")
	v.click(selector)
	v.Wait("window.copied")
	return browsertest.Eval[string](v.Page, "window.copied")
}

func (v *visit) saved(selector, name string) string {
	v.Click(selector) // a real click: Chromium asks before a script's second download
	path := filepath.Join(v.downloads, name)
	v.Eventually(path, "1m").Should(BeARegularFile())
	data, err := os.ReadFile(path)
	v.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

const orderPaid = `{"id":"evt_8Kq2mXw1","type":"order.paid","data":{"order":9007199254740993,"total":49.90,"items":[],"customer":"Zoë"}}`

func TestPage(t *testing.T) {
	t.Parallel()
	target := receiver(t)
	v := open(start(t, trapConfig(Config{Scheme: "stripe", Secret: testSecret, Targets: []string{target.URL}})))
	v.WaitText("#welcome", "curl -i")
	v.Expect(v.copied("#copy-first")).To(ContainSubstring(v.Simulator.URL + "/s/503x2,200"))
	v.Review("sandbox-empty")

	v.makeEndpoints()
	v.readAttempts()
	v.replayAndSend(target)
	v.filter()
	v.rebind()
	v.saveAndOpenJournal()
	v.hostileText()
}

func (v *visit) makeEndpoints() {
	v.show("endpoints")
	for _, preset := range []string{"flaky", "rate-limited", "gone", "slow", "redirecting", "oversize"} {
		v.click("#preset-" + preset)
		v.click("#endpoint-form .primary")
		v.WaitText("#endpoints", "/e/"+preset)
	}
	v.Type("#endpoint-name", "orders")
	v.Type("#endpoint-script", "200,oops\r")
	v.WaitText("#toast", `step 2 ("oops")`)
	v.Expect(v.Problems()).To(ConsistOf(ContainSubstring("400")))
	v.set("#endpoint-script", "200")
	v.Press("\r")
	v.Expect(v.copied("#copy-orders")).To(Equal(v.Simulator.URL + "/e/orders"))
	v.set("#script-orders", "503x2,429:retry-after=90,200")
	v.click("#update-orders")
	v.WaitText("#toast", "Saved")
	v.click("#remove-oversize")
	v.Wait("!document.querySelector('#remove-oversize')")
	v.Review("sandbox-endpoints")
}

func (v *visit) readAttempts() {
	v.show("requests")
	deliver := func(path, body, signed string) {
		v.post(path, body, v.stripe(signature.Message{Body: []byte(signed)})...)
	}
	deliver("/e/gone", `{"id":"evt_3Hd7pLc4"}`, `{"id":"evt_3Hd7pLc4"}`)
	deliver("/e/flaky", `{"id":"evt_5Tn0vRb9"}`+"\n", `{"id":"evt_5Tn0vRb9"}`)
	v.WaitText("#verdict", "Signature invalid.")
	v.Expect(v.Text("#verdict")).To(ContainSubstring(v.ok("GET /api/requests/2", "").get("signature.explanation.text")))
	v.Review("sandbox-invalid")
	for _, backoff := range []time.Duration{0, 50 * time.Millisecond, 100 * time.Millisecond, 200 * time.Millisecond} {
		time.Sleep(backoff)
		deliver("/e/orders", orderPaid, orderPaid)
	}
	v.WaitText("#timeline", "4200")
	v.rows(3)
	v.Expect(v.Text("#timeline")).To(MatchRegexp(`2503 after [\d.]+ m?s3429:retry-after=90 after [\d.]+ m?s4200  sooner than Retry-After`))
	v.Expect(v.Text("#panel")).To(ContainSubstring("\n    \"order\": 9007199254740993,\n    \"total\": 49.90,\n    \"items\": [],"))
	v.Review("sandbox-requests")

	v.click("#attempt-5")
	v.WaitText("#detail header", "#5")
	for tab, want := range map[string]string{
		"Headers": "Stripe-Signaturet=", "Raw": "POST /e/orders HTTP/1.1\\r\n", "Exchange": "Retry-After90", "curl": "--data-raw",
	} {
		v.click("#tab-" + tab)
		v.WaitText("#panel", want)
		v.Review("sandbox-" + strings.ToLower(tab))
	}
	v.click("#tab-Body")
	v.Expect(v.copied("#copy-curl")).To(And(HavePrefix("curl "), ContainSubstring(orderPaid)))
	v.Expect(v.saved("#save-event", "event-5.json")).To(Equal(orderPaid))
	v.Expect(v.saved("#save-raw", "request-5.http")).To(And(HavePrefix("POST /e/orders HTTP/1.1\r\n"), HaveSuffix(orderPaid)))

	browsertest.Eval[bool](v.Page, "document.querySelector('#events a').focus(), true")
	v.Press(kb.ArrowDown)
	v.WaitText("#detail header", "#2")
}

func (v *visit) replayAndSend(target *simulator.Endpoint) {
	v.click("#replay")
	v.WaitText("#replay-result", "<b>refused</b>")
	v.click("#replay-fresh")
	v.WaitText("#replay-result", "received")
	v.show("send")
	v.Type("#send-type", "invoice.paid\r")
	v.WaitText("#send-result", "received")
	v.Expect(target.Requests()).To(HaveExactElements(HaveField("Status", 401), HaveField("EventID", "evt_5Tn0vRb9"), HaveField("Body", ContainSubstring("invoice.paid"))))
	v.Review("sandbox-send")
}

func (v *visit) filter() {
	v.show("requests")
	v.Press("/")
	v.Wait("document.activeElement.id == 'search'")
	v.set("#search", "zoë")
	v.rows(1)
	v.WaitText("#counts", "4 of 6 requests")
	v.set("#search", "")
	v.rows(3)
	for selector, value := range map[string]string{"#filter-endpoint": "flaky", "#filter-signature": "invalid"} {
		v.set(selector, value)
		v.rows(1)
		v.WaitText("#events", "evt_5Tn0vRb9")
		v.set(selector, "")
		v.rows(3)
	}
	v.ok("PUT /api/endpoints/later", `{"script":"200"}`)
	browsertest.Eval[bool](v.Page, "document.querySelector('#filter-endpoint').focus(), true")
	v.WaitText("#filter-endpoint", "later")
}

func (v *visit) rebind() {
	v.show("dns")
	v.click("#preset-rebinding")
	v.click("#name-form .primary")
	v.WaitText("#names", "rebind.test")
	v.WaitText("#trap-state", "no hits")
	v.Expect(v.DNS.Resolver().LookupHost(v.t.Context(), "rebind.test")).NotTo(ContainElement("127.0.0.1"))
	naive := http.Client{Transport: &http.Transport{DialContext: (&net.Dialer{Resolver: v.DNS.Resolver()}).DialContext}}
	response, err := naive.Get(fmt.Sprintf("http://rebind.test:%d/e/orders", v.Trap.Addrs[0].Port()))
	v.Expect(err).NotTo(HaveOccurred())
	response.Body.Close()
	v.WaitText("#hits", "/e/orders")
	v.WaitText("#queries", "127.0.0.1 trap")
	v.Review("sandbox-dns")
	v.click(`[id="flip-rebind.test"]`)
	v.WaitText("#toast", "moved on")
	v.click(`[id="forget-rebind.test"]`)
	v.WaitText("#names", "None yet")
}

func (v *visit) saveAndOpenJournal() {
	v.show("requests")
	v.Expect(strings.Count(v.saved("#save-journal", "journal.jsonl"), "\n")).To(Equal(6))
	v.click("#clear")
	v.Wait("!document.querySelector('#welcome').hidden")
	v.Do(chromedp.SetUploadFiles(chromedp.CSS("#journal-file"), []string{filepath.Join(v.downloads, "journal.jsonl")}))
	v.rows(3)
	v.WaitText("#events", "from a file")
	v.WaitText("#timeline", "429:retry-after=90")
}

func (v *visit) hostileText() {
	const markup = `<img src=x onerror=alert(1)><script>alert(1)</script>`
	v.post("/s/200/%3Cimg%20src=x%3E%1b"+strings.Repeat("w", 300), `{"id":"`+markup+`\u001b\u202e","b":"`+"\u202e"+markup+`"}`, "X-Evil", markup)
	v.WaitText("#events", markup+`\u001b\u202e`)
	v.WaitText("#detail header", `<img src=x>\u001b`)
	for _, tab := range []string{"Headers", "Raw", "curl", "Body"} {
		v.click("#tab-" + tab)
		v.WaitText("#panel", markup)
		v.Expect(v.Text("main")).NotTo(Or(ContainSubstring("\x1b"), ContainSubstring("\u202e")))
		v.Expect(v.Count("main img, main script")).To(BeZero())
	}
	v.Review("sandbox-hostile")
	conn, err := net.Dial("tcp", v.Simulator.Port.Addr)
	v.Expect(err).NotTo(HaveOccurred())
	defer conn.Close()
	fmt.Fprint(conn, "<b>\x00\r\n\r\n")
	v.WaitText("#detail", "malformed")
	v.click("#tab-Raw")
	v.WaitText("#panel", `<b>\x00`)
}

// fill gives the journal so many records of 1 KiB, three to an event.
func fill(r *rig, n int) {
	for i := range n {
		id, now := fmt.Sprint("evt_old", i/3), time.Now()
		body := fmt.Sprintf(`{"id":%q,"data":%q}`, id, strings.Repeat("Lorem ipsum ", 82))
		r.Simulator.Journal.Restore(simulator.Request{
			Method: "POST", Path: "/s/200", Target: "/s/200", Event: id, Attempt: i%3 + 1, Step: "200", Status: 200, Arrived: now, Answered: now, Ended: now,
			Header: http.Header{"Content-Type": {"application/json"}}, Head: []byte("POST /s/200 HTTP/1.1\r\nHost: x\r\n\r\n"), Body: []byte(body),
		})
	}
}

// burst sends up to n different events on four connections, until ctx is done.
func burst(ctx context.Context, r *rig, n int, pause time.Duration) *errgroup.Group {
	var senders errgroup.Group
	for sender := range 4 {
		senders.Go(func() error {
			for i := 0; i < n/4 && ctx.Err() == nil; i++ {
				response, err := r.client.Post(r.Simulator.URL+"/s/200", "", strings.NewReader(fmt.Sprintf(`{"id":"evt_burst%d_%d"}`, sender, i)))
				if err != nil {
					return err
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
				time.Sleep(pause)
			}
			return nil
		})
	}
	return &senders
}

func TestPageBehindATokenWithAFullJournalAndABurst(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Token: "open-sesame"})
	fill(r, fullJournal)
	v := open(r)
	v.WaitText("#state", "locked")
	v.Expect(v.Problems()).To(ConsistOf(ContainSubstring("401")))
	v.Review("sandbox-login")
	v.Type("#token", "open-sesame\r")
	v.WaitText("#counts", "10,000 requests")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	senders := burst(ctx, r, 6000, 5*time.Millisecond)
	v.WaitText("#events", "evt_burst")
	v.WaitText("#counts", "older dropped")
	v.Expect(v.Count("*")).To(BeNumerically("<", 1500), "the page must not grow with the journal")
	v.Type("#search", `evt_old3333"`)
	v.rows(1)
	v.WaitText("#panel", "evt_old3333")
	v.set("#search", "")
	v.click("#more")
	v.rows(100)
	stop()
	v.Expect(senders.Wait()).To(Succeed())
	v.Review("sandbox-full")

	v.set("#search", "evt_late")
	v.rows(0)
	v.click("#pause")
	v.WaitText("#pause", "Resume")
	v.click("#pause")
	browsertest.Eval[bool](v.Page, "document.querySelector('#filter-signature').dispatchEvent(new Event('pointerdown', {bubbles: true}))") // and no release
	v.post("/s/200", `{"id":"evt_late"}`)
	v.rows(1)
}
