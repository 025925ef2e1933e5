// Package simulator plays webhook endpoints that misbehave on cue, and records what a sender does about it.
//
//	sim := simulator.Start(t)
//	endpoint := sim.Endpoint("503x2,429:retry-after=1,200")
//	app.Notify(endpoint.URL)
//	attempts := endpoint.Wait(t, 4)
//
// A script's position is kept per event, so events in flight together do not disturb each other.
// A script can also be written in the URL, with no set-up: sim.URL + "/s/503x2,200".
package simulator

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
)

// The limits that a zero Config has.
const (
	defaultMaxBody      = 32 << 20
	defaultMaxRecords   = 10_000
	defaultMaxBytes     = 64 << 20
	defaultStallTimeout = 30 * time.Second
	defaultWaitTimeout  = 30 * time.Second
)

// Config sets up a simulator. The zero Config serves HTTP on a free port of 127.0.0.1.
type Config struct {
	Listen    string       // an address such as "127.0.0.2:0"
	Listener  net.Listener // in place of Listen; the simulator closes it
	Advertise string       // the host, or host and port, to put in URLs, if it is not the listening address

	CA           *CA         // makes URLs https. Each port then takes both HTTPS and plain HTTP.
	Certificate  Certificate // what the first port presents; Valid if empty
	DisableHTTP2 bool

	// Scheme and Secrets serve scripts in the URL, and endpoints that have no scheme of their own.
	Scheme  *signature.Scheme
	Secrets []signature.Secret
	// Disconnect closes the connection after each answer, so that every attempt dials again.
	Disconnect bool
	// OnEnd gets every record as its exchange ends, even one that the journal has dropped. It is called on the
	// connection's goroutine, and must not change the record.
	OnEnd func(*Request)

	MaxBody      int64         // a longer request gets 413; 32 MiB if zero
	MaxRecords   int           // in the journal; 10,000 if zero
	MaxBytes     int64         // in the journal; 64 MiB if zero
	StallTimeout time.Duration // the longest silence in the middle of a request; 30 s if zero
	WaitTimeout  time.Duration // for Endpoint.Wait; 30 s if zero
}

// Limits are the bytes that a simulator may hold.
type Limits struct {
	Body    int64 // of one request
	Open    int64 // of all the requests whose exchanges have not ended
	Journal int64 // which keeps its latest record, however large
}

// Limits returns the limits that the Config sets or leaves to their defaults.
func (c Config) Limits() Limits {
	body := cmp.Or(c.MaxBody, defaultMaxBody)
	// The largest body must fit beside some heads, and one of unknown length is held twice while its pieces are joined.
	open := 2*min(max(body, defaultMaxBody), 1<<60) + 8<<20
	return Limits{Body: body, Open: open, Journal: cmp.Or(c.MaxBytes, defaultMaxBytes)}
}

// A Simulator is a running set of endpoints.
type Simulator struct {
	URL     string // of the first port, with no path
	Port    *Port  // the first port
	Journal *Journal

	config    Config
	signing   *signing
	test      testing.TB // if made by Start
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	closing   sync.Once
	http2     *http.Server
	handover  handover
	positions positions
	budget    budget
	lastID    atomic.Uint64 // of scripts

	routes sync.RWMutex
	byName map[string]*Endpoint
	byPath map[string]*Endpoint

	mu       sync.Mutex
	ports    []*Port
	conns    map[*conn]struct{}
	lastConn uint64
	kinds    map[string]Certificate
	issued   map[issued]*tls.Certificate
}

// New starts a simulator. It is listening when New returns.
func New(config Config) (*Simulator, error) {
	if config.MaxBody < 0 || config.MaxRecords < 0 || config.MaxBytes < 0 || config.StallTimeout < 0 {
		return nil, errors.New("a limit of the simulator cannot be negative")
	}
	limits := config.Limits()
	config.MaxBody = limits.Body
	config.StallTimeout = cmp.Or(config.StallTimeout, defaultStallTimeout)
	signing, err := newSigning(config.Scheme, config.Secrets)
	if err != nil {
		return nil, err
	}
	config.Secrets = nil
	s := &Simulator{
		signing: signing,
		config:  config,
		Journal: &Journal{maxRecords: cmp.Or(config.MaxRecords, defaultMaxRecords), maxBytes: limits.Journal},
		byName:  map[string]*Endpoint{}, byPath: map[string]*Endpoint{}, conns: map[*conn]struct{}{},
		kinds: map[string]Certificate{}, issued: map[issued]*tls.Certificate{},
	}
	s.budget.free.Store(limits.Open)
	s.positions.reset()
	s.ctx, s.stop = context.WithCancel(context.Background())
	if config.CA != nil {
		s.startHTTP2()
	}
	port, err := s.listen(config.Listener, cmp.Or(config.Listen, "127.0.0.1:0"), config.Certificate, config.Advertise)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.Port, s.URL = port, port.URL
	return s, nil
}

// Start starts a simulator for a test, with at most one Config, and closes it when the test ends.
func Start(t testing.TB, config ...Config) *Simulator {
	t.Helper()
	if len(config) > 1 {
		t.Fatal("simulator.Start takes at most one Config")
	}
	s, err := New(append(config, Config{})[0])
	if err != nil {
		t.Fatal(err)
	}
	s.test = t
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// Close ends every connection, hanging or not, and cancels the context of each Respond function and waits for it.
// The journal can still be read.
func (s *Simulator) Close() error {
	s.closing.Do(func() {
		s.mu.Lock()
		s.stop()
		ports := s.ports
		s.mu.Unlock()
		for _, port := range ports {
			_ = port.Close()
		}
		if s.http2 != nil {
			_ = s.http2.Close()
		}
		s.running.Wait()
		s.Journal.close()
	})
	return nil
}

// Clear empties the journal, and puts every event back at the start of its script.
func (s *Simulator) Clear() {
	s.positions.reset()
	s.Journal.clear()
}

// Connections returns the connections that are open, oldest first.
func (s *Simulator) Connections() []Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := make([]Connection, 0, len(s.conns))
	for c := range s.conns {
		open = append(open, c.info)
	}
	slices.SortFunc(open, func(a, b Connection) int { return cmp.Compare(a.ID, b.ID) })
	return open
}

// Endpoint makes an endpoint that plays a script. A bad script fails the test, or panics if there is none:
// for scripts that users write, see ParseScript and Handle.
func (s *Simulator) Endpoint(script string) *Endpoint {
	steps, err := ParseScript(script)
	if err == nil {
		var endpoint *Endpoint
		if endpoint, err = s.Handle(EndpointConfig{Script: steps}); err == nil {
			return endpoint
		}
	}
	if s.test != nil {
		s.test.Helper()
		s.test.Fatalf("simulator: %v", err)
	}
	panic(fmt.Sprintf("simulator: %v", err))
}
