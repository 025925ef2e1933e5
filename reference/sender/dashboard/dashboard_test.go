package dashboard_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/sender/dashboard"
	"github.com/webhook-conform/conform/reference/store"
)

func onSQLite(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, pgtest.Location(t, store.SQLite))
}

// pagesOf are the pages on which a delivery shows.
func pagesOf(d sender.Delivery) []string {
	return []string{"", "?search=" + d.Tenant, "deliveries", "deliveries?state=dead", "deliveries?endpoint=" + d.EndpointID,
		"deliveries?event_id=" + d.EventID, fmt.Sprint("delivery?id=", d.ID), fmt.Sprint("payload?id=", d.ID)}
}

func shows(page string, d sender.Delivery) bool {
	return strings.Contains(page, d.EndpointID) || strings.Contains(page, "private-note") || strings.Contains(page, fmt.Sprintf(`delivery?id=%d"`, d.ID))
}

func TestATenantSeesAndRedrivesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		f := newFixture(t, location)
		theirs := f.emit("globex", f.register("globex", "/down?key=url-credential"), "private-note")
		f.emit("acme", f.register("acme", "/down"), "own")
		f.drain()

		owner := f.signIn(f.token("globex"))
		others := map[string]*visitor{"a tenant": f.signIn(f.token("acme")), "the unnamed tenant": f.signIn(f.token("")), "a stranger": f.stranger()}
		for _, path := range pagesOf(theirs) {
			for _, v := range []*visitor{owner, f.signIn(operatorToken)} {
				if status, page := v.get(path); status != 200 || !shows(page, theirs) || strings.Contains(page, "url-credential") {
					t.Errorf("%s gave its owner or the operator %d:\n%s", path, status, page)
				}
			}
			for who, v := range others {
				if _, page := v.get(path); shows(page, theirs) {
					t.Errorf("%s showed %s the delivery", path, who)
				}
			}
		}
		for who, v := range others {
			v.do("POST", "redrive", fmt.Sprint("id=", theirs.ID))
			v.do("POST", "redrive", "endpoint="+theirs.EndpointID)
			if f.count(sender.Dead) != 2 {
				t.Fatalf("%s redrove it", who)
			}
		}
		if _, page := owner.do("POST", "redrive", "endpoint="+theirs.EndpointID); !strings.Contains(page, "Redriven: 1.") || f.count(sender.Dead) != 1 {
			t.Errorf("its owner's redrive left %d dead:\n%s", f.count(sender.Dead), page)
		}
	})
}

func TestRedriveNeedsAPostFromTheDashboardThatNamesSomething(t *testing.T) {
	f := onSQLite(t)
	form := fmt.Sprint("id=", f.emit("acme", f.register("acme", "/down"), "x").ID)
	f.drain()
	v := f.signIn(operatorToken)
	for _, c := range []struct {
		method, path, form string
		header             http.Header
		want               int
	}{
		{"POST", "redrive", form, http.Header{"Sec-Fetch-Site": {"cross-site"}}, 403},
		{"POST", "redrive", form, http.Header{"Sec-Fetch-Site": {"same-site"}}, 403},
		{"POST", "redrive", form, http.Header{"Origin": {"http://127.0.0.1:1"}}, 403},
		{"POST", "sign-in", "token=" + operatorToken, http.Header{"Sec-Fetch-Site": {"cross-site"}}, 403},
		{"GET", "redrive?" + form, "", http.Header{}, 405},
		{"POST", "redrive", "", http.Header{}, 400},
		{"POST", "redrive", "id=0", http.Header{}, 400},
		{"POST", "redrive", "id=x", http.Header{}, 400},
	} {
		v.header = c.header
		if status, _ := v.do(c.method, c.path, c.form); status != c.want || f.count(sender.Dead) != 1 {
			t.Errorf("%+v: got %d, and %d dead", c, status, f.count(sender.Dead))
		}
	}
	v.header = http.Header{"Sec-Fetch-Site": {"same-origin"}}
	for _, want := range []string{"Redriven: 1.", "Nothing was redriven."} {
		if _, page := v.do("POST", "redrive", form); !strings.Contains(page, want) {
			t.Errorf("want %q in\n%s", want, page)
		}
	}
}

