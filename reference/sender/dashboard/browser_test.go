package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/browsertest"
	"github.com/webhook-conform/conform/reference/sender"
)

func TestInABrowser(t *testing.T) {
	f := onSQLite(t)
	down, up := f.register("acme", "/down"), f.register("acme", "/billing")
	for range 2 {
		f.emit("acme", down, "ordinary")
		f.emit("acme", up, "ordinary")
	}
	dead := f.emit("acme", down, hostile+strings.Repeat("W", 200))
	f.emit(hostile, f.register(hostile, "/"+url.PathEscape("<b>")), "ordinary")
	f.drain()

	page := browsertest.Open(t, f.url)
	review := func(name string) {
		t.Helper()
		page.Review("dashboard-" + name)
		if n := page.Count("img, script, b"); n > 0 || browsertest.Eval[bool](page, `/[\u202e\u001b]/.test(document.body.textContent)`) {
			t.Errorf("%s: hostile text made %d elements, or kept its control characters", name, n)
		}
	}
	review("sign-in")
	page.Type("[name=token]", operatorToken+"\r")
	page.WaitText("tbody", "<script>alert(1)</script>")
	review("endpoints")
	if got := page.Text("#dead") + " " + page.Text("#delivered") + " " + page.Text("#rate"); got != "3 3 75%" {
		t.Errorf("dead, delivered and failure rate are %s", got)
	}
	page.WaitText("tbody tr:first-child", "9 of 9")
	page.Go(f.url + "deliveries?event_id=" + url.QueryEscape(hostile))
	review("nothing-found")

	// Another port of the same host gets the cookie sent, and must still be refused.
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%sredrive"><button name="id" value="%d">Go</button></form>`, f.url, dead.ID)
	}))
	defer elsewhere.Close()
	page.Go(elsewhere.URL)
	page.Click("button")
	page.WaitText("body", "cross-origin")
	if problems := page.Problems(); len(problems) == 0 || !strings.Contains(problems[0], "403") || f.count(sender.Dead) != 3 {
		t.Errorf("a form on another site gave %q, and %d are dead", problems, f.count(sender.Dead))
	}

	page.Go(f.url)
	page.Click("#sign-out")
	page.WaitText("h1", "Sign in")
	page.Type("[name=token]", f.token("acme")+"\r")
	page.WaitText(".brand", "acme")
	page.Go(f.url + "deliveries")
	review("deliveries")
	if rows := page.Count("tbody tr"); rows != 5 {
		t.Errorf("the tenant sees %d deliveries", rows)
	}
	page.Click("tbody a")
	page.WaitText("#payload", "<script>alert(1)</script>")
	page.WaitText("#attempts pre", "<b>bold</b><img src=y>")
	review("delivery")
	if got := page.Text("#state") + " " + page.Text("#retries") + " " + page.Text("#attempts .badge"); got != "dead 2 503" {
		t.Errorf("state, retries and answer are %s", got)
	}

	f.mended.Store(true)
	page.Press("\t\r") // the skip link
	page.Wait(`location.hash == "#main"`)
	page.Press("\t\r")
	page.WaitText("[role=status]", "Redriven: 1.")
	f.drain()
	page.Click("main a.button")
	page.WaitText("#state", "delivered")

	page.Go(f.url)
	page.Click("a.dead")
	page.WaitText("#redrive-all", "Redrive all")
	review("dead")
	page.Click("#redrive-all")
	page.WaitText("[role=status]", "Redriven: 2.")
	if f.drain(); f.count(sender.Delivered) != 6 {
		t.Errorf("%d of 6 were delivered", f.count(sender.Delivered))
	}
}
