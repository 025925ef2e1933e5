package senderservice_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/internal/senderservice"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

const secret = "whsec_c2VydmljZS10ZXN0LXNlY3JldC0wMTIzNDU2Nzg5"

type client struct {
	t          *testing.T
	url, token string
}

func start(t *testing.T, options senderservice.Options) client {
	t.Helper()
	options.Listen, options.Allow, options.AllowHTTP = "127.0.0.1:0", []string{"127.0.0.1"}, []string{"127.0.0.1"}
	options.Sender.Scheme = signature.Versioned
	service, err := senderservice.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := service.Close(); err != nil {
			t.Error(err)
		}
	})
	return client{t, service.URL, service.Token}
}

func (c client) call(want int, request, body string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(body))
	if err != nil {
		c.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != want {
		c.t.Fatalf("%s: got %d %s (%v), want %d", request, resp.StatusCode, answer, err, want)
	}
	return string(answer)
}

func (c client) get(want int, request, body, path string) string {
	c.t.Helper()
	return gjson.Get(c.call(want, request, body), path).String()
}

func (c client) expect(want int, request, body, path, value string) {
	c.t.Helper()
	if answer := c.call(want, request, body); !strings.Contains(gjson.Get(answer, path).String(), value) {
		c.t.Errorf("%s: %s lacks %q in %s", request, path, value, answer)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

func (c client) await(event, state string) {
	c.t.Helper()
	eventually(c.t, state, func() bool { return c.get(200, "GET /events/"+event, "", "state") == state })
}

func startSimulator(t *testing.T, ca *simulator.CA) *simulator.Simulator {
	return simulator.Start(t, simulator.Config{CA: ca, Scheme: signature.Versioned, Secrets: []signature.Secret{secret}})
}

func TestTheSandboxServesEveryHook(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		dir := t.TempDir()
		c := start(t, senderservice.Options{Sandbox: true, Database: location, CADir: dir,
			Sender: sender.Config{Policy: sender.Policy{Timeout: 20 * time.Second}}})
		ca, err := simulator.LoadCA(dir) // after the start
		if err != nil {
			t.Fatal(err)
		}
		remote := startSimulator(t, ca).Endpoint("503,400,200")
		c.call(200, "POST /check-url", `{"url":"`+remote.URL+`"}`)
		c.expect(400, "POST /check-url", `{"url":"https://127.0.0.3/"}`, "error", "refused")
		id := c.get(201, "POST /endpoints", `{"url":"`+remote.URL+`","secret":"`+secret+`","types":["paid"]}`, "id")

		rolledBack := c.get(200, "POST /sandbox/rollback", `{"type":"paid"}`, "id")
		c.call(404, "GET /events/"+rolledBack, "")
		event := c.get(202, "POST /events", "\ufeff"+`{"type":"paid","data":{"marker":"planted"}}`, "id")
		remote.Wait(t, 1)
		c.call(200, "POST /sandbox/restart", "")
		c.await(event, "dead")
		c.expect(200, "POST /endpoints/"+id+"/rotate", `{"overlap":"0s"}`, "id", id)
		c.expect(200, "POST /redrive", `{"event_id":"`+event+`"}`, "redriven", "1")
		c.await(event, "delivered")
		if got := remote.Requests(); len(got) != 3 || !got[1].Signature.Valid || got[2].Signature.Valid || got[2].EventID != event {
			t.Errorf("want two attempts under the first secret, and one under the second; got %+v", got)
		}
		delivery := c.get(200, "GET /deliveries?state=delivered&limit=1", "", "next")
		c.expect(200, "GET /deliveries/"+delivery, "", "history.#.status", "[503,400,200]")
		if metrics := c.call(200, "GET /metrics", ""); !strings.Contains(metrics, "conform_sender_queue_depth 0") {
			t.Errorf("the metrics lack the queue's depth:\n%s", metrics)
		}
		c.call(200, "DELETE /endpoints/"+id, "")
		c.call(404, "GET /endpoints/"+id, "")
		if log := c.call(200, "GET /sandbox/logs", ""); !strings.Contains(log, event) || strings.Contains(log, "planted") || strings.Contains(log, secret) {
			t.Errorf("the log should name the event and no more:\n%s", log)
		}
	})
}

