package eventsend

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
)

type arrival struct {
	signature.Request
	id  string
	err error
}

// receiver verifies and records requests, and answers with what its status function says.
type receiver struct {
	Options
	status func(arrived int) int

	mu       sync.Mutex
	arrivals []arrival
}

func start(t testing.TB, s *signature.Scheme) *receiver {
	private, public := s.GenerateSecret()
	verifier, _ := s.NewVerifier(public)
	r := &receiver{status: func(int) int { return append(s.Facts().SuccessStatus.Value, 200)[0] }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		a := arrival{URL: "http://" + request.Host + request.RequestURI, Header: request.Header, Body: body}
		_, a.err = verifier.Verify(a.Request, time.Now())
		a.id = s.EventID(a.Header, body)
		r.mu.Lock()
		r.arrivals = append(r.arrivals, a)
		arrived := len(r.arrivals)
		r.mu.Unlock()
		if a.err != nil {
			http.Error(w, "expected \x1b[31m"+string(public), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(r.status(arrived))
	}))
	t.Cleanup(server.Close)
	r.Options = Options{Target: server.URL + "/in?a=1", Scheme: s, Secret: private, Count: 1, Duplicate: 1, Concurrency: 1, Timeout: time.Minute}
	return r
}

func (r *receiver) send(t testing.TB) (Summary, string) {
	t.Helper()
	var out strings.Builder
	plan, err := NewPlan(r.Options)
	if err != nil {
		t.Fatal(err)
	}
	summary, err := plan.Send(t.Context(), plan.Printer(&out))
	if err != nil {
		t.Fatal(err)
	}
	summary.Print(&out)
	return summary, out.String()
}

func (r *receiver) distinctIDs() int {
	ids := map[string]bool{}
	for _, a := range r.arrivals {
		ids[a.id] = true
	}
	return len(ids)
}

func TestEverySchemeIsAcceptedAndEveryForgeryRefused(t *testing.T) {
	t.Parallel()
	for _, s := range signature.Builtin() {
		for forge, want := range map[string]error{"": nil, "wrong-secret": signature.ErrMismatch, "tampered-body": signature.ErrMismatch, "unsigned": signature.ErrMissing} {
			r := start(t, s)
			r.Forge = forge
			summary, out := r.send(t)
			if !summary.AsExpected() || !errors.Is(r.arrivals[0].err, want) || strings.Contains(out, "\x1b") || strings.Contains(out, string(r.Secret)) {
				t.Errorf("%s %s: %v\n%s", s, forge, r.arrivals[0].err, out)
			}
		}
	}
}

func TestStale(t *testing.T) {
	r := start(t, signature.Stripe)
	r.Stale = true
	if summary, out := r.send(t); !summary.AsExpected() || !errors.Is(r.arrivals[0].err, signature.ErrTooOld) {
		t.Errorf("%v\n%s", r.arrivals[0].err, out)
	}
	if (Summary{Deliveries: 1, Accepted: 1, plan: &Plan{Options: r.Options}}).AsExpected() {
		t.Error("Stripe has a window, so a stale request must be refused")
	}
	for status, want := range map[int]bool{200: true, 401: true, 500: false} {
		r := start(t, signature.Zoom)
		r.Stale, r.status = true, func(int) int { return status }
		if summary, out := r.send(t); summary.AsExpected() != want || !strings.Contains(out, "no limit on a request's age") {
			t.Errorf("%d: %s", status, out)
		}
	}
}

func TestConcurrentCopiesOverlap(t *testing.T) {
	r := start(t, signature.Standard)
	r.Duplicate, r.Concurrent = 5, true
	var all sync.WaitGroup
	all.Add(5)
	r.status = func(int) int { all.Done(); all.Wait(); return 200 }
	if summary, out := r.send(t); summary.Accepted != 5 || r.distinctIDs() != 1 {
		t.Error(out)
	}
}

func TestRetriesKeepTheIDAndStopAtSuccess(t *testing.T) {
	r := start(t, signature.GitHub)
	r.Retry = make([]time.Duration, 5)
	r.status = func(arrived int) int { return []int{503, 302, 200}[arrived-1] }
	if summary, out := r.send(t); !summary.AsExpected() || len(r.arrivals) != 3 || r.distinctIDs() != 1 || !strings.Contains(out, "not followed") {
		t.Error(out)
	}
	r.status = func(int) int { return 500 }
	if summary, out := r.send(t); summary.AsExpected() || len(r.arrivals) != 3+6 {
		t.Error(out)
	}
}

func TestReorder(t *testing.T) {
	r := start(t, signature.Standard)
	r.Reorder, r.Count = true, 3
	r.send(t)
	var versions, objects []string
	for _, a := range r.arrivals {
		versions, objects = append(versions, r.Scheme.Field(a.Body, "data.version")), append(objects, r.Scheme.Field(a.Body, "data.id"))
	}
	if !slices.Equal(versions, []string{"3", "2", "1"}) || len(slices.Compact(objects)) != 1 || r.distinctIDs() != 3 {
		t.Errorf("versions %v of %v", versions, objects)
	}
}

func TestBurstIsSummarised(t *testing.T) {
	r := start(t, signature.Stripe)
	r.Count, r.Concurrency = 100, 16
	r.status = func(arrived int) int { return map[bool]int{true: 429, false: 200}[arrived == 50] }
	summary, out := r.send(t)
	if summary.AsExpected() || r.distinctIDs() != 100 || !strings.Contains(out, "99 × 200 OK, 1 × 429") || strings.Count(out, "\n") > 6 {
		t.Error(out)
	}
}

