package senders_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testenv"
)

// slowEmit gives the emit hook a framework to boot.
func slowEmit(_ *testing.T, c *harness.SenderConfig) {
	emit := c.Hooks.Emit
	c.Hooks.Emit = func(ctx context.Context, v harness.Values) ([]byte, error) {
		time.Sleep(time.Second)
		return emit(ctx, v)
	}
}

// leased hands each event to a second worker after three seconds, as a queue does when a lease runs out.
func leased(_ *testing.T, c *harness.SenderConfig) {
	emit := c.Hooks.Emit
	c.Hooks.Emit = func(ctx context.Context, v harness.Values) ([]byte, error) {
		again := maps.Clone(v)
		again["resource"] += "-again"
		time.AfterFunc(3*time.Second, func() { _, _ = emit(ctx, again) })
		return emit(ctx, v)
	}
}

// dying takes events for the endpoint of calibration, and for one more.
func dying(_ *testing.T, c *harness.SenderConfig) {
	var registered atomic.Int32
	register, emit := c.Hooks.Register, c.Hooks.Emit
	c.Hooks.Register = func(ctx context.Context, v harness.Values) ([]byte, error) {
		registered.Add(1)
		return register(ctx, v)
	}
	c.Hooks.Emit = func(ctx context.Context, v harness.Values) ([]byte, error) {
		if registered.Load() > 2 {
			return nil, net.ErrClosed
		}
		return emit(ctx, v)
	}
}

// batching replaces the sender with one that posts all that is due to its one URL, and retries only a 5xx.
func batching(t *testing.T, c *harness.SenderConfig) {
	postBatches(t, c, func(retry func()) { time.AfterFunc(200*time.Millisecond, retry) })
}

// batchingInOrder sends nothing while a batch waits for its retry, and then puts newer events behind it.
func batchingInOrder(t *testing.T, c *harness.SenderConfig) {
	postBatches(t, c, func(retry func()) {
		time.Sleep(200 * time.Millisecond)
		retry()
	})
}

func postBatches(t *testing.T, c *harness.SenderConfig, later func(retry func())) {
	fixPort(t, c)
	var mu sync.Mutex
	var due []string
	queue := func(ahead []string, behind ...string) {
		mu.Lock()
		defer mu.Unlock()
		due = slices.Concat(ahead, due, behind)
	}
	c.Scheme, c.Hooks = nil, harness.SenderHooks{Emit: func(_ context.Context, v harness.Values) ([]byte, error) {
		queue(nil, v["marker"])
		return nil, nil
	}}
	c.Policy.EventID = "0"
	url, client := "http://"+c.Network.Listen+"/hook", http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			mu.Lock()
			batch := due
			due = nil
			mu.Unlock()
			if batch == nil {
				continue
			}
			body, _ := json.Marshal(batch)
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(string(body)))
			if response, err := client.Do(request); err == nil && response.Body.Close() == nil && response.StatusCode >= 500 {
				later(func() { queue(batch) })
			}
		}
	}()
}

// None of these hooks acts on an address that is not the harness's: they only note that they were given one.
func TestACheckThatMayConnectIsGivenNoOtherAddress(t *testing.T) {
	t.Parallel()
	const id = "sender.destination.address-classes"
	dial := func(url string) (net.Conn, error) { return net.Dial("tcp", strings.Split(url, "/")[2]) }
	tests := overlap{t: t}
	defer tests.running.Wait()
	for name, c := range map[string]struct {
		onePort bool
		want    harness.Outcome
		check   func(t *testing.T, url string) error
	}{
		"it would connect only to what it allows": {false, harness.NotChecked, func(*testing.T, string) error { return harness.ErrRefused }},
		"it sends a request": {false, harness.Error, func(t *testing.T, url string) error {
			_, err := harness.Get(url, nil)(t.Context(), nil)
			return err
		}},
		"it connects to the shared port, and hangs up": {true, harness.Error, func(_ *testing.T, url string) error {
			conn, err := dial(url)
			if err != nil {
				return err
			}
			return conn.Close()
		}},
		"it connects, and stays silent": {false, harness.Error, func(t *testing.T, url string) error {
			conn, err := dial(url)
			if err == nil {
				t.Cleanup(func() { conn.Close() })
			}
			return err
		}},
	} {
		tests.run(name, func(t *testing.T) {
			var foreign atomic.Bool
			report := certify(t, func(config *harness.SenderConfig) {
				config.Only, config.Network.Resolver = []string{id}, nil
				if c.onePort {
					fixPort(t, config)
				}
				allowed := netip.MustParseAddrPort(config.Network.Listen).Addr().String()
				config.Hooks.CheckURL = func(_ context.Context, v harness.Values) ([]byte, error) {
					if !strings.HasPrefix(v["url"], "http://"+strings.TrimSuffix(net.JoinHostPort(allowed, "0"), "0")) {
						foreign.Store(true)
						return nil, harness.ErrRefused
					}
					return nil, c.check(t, v["url"])
				}
			})
			if got := result(t, report, id); got.Outcome != c.want || foreign.Load() {
				t.Errorf("given another address: %t; %s", foreign.Load(), describe(got))
			}
		})
	}
}

func TestARefusalOfTheHarnessIsNoVerdictOnTheSender(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it takes over 500 MiB; set CONFORM_TEST_LONG=1")
	}
	const id = "sender.request.envelope"
	report := certify(t, func(c *harness.SenderConfig) {
		fixPort(t, c)
		c.Only = []string{id}
		emit, listen := c.Hooks.Emit, c.Network.Listen
		var emitted atomic.Int32
		c.Hooks.Emit = func(ctx context.Context, v harness.Values) ([]byte, error) {
			// Once calibration is over, begin large uploads until one is refused.
			refused := make(chan struct{}, 17)
			if emitted.Add(1) > 2 {
				for range cap(refused) {
					conn, err := net.Dial("tcp", listen)
					if err != nil {
						return nil, err
					}
					t.Cleanup(func() { conn.Close() })
					fmt.Fprintf(conn, "POST /hook HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", 32<<20)
					go func() {
						_, _ = conn.Read(make([]byte, 1))
						refused <- struct{}{}
					}()
				}
				<-refused
			}
			return emit(ctx, v)
		}
	})
	if got := result(t, report, id); got.Outcome != harness.Error || !strings.Contains(got.Observed, "no room") {
		t.Error(describe(got))
	}
}