func TestTokensAndRefusals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	digests := filepath.Join(dir, "digests")
	c := start(t, senderservice.Options{Database: filepath.Join(dir, "db"), Token: "an-operator's-long-token", DigestCommand: "sort >> " + digests,
		Sender: sender.Config{DigestInterval: 200 * time.Millisecond}})
	remote := startSimulator(t, nil).Endpoint("400")
	id := c.get(201, "POST /endpoints", `{"tenant":"them","types":["t"],"url":"`+remote.URL+`","secret":"`+secret+`"}`, "id")
	event := c.get(202, "POST /endpoints/"+id+"/test", "", "id")
	c.await(event, "dead")
	eventually(t, "the digest command", func() bool {
		text, _ := os.ReadFile(digests)
		return gjson.GetBytes(text, "[tenant,failed]").Raw == `["them",1]`
	})

	nobody, us, them := c, c, c
	nobody.token = senderservice.SandboxToken
	us.token, them.token = c.get(201, "POST /tokens", `{"tenant":"us"}`, "token"), c.get(201, "POST /tokens", `{"tenant":"them","lifetime":"1h"}`, "token")
	for _, request := range []string{"POST /endpoints", "POST /events", "POST /tokens", "DELETE /tokens?tenant=them", "GET /metrics", "POST /check-url",
		"DELETE /endpoints/" + id, "POST /endpoints/" + id + "/rotate", "POST /endpoints/" + id + "/verify", "POST /endpoints/" + id + "/disable"} {
		nobody.call(401, request, "")
		them.call(403, request, "")
	}
	for _, request := range []string{"GET /events/" + event, "GET /deliveries/1", "GET /endpoints/" + id} {
		nobody.call(401, request, "")
		us.call(404, request+"?tenant=them", "")
		them.call(200, request, "")
	}
	us.expect(200, "GET /deliveries?tenant=them", "", "deliveries", "[]")
	us.expect(200, "GET /endpoints?tenant=them", "", "endpoints", "[]")
	us.expect(200, "POST /redrive?tenant=them", `{"all":true}`, "redriven", "0")
	them.expect(200, "POST /redrive", `{"all":true}`, "redriven", "1")
	c.call(200, "DELETE /tokens?tenant=them", "")
	them.call(401, "GET /deliveries", "")
	nobody.call(200, "GET /healthz", "")
	if page := c.call(200, "GET /", ""); !strings.Contains(page, "<html") {
		t.Errorf("/ does not lead to the dashboard: %s", page)
	}

	c.call(404, "POST /sandbox/rollback", "")
	c.call(404, "POST /sandbox/restart", "")
	c.expect(400, "POST /redrive", `{"event_id":""}`, "error", `"all": true`)
	c.expect(400, "POST /events?tenant=them", `{"type":"t"}`, "error", "in the JSON")
	c.expect(202, "POST /events", `{"type":"t","id":null,"data":{},"body":null}`, "id", "evt_")
	c.expect(400, "POST /events", `{"typ":"t"}`, "error", `unknown field "typ"`)
	c.expect(400, "POST /events", `{"type":"t"}{"type":"t"}`, "error", "text follows")
	c.expect(400, "POST /endpoints", `{"types":"t"}`, "error", "types cannot be this string")
	c.expect(400, "GET /deliveries?status=dead", "", "error", `no "status"`)
	c.expect(400, "POST /redrive?tenat=us", `{"all":true}`, "error", `no "tenat"`)
	c.expect(400, "POST /redrive?tenant=us;them", `{"all":true}`, "error", "percent-encode")
	c.expect(400, "POST /tokens?tenant=us", `{"tenant":"them"}`, "error", "in the JSON")
	c.expect(413, "POST /events", `{"type":"t","data":"`+strings.Repeat("x", sender.MaxPayload+100<<10)+`"}`, "error", "1 MiB")
}

func TestAStalledCallerCannotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	service, err := senderservice.Start(t.Context(), senderservice.Options{Sandbox: true, Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", strings.TrimPrefix(service.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The interim answer shows that the handler is waiting for the body, which never comes.
	_, _ = io.WriteString(conn, "POST /dashboard/sign-in HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\n"+
		"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 9\r\n\r\n")
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- service.Close() }()
	select {
	case err := <-stopped:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(30 * time.Second):
		t.Error("it has not stopped")
	}
}

func TestASandboxShowsNoSecretOfTheUsers(t *testing.T) {
	t.Parallel()
	service, err := senderservice.Start(t.Context(), senderservice.Options{Sandbox: true, Listen: "127.0.0.1:0",
		Token: "planted-planted-planted", Proxy: "http://user:planted@127.0.0.1:1"})
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	var shown strings.Builder
	service.Announce(&shown)
	if text := shown.String() + (client{t, service.URL, service.Token}).call(200, "GET /sandbox/logs", ""); strings.Contains(text, "planted") {
		t.Error(text)
	}
}