func TestSet(t *testing.T) {
	for s, cases := range map[*signature.Scheme]map[string]string{
		signature.Standard: {"data.amount=5": `"amount":5`, "data.text=5": `"text":"5"`, "data.text:=5": `"text":5`, `a.b=x"=y`: `"a":{"b":"x\"=y"}`},
		signature.SendGrid: {"email=a@b.test": `[{"email":"a@b.test"`},
		signature.Twilio:   {"Body=a&b": "&Body=a%26b&"},
	} {
		for assignment, want := range cases {
			r := start(t, s)
			r.Set = []string{assignment}
			if summary, _ := r.send(t); !summary.AsExpected() || !strings.Contains(string(r.arrivals[0].Body), want) {
				t.Errorf("%s gives %s", assignment, r.arrivals[0].Body)
			}
		}
	}
}

func TestBadOptions(t *testing.T) {
	base := Options{Target: "http://127.0.0.1", Scheme: signature.GitHub, Secret: "s", Count: 1, Duplicate: 1, Concurrency: 1, Timeout: 1}
	for want, change := range map[string]func(*Options){
		"over the limit":     func(o *Options) { o.Count, o.Duplicate = 1<<30, 1<<30 },
		"at once":            func(o *Options) { o.Concurrent, o.Duplicate = true, 1000 },
		"http://":            func(o *Options) { o.Target = "localhost:3000" },
		"signs no timestamp": func(o *Options) { o.Stale = true },
		"--forge":            func(o *Options) { o.Forge = "yes" },
		"--header":           func(o *Options) { o.Headers = []string{"A: b\r\nC: d"} },
		"path=value":         func(o *Options) { o.Set = []string{"a"} },
		"too large":          func(o *Options) { o.Set = []string{"a.9999999999=1"} },
		"at most 200 bytes":  func(o *Options) { o.Set = []string{strings.Repeat("9999.", 50) + "a=1"} },
		"at most 32 MiB":     func(o *Options) { o.Set, o.Count, o.Concurrency = []string{"a=" + strings.Repeat("a", 1<<20)}, 32, 32 },
		"--id names one":     func(o *Options) { o.ID, o.Count = "a", 2 },
		"needs the private":  func(o *Options) { o.Scheme = signature.Discord; _, o.Secret = o.Scheme.GenerateSecret() },
	} {
		o := base
		change(&o)
		if _, err := NewPlan(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Making a plan sends nothing.
func TestOnlyLoopbackIsUnlimited(t *testing.T) {
	for target, want := range map[string]rate.Limit{"http://[::1]:1": rate.Inf, "http://LOCALHOST": rate.Inf, "http://app.test": 10} {
		plan, err := NewPlan(Options{Target: target, Scheme: signature.GitHub, Secret: "s", Count: 1, Duplicate: 1, Concurrency: 1, Timeout: 1})
		if err != nil || plan.rate() != want {
			t.Errorf("%s: %v", target, err)
		}
	}
}

func TestASilentTargetEndsABurst(t *testing.T) {
	r := start(t, signature.Standard)
	ctx, release := context.WithCancel(t.Context())
	defer release()
	r.Count, r.Timeout, r.status = 1000, 20*time.Millisecond, func(int) int { <-ctx.Done(); return 200 }
	plan, _ := NewPlan(r.Options)
	if summary, err := plan.Send(t.Context(), func(Attempt) {}); err == nil || !strings.Contains(err.Error(), "timed out") || summary.Deliveries > 2 {
		t.Errorf("%d deliveries, %v", summary.Deliveries, err)
	}
}

func TestCurlCommandsWork(t *testing.T) {
	t.Parallel()
	shell := testenv.Program(t, "sh")
	testenv.Program(t, "curl")
	for _, s := range []*signature.Scheme{signature.Stripe, signature.SendGrid, signature.Twilio} {
		r := start(t, s)
		r.Set = []string{"note=it's $(echo) `echo` \\ é"}
		var script strings.Builder
		plan, _ := NewPlan(r.Options)
		if err := plan.Curl(&script); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command(shell, "-c", "export no_proxy='*'\n"+script.String()).CombinedOutput()
		r.mu.Lock()
		if err != nil || len(r.arrivals) != 1 || r.arrivals[0].err != nil {
			t.Errorf("%s: %v\n%s\n%s", s, err, &script, out)
		}
		r.mu.Unlock()
	}
}

func BenchmarkBurst(b *testing.B) {
	r := start(b, signature.Standard)
	r.Count, r.Concurrency = 10_000, 16
	for b.Loop() {
		r.arrivals = nil
		r.send(b)
	}
	b.ReportMetric(float64(b.N*r.Count)/b.Elapsed().Seconds(), "events/s")
}

func FuzzSet(f *testing.F) {
	for _, seed := range []string{"data.amount=500", "id:=null", "0.list.3=é\"", "a.-1=[1]", `a\.b.:7=x`} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, assignment string, batch bool) {
		body := `{"id":"evt_1","data":{"amount":1},"list":[1]}`
		if batch {
			body = "[" + body + "]"
		}
		path, value, _ := strings.Cut(assignment, "=")
		if changed, err := setJSON([]byte(body), path, value); err == nil && !json.Valid(changed) {
			t.Fatalf("%q makes %q", assignment, changed)
		}
	})
}
