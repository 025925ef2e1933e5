package guard_test

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/webhook-conform/conform/reference/sender/guard"
)

// network is an internet in memory: every address dialled leads to one server, over a pipe.
type network struct {
	recorder
	conns chan net.Conn
	done  chan struct{}
	once  sync.Once
}

func (n *network) Accept() (net.Conn, error) {
	select {
	case conn := <-n.conns:
		return conn, nil
	case <-n.done:
		return nil, net.ErrClosed
	}
}
func (n *network) Close() error   { n.once.Do(func() { close(n.done) }); return nil }
func (n *network) Addr() net.Addr { return &net.TCPAddr{} }

// serve returns a Guard whose every connection reaches the handler. The certificate is for example.com.
func serve(t testing.TB, secure bool, opts guard.Options, handler http.HandlerFunc) (*guard.Guard, *network) {
	n := &network{conns: make(chan net.Conn), done: make(chan struct{})}
	server := &httptest.Server{Listener: n, EnableHTTP2: true, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	if secure {
		server.StartTLS()
		opts.RootCAs = x509.NewCertPool()
		opts.RootCAs.AddCert(server.Certificate())
	} else {
		server.Start()
		opts.AllowHTTP = prefixes("0.0.0.0/0")
	}
	opts.Resolver = always("8.8.8.8")
	opts.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		_, _ = n.dial(ctx, network, address)
		near, far := net.Pipe()
		n.conns <- far
		return near, nil
	}
	g := guard.New(opts)
	t.Cleanup(func() { g.CloseIdleConnections(); server.Close() })
	return g, n
}

func TestHTTPSUsesHTTP2AndOneConnection(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
	g, n := serve(t, true, guard.Options{}, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); r.ProtoMajor != 2 || user != "u" || password != "p" {
			w.WriteHeader(http.StatusBadRequest)
		}
	})
	for range 3 {
		if status, err := post(g, "https://u:p@example.com/"); status != 200 {
			t.Fatal(status, err)
		}
	}
	if !slices.Equal(n.dialled, []string{"8.8.8.8:443"}) {
		t.Errorf("dialled %q", n.dialled)
	}
}

func TestCertificateMustMatchTheName(t *testing.T) {
	t.Parallel()
	g, _ := serve(t, true, guard.Options{}, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	_, err := post(g, "https://other.example/")
	if _, ok := errors.AsType[x509.HostnameError](err); !ok {
		t.Errorf("got %v", err)
	}
}

func TestBusySenderKeepsItsConnections(t *testing.T) {
	const workers = 64
	var arrived sync.WaitGroup
	g, n := serve(t, false, guard.Options{}, func(http.ResponseWriter, *http.Request) { arrived.Done(); arrived.Wait() })
	for range 3 {
		var round sync.WaitGroup
		arrived.Add(workers)
		for range workers {
			round.Go(func() {
				req, _ := http.NewRequest(http.MethodPost, "http://example.com/", nil)
				if resp, err := g.Do(req); err != nil {
					t.Error(err)
					arrived.Done()
				} else {
					resp.Body.Close()
				}
			})
		}
		round.Wait()
	}
	if len(n.dialled) != workers {
		t.Errorf("%d connections for %d workers", len(n.dialled), workers)
	}
}

func TestRedirects(t *testing.T) {
	var arrived atomic.Value
	handler := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, _, _ := r.BasicAuth()
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			w.Header().Set("Location", r.URL.Query().Get("to"))
			w.WriteHeader(status)
		} else if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		} else {
			arrived.Store(fmt.Sprintf("%s %s %s user=%s", r.Method, r.Host, body, user))
		}
	}
	refusing, _ := serve(t, true, guard.Options{}, handler)
	following, n := serve(t, true, guard.Options{MaxRedirects: 3}, handler)
	if got, err := post(following, "https://example.com/303?to=/end"); got != http.StatusSeeOther {
		t.Errorf("a 303, which asks for a GET, gave %d, %v", got, err)
	}
	for _, status := range []int{301, 302, 307, 308} {
		from := fmt.Sprintf("https://u:p@example.com/%d?to=", status)
		if got, err := post(refusing, from+"/end"); got != status {
			t.Errorf("by default %d gave %d, %v", status, got, err)
		}
		for to, want := range map[string]string{
			"/end":                      "POST example.com payload user=u",
			"https://example.com/end":   "POST example.com payload user=u",
			"https://a.example.com/end": "POST a.example.com payload user=",
		} {
			arrived.Store("")
			if got, err := post(following, from+to); got != 200 || arrived.Load() != want {
				t.Errorf("%d to %s: %d, %v; arrived as %q", status, to, got, err, arrived.Load())
			}
		}
		for _, to := range []string{"https://127.0.0.1/", "https://0x7f.1/", "http://example.com/end", "file:///etc/passwd"} {
			if _, err := post(following, from+to); !errors.Is(err, guard.ErrRefused) {
				t.Errorf("%d to %s: %v", status, to, err)
			}
		}
	}
	for _, path := range []string{"/loop", "/302"} {
		if got, err := post(following, "https://example.com"+path); got != 302 {
			t.Errorf("%s gave %d, %v", path, got, err)
		}
	}
	if got := slices.Compact(n.dialled); !slices.Equal(got, []string{"8.8.8.8:443"}) {
		t.Errorf("dialled %q", got)
	}
}

func TestAnswersAreReadUnderACapAndADeadline(t *testing.T) { synctest.Test(t, readAnswers) }

