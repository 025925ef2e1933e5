package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"
)

// A Port is one listening address of a simulator. Every endpoint is served on every port.
type Port struct {
	Addr string // as bound
	URL  string // with no path

	sim         *Simulator
	host        string // as advertised
	certificate Certificate

	mu        sync.Mutex
	listener  net.Listener  // nil while refusing
	accepting chan struct{} // closed when the listener's loop has ended
	release   func()        // gives up the address held while refusing
	closed    bool
}

// Listen opens another port, which can refuse connections or present a bad certificate without disturbing the rest.
// An empty address means a free port beside the first; an empty kind means Valid.
func (s *Simulator) Listen(addr string, kind Certificate) (*Port, error) {
	if addr != "" {
		return s.listen(nil, addr, kind, "")
	}
	host, _, _ := net.SplitHostPort(s.Port.Addr)
	return s.listen(nil, net.JoinHostPort(host, "0"), kind, s.Port.host)
}

func (s *Simulator) listen(listener net.Listener, addr string, kind Certificate, advertise string) (*Port, error) {
	if err := s.canPresent(kind); kind != "" && err != nil {
		return nil, err
	}
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", addr); err != nil {
			return nil, fmt.Errorf("starting the simulator: %w", err)
		}
	}
	p := &Port{Addr: listener.Addr().String(), sim: s, certificate: cmp.Or(kind, Valid), release: func() {}}
	host, port, _ := net.SplitHostPort(p.Addr)
	if h, n, err := net.SplitHostPort(advertise); err == nil {
		host, port = h, n
	} else if advertise != "" {
		host = strings.Trim(advertise, "[]")
	} else if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	p.host, p.URL = host, "http://"+net.JoinHostPort(host, port)
	if s.config.CA != nil {
		p.URL = "https://" + net.JoinHostPort(host, port)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errors.Join(ErrClosed, listener.Close())
	}
	s.ports = append(s.ports, p)
	p.serve(listener)
	return p, nil
}

func (p *Port) serve(listener net.Listener) {
	accepting := make(chan struct{})
	p.listener, p.accepting = listener, accepting
	p.sim.running.Go(func() {
		defer close(accepting)
		for {
			socket, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) || err != nil && p.sim.ctx.Err() != nil {
				return
			}
			if err != nil { // out of descriptors; the connection waits in the backlog
				time.Sleep(10 * time.Millisecond)
				continue
			}
			p.sim.running.Go(p.sim.open(p, socket).serve)
		}
	})
}

// Refuse ends the port's connections, and refuses new ones until Resume.
func (p *Port) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		addr := p.listener.Addr()
		p.shut()
		p.release = reserve(addr)
	}
}

// Resume makes the port accept connections again.
func (p *Port) Resume() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if p.listener != nil {
		return nil
	}
	p.release()
	listener, err := net.Listen("tcp", p.Addr)
	if err != nil {
		return fmt.Errorf("listening again: %w", err)
	}
	p.serve(listener)
	return nil
}

// Close ends the port and its connections for good.
func (p *Port) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.listener != nil {
		p.shut()
	}
	p.release()
	return nil
}

func (p *Port) shut() {
	p.listener.Close()
	<-p.accepting
	p.listener = nil
	var conns []*conn
	p.sim.mu.Lock()
	for c := range p.sim.conns {
		if c.port == p {
			conns = append(conns, c)
		}
	}
	p.sim.mu.Unlock()
	for _, c := range conns {
		c.drop()
	}
}
