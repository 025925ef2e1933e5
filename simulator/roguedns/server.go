// Package roguedns is a DNS server whose answers change on cue, and a trap that shows who was fooled by them.
//
//	dns := roguedns.Start(t)
//	dns.Set("hook.test", roguedns.Rebind(allowed, 1, forbidden))
//	sender.Resolver = dns.Resolver()
//
// It serves the .test zone over UDP and TCP, refuses every other name, and never forwards.
package roguedns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

const (
	maxNames   = 100_000
	maxAliases = 8 // followed in one reply
	// bindTries bounds the search for a free port that two sockets can share.
	bindTries = 20
)

// A Server is a running DNS server.
type Server struct {
	// Addr is where it listens, on UDP and TCP.
	Addr string

	servers []*dns.Server
	running sync.WaitGroup
	closing sync.Once
	queries log[Query]

	mu    sync.Mutex
	names map[string]*name
	below map[string]int // how many names lie under each domain
}

type name struct {
	Programme
	a, aaaa position
}

// A Query is one question and the answer that it got. It is logged before the answer is sent.
type Query struct {
	Seq      uint64       `json:"seq"`
	Time     time.Time    `json:"time"`
	Name     string       `json:"name"` // in lower case, without the final dot
	Type     string       `json:"type"` // A, AAAA, …
	Network  string       `json:"network"`
	Remote   string       `json:"remote"`
	Aliases  []string     `json:"aliases,omitempty"`
	Addrs    []netip.Addr `json:"addresses,omitempty"`
	Failure  Failure      `json:"failure,omitempty"`
	Overflow bool         `json:"overflow,omitempty"` // too long for UDP: the client is to ask again over TCP
}

// Answer says in a few words what the query got.
func (q Query) Answer() string {
	answer := Answer{Addrs: q.Addrs, Failure: q.Failure}.String()
	return strings.Join(append(slices.Clone(q.Aliases), answer), " → ")
}

// New starts a server. An empty address means a free port on 127.0.0.1.
func New(addr string) (*Server, error) {
	packets, streams, err := listen(cmp.Or(addr, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("starting the DNS server: %w", err)
	}
	s := &Server{Addr: streams.Addr().String(), names: map[string]*name{}, below: map[string]int{}}
	for _, server := range []*dns.Server{{PacketConn: packets}, {Listener: streams}} {
		started := make(chan error, 2)
		server.Handler = dns.HandlerFunc(s.serve)
		server.NotifyStartedFunc = func() { started <- nil }
		s.running.Go(func() { started <- server.ActivateAndServe() })
		if err := <-started; err != nil {
			return nil, errors.Join(fmt.Errorf("starting the DNS server: %w", err), s.Close(), packets.Close(), streams.Close())
		}
		s.servers = append(s.servers, server)
	}
	return s, nil
}

// Start starts a server on a free loopback port, and closes it when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s, err := New("")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func listen(addr string) (packets net.PacketConn, streams net.Listener, err error) {
	streams, err = listenWith(addr, func(bound *net.TCPAddr) (err error) {
		packets, err = net.ListenPacket("udp", bound.String())
		return err
	})
	return packets, streams, err
}

// listenWith listens on addr and lets also bind the same port elsewhere. Given port 0, it looks for one where both work.
func listenWith(addr string, also func(*net.TCPAddr) error) (net.Listener, error) {
	for try := 1; ; try++ {
		listener, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, err
		}
		if err = also(listener.Addr().(*net.TCPAddr)); err == nil {
			return listener, nil
		}
		listener.Close()
		if !strings.HasSuffix(addr, ":0") || try == bindTries {
			return nil, err
		}
	}
}

// Close stops the server.
func (s *Server) Close() (err error) {
	s.closing.Do(func() {
		for _, server := range s.servers {
			err = errors.Join(err, server.Shutdown())
		}
		s.running.Wait()
		s.queries.close()
	})
	return err
}

// Set gives a name its programme, from the start. A name without one has no records.
func (s *Server) Set(host string, programme Programme) error {
	host, err := canonical(host)
	if err != nil {
		return err
	}
	for _, answers := range []*[]Answer{&programme.Answers, &programme.A, &programme.AAAA} {
		*answers = slices.Clone(*answers)
		for i, answer := range *answers {
			if err := answer.check(); err != nil {
				return fmt.Errorf("%s: answer %d: %w", host, i+1, err)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.names) >= maxNames && s.names[host] == nil {
		return fmt.Errorf("there are %d names already, which is the limit", maxNames)
	}
	if s.names[host] == nil {
		s.countBelow(host, 1)
	}
	s.names[host] = &name{Programme: programme}
	return nil
}

func (s *Server) countBelow(host string, change int) {
	for _, parent, ok := strings.Cut(host, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
		if s.below[parent] += change; s.below[parent] == 0 {
			delete(s.below, parent)
		}
	}
}

// SetAddrs makes a name resolve to these addresses from now on.
func (s *Server) SetAddrs(host string, addrs ...netip.Addr) error {
	return s.Set(host, Programme{Answers: []Answer{Addrs(addrs...)}})
}

// Flip moves a name on to its next answer.
func (s *Server) Flip(host string) error {
	return s.with(host, func(_ string, n *name) {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA} {
			answers, at := n.sequence(qtype)
			at.advance(len(answers), n.Cycle)
		}
	})
}

// Remove forgets a name.
func (s *Server) Remove(host string) error {
	return s.with(host, func(host string, _ *name) {
		delete(s.names, host)
		s.countBelow(host, -1)
	})
}

func (s *Server) with(host string, change func(string, *name)) error {
	host, err := canonical(host)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names[host] == nil {
		return fmt.Errorf("the name %s is not set", host)
	}
	change(host, s.names[host])
	return nil
}

// Names returns every name's programme.
func (s *Server) Names() map[string]Programme {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := make(map[string]Programme, len(s.names))
	for host, n := range s.names {
		names[host] = n.Programme
	}
	return names
}

// For matches the queries for a name.
func For(host string) func(Query) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return func(q Query) bool { return q.Name == host }
}

// Queries returns those of the latest 10,000 queries that match, oldest first. A nil match takes all.
func (s *Server) Queries(match func(Query) bool) []Query {
	found, _, _ := s.queries.find(match)
	return found
}

// Wait returns the matching queries as soon as there are at least n. With an error, it returns those that there were.
func (s *Server) Wait(ctx context.Context, n int, match func(Query) bool) ([]Query, error) {
	return s.queries.wait(ctx, n, "DNS queries", match)
}

// ClearQueries empties the query log.
func (s *Server) ClearQueries() { s.queries.clear() }

// Resolver returns a resolver that sends its queries to this server and to no other. Like any, it also reads the hosts file.
func (s *Server) Resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.Addr)
	}}
}