func readAnswers(t *testing.T) {
	handler := func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(r.URL.Path[1:])
		_, _ = w.Write(make([]byte, size))
		if r.URL.RawQuery == "stall" {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}
	for _, c := range []struct {
		path    string
		timeout time.Duration
		want    error
	}{{"/100", 0, nil}, {"/101", 0, guard.ErrTooLarge}, {"/1000000", 0, guard.ErrTooLarge}, {"/100?stall", time.Second, context.DeadlineExceeded}} {
		g, _ := serve(t, false, guard.Options{MaxResponseBytes: 100, Timeout: c.timeout}, handler)
		resp, err := g.Client().Get("http://example.com" + c.path)
		if err != nil {
			t.Fatal(err)
		}
		if body, err := io.ReadAll(resp.Body); len(body) != 100 || !errors.Is(err, c.want) {
			t.Errorf("%s: read %d bytes, %v", c.path, len(body), err)
		}
		resp.Body.Close()
	}
}

func TestErrorsHoldNoCredentialPathOrQuery(t *testing.T) {
	g, _ := serve(t, false, guard.Options{}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\n\r\n", r.RequestURI)
	})
	for _, host := range []string{"example.com", "10.0.0.1", "0x7f.1", "example.com:0"} {
		if _, err := post(g, "http://SECRET:SECRET@"+host+"/SECRET?SECRET"); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: %v", host, err)
		}
	}
	for _, url := range []string{"https://u:SECRET@a b/", "https://u:SECRET/", "SECRET://a/", "https://a/%zzSECRET"} {
		if err := g.CheckURL(t.Context(), url); err == nil || strings.Contains(strings.ToUpper(err.Error()), "SECRET") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestADeadFamilyDoesNotHoldUpTheOther(t *testing.T) {
	t.Parallel()
	g := guard.New(guard.Options{
		Resolver: always(append(slices.Repeat([]string{"2606:4700::1"}, 10), "8.8.8.8")...), ConnectTimeout: time.Minute,
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			if address != "8.8.8.8:443" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			conn, _ := net.Pipe()
			return conn, nil
		},
	})
	if _, err := g.DialContext(t.Context(), "tcp", "example.com:443"); err != nil {
		t.Error(err)
	}
}

func TestEgressProxy(t *testing.T) {
	for _, c := range []struct {
		to       string
		secure   bool
		resolves bool
		want     string // what the proxy is asked for
	}{
		{"example.com:443", false, false, "8.8.8.8:443"},
		{"example.com:443", true, false, "8.8.8.8:443"},
		{"example.com:443", false, true, "example.com:443"},
		{"10.0.0.1:443", false, false, ""},
		{"localhost:443", false, true, ""},
		{"0x7f.1:443", false, true, ""},
	} {
		proxy := &url.URL{Scheme: map[bool]string{false: "http", true: "https"}[c.secure], Host: "example.com:3128", User: url.UserPassword("u", "p")}
		g, n := serve(t, c.secure, guard.Options{Proxy: proxy, ProxyResolves: c.resolves}, func(w http.ResponseWriter, r *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s %s\n", r.Method, r.RequestURI, r.Header.Get("Proxy-Authorization"))
			_, _ = io.Copy(io.Discard, conn)
		})
		conn, err := g.DialContext(t.Context(), "tcp", c.to)
		if c.want == "" {
			if !errors.Is(err, guard.ErrRefused) || n.dialled != nil {
				t.Errorf("%+v: dialled %q, %v", c, n.dialled, err)
			}
			continue
		}
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		got, _ := bufio.NewReader(conn).ReadString('\n')
		conn.Close()
		if got != "CONNECT "+c.want+" Basic dTpw\n" || !slices.Equal(n.dialled, []string{proxy.Host}) {
			t.Errorf("%+v: dialled %q and asked %q", c, n.dialled, got)
		}
	}

	g, _ := serve(t, false, guard.Options{Proxy: &url.URL{Scheme: "http", Host: "proxy.example"}}, http.NotFound)
	if _, err := post(g, "https://example.com/"); err == nil || err.Error() != "egress proxy: it answered 404" {
		t.Errorf("a refusing proxy gave %v", err)
	}
}

// BenchmarkDo shows what the guard costs beside a bare http.Client, over pipes.
func BenchmarkDo(b *testing.B) {
	g, n := serve(b, false, guard.Options{}, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	bare := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		n.conns <- far
		return near, nil
	}}}
	defer bare.CloseIdleConnections()
	var spent [2]time.Duration
	for b.Loop() {
		for i := range 20000 {
			start := time.Now()
			req, _ := http.NewRequest(http.MethodPost, "http://example.com/", strings.NewReader("payload"))
			resp, err := [2]func(*http.Request) (*http.Response, error){g.Do, bare.Do}[i%2](req)
			if err != nil {
				b.Fatal(err)
			}
			resp.Body.Close()
			spent[i%2] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-bare-client")
}

// RFC 9110, section 10.2.3: on a redirect, Retry-After is the least time to wait before following it.
func TestARedirectsRetryAfterIsHeeded(t *testing.T) {
	t.Parallel()
	g, _ := serve(t, true, guard.Options{MaxRedirects: 1}, func(w http.ResponseWriter, r *http.Request) {
		if wait := r.URL.Query().Get("wait"); wait != "" {
			w.Header().Set("Retry-After", wait)
			http.Redirect(w, r, "/end", http.StatusTemporaryRedirect)
		}
	})
	start := time.Now()
	if got, err := post(g, "https://example.com/?wait=1"); got != http.StatusOK || time.Since(start) < time.Second {
		t.Errorf("got %d, %v after %v", got, err, time.Since(start))
	}
	if got, err := post(g, "https://example.com/?wait=3600"); got != http.StatusTemporaryRedirect {
		t.Errorf("a wait beyond the timeout gave %d, %v", got, err)
	}
}