func TestSessions(t *testing.T) {
	f := onSQLite(t)
	signedIn := func(v *visitor) bool { _, page := v.get(""); return strings.Contains(page, "Sign out") }
	session := func(key string, lasts time.Duration) string {
		mac, until := hmac.New(sha256.New, []byte(key)), time.Now().Add(lasts).Unix()
		fmt.Fprintf(mac, "dashboard session until %d", until)
		return fmt.Sprintf("operator.%d.%x", until, mac.Sum(nil))
	}
	noOperator := f.serve(dashboard.Options{})
	for _, c := range []struct {
		name, base, cookie string
		want               bool
	}{
		{"a live session", f.url, session(operatorToken, time.Hour), true},
		{"an expired one", f.url, session(operatorToken, -time.Second), false},
		{"one of another token", f.url, session("other", time.Hour), false},
		{"one of the empty token", noOperator, session("", time.Hour), false},
		{"an empty cookie", noOperator, "", false},
	} {
		v := f.stranger()
		v.base, v.header = c.base, http.Header{"Cookie": {"conform_dashboard=" + c.cookie}}
		if signedIn(v) != c.want {
			t.Errorf("%s: want signed in %v", c.name, c.want)
		}
		for _, wrong := range []string{"", operatorToken + "x"} {
			if status, _ := v.do("POST", "sign-in", "token="+wrong); status != 403 {
				t.Errorf("the token %q gave %d", wrong, status)
			}
		}
	}

	tenant := f.signIn(" " + f.token("acme") + "\r\n")
	before := signedIn(tenant)
	f.must(f.sender.RevokeTokens(t.Context(), "acme"))
	if !before || signedIn(tenant) {
		t.Error("a session must last exactly until its token is revoked")
	}

	answer := httptest.NewRecorder()
	req := httptest.NewRequest("POST", "/sign-in", strings.NewReader("token="+operatorToken))
	req.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Origin": {"https://" + req.Host}}
	dashboard.New(f.sender, dashboard.Options{OperatorToken: operatorToken}).ServeHTTP(answer, req)
	if cookie := answer.Header().Get("Set-Cookie"); strings.Contains(cookie, operatorToken) || !strings.HasSuffix(cookie, "HttpOnly; Secure; SameSite=Lax") {
		t.Errorf("the cookie is %q", cookie)
	}
}

func TestTheApplicationsOwnSessions(t *testing.T) {
	f := onSQLite(t)
	delivery := f.emit("acme", f.register("acme", "/"), "x")
	v := f.stranger()
	v.base = f.serve(dashboard.Options{OperatorToken: operatorToken, Authenticate: func(r *http.Request) (sender.Scope, bool) {
		return sender.Tenant(r.Header.Get("User")), r.Header.Get("User") != ""
	}})
	for user, want := range map[string]int{"acme": 200, "globex": 404, "": 403} {
		v.header.Set("User", user)
		if status, _ := v.get(fmt.Sprint("delivery?id=", delivery.ID)); status != want {
			t.Errorf("%q got %d", user, status)
		}
	}
	if status, _ := v.do("POST", "sign-in", "token="+operatorToken); status != 404 {
		t.Errorf("signing in with a token gave %d", status)
	}
}

func TestPagingReachesEverythingOnce(t *testing.T) {
	f := onSQLite(t)
	for range 53 {
		f.register("acme", "/")
	}
	for range 2 {
		_, err := f.sender.Emit(t.Context(), sender.Event{Tenant: "acme", Type: "invoice.paid"})
		f.must(err)
	}
	v := f.signIn(operatorToken)
	row, next := regexp.MustCompile(`<td class="name"><a href="([^"]+)"`), regexp.MustCompile(`rel="next" href="([^"]+)"`)
	for path, want := range map[string]int{"./?search=ACME": 53, "deliveries?state=pending": 106} {
		seen, rows := map[string]bool{}, 0
		for link := []string{"", path}; link != nil; {
			_, page := v.get(strings.TrimPrefix(html.UnescapeString(link[1]), "./"))
			for _, match := range row.FindAllStringSubmatch(page, -1) {
				seen[match[1]] = true
				rows++
			}
			link = next.FindStringSubmatch(page)
		}
		if rows != want || len(seen) != want {
			t.Errorf("%s: %d rows, %d different; want %d", path, rows, len(seen), want)
		}
	}
}

func TestBadInputAndAwkwardPayloads(t *testing.T) {
	f := onSQLite(t)
	f.register("acme", "/")
	deep := strings.Repeat("[", 5000) + strings.Repeat("1, ", 20000) + "1" + strings.Repeat("]", 5000)
	_, err := f.sender.Emit(t.Context(), sender.Event{Tenant: "acme", Type: "deep", Body: []byte(deep)})
	f.must(err)
	v := f.signIn(operatorToken)
	if status, page := v.get("delivery?id=1"); status != 200 || len(page) > 2*len(deep) {
		t.Errorf("a deep payload gave %d and %d bytes", status, len(page))
	}
	if _, body := v.get("payload?id=1"); body != deep {
		t.Error("the download is not the payload")
	}
	for path, want := range map[string]int{
		"delivery": 404, "delivery?id=2": 404, "delivery?id=-1": 400, "delivery?id=99999999999999999999": 400, "?skip=9223372036854775807": 200,
		"deliveries?state=lost": 400, "deliveries?event_id=%00": 400, "deliveries?endpoint=%27%20OR%201=1": 404, "deliveries?redriven=x": 200,
	} {
		if status, _ := v.get(path); status != want {
			t.Errorf("%s gave %d, want %d", path, status, want)
		}
	}
	f.must(f.db.Close())
	if status, page := v.get(""); status != 503 || strings.Contains(page, "sql:") {
		t.Errorf("with no database: %d\n%s", status, page)
	}
}

func ExampleNew() {
	var s *sender.Sender // from sender.New
	mux := http.NewServeMux()
	mux.Handle("/dashboard/", http.StripPrefix("/dashboard", dashboard.New(s, dashboard.Options{OperatorToken: "a long random token"})))

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest("GET", "/dashboard/", nil))
	fmt.Println(answer.Code, answer.Header().Get("Location"))
	// Output: 303 sign-in
}
