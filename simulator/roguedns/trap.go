package roguedns

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	trapPatience = 2 * time.Second // for a peer to say what it came for
	trapKeeps    = 1 << 10         // of a host or target
	trapHead     = 64 << 10
	trapBody     = 1 << 20
)

// A Trap listens on an address that a sender must refuse. Every TCP accept is a hit, whatever follows it.
// It answers HTTP with 200, so that a fooled sender does not keep coming, and fails a TLS handshake once it has the name.
type Trap struct {
	// Addrs are where it listens. A trap on IPv4 loopback also takes ::1, where the host has it.
	Addrs []netip.AddrPort

	listeners []net.Listener
	stop      context.CancelFunc
	running   sync.WaitGroup
	hits      log[Hit]
}

// A Hit is one connection to the trap. It is logged on accept, and filled in when the peer has spoken.
type Hit struct {
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	Local  string    `json:"local"`
	Remote string    `json:"remote"`
	Host   string    `json:"host,omitempty"`   // the Host header, or the TLS server name
	Target string    `json:"target,omitempty"` // the path and query
	Done   bool      `json:"done"`             // nothing more will be learnt
}

// ListenWithTrap returns a listener on addr, for the simulator, and a trap on the same port of another host address.
// A rebinding name changes only the address, so the two must share the port. Port 0 finds one that is free on both.
func ListenWithTrap(addr, trapHost string) (net.Listener, *Trap, error) {
	var trap *Trap
	listener, err := listenWith(addr, func(bound *net.TCPAddr) error {
		port := strconv.Itoa(bound.Port)
		first, err := net.Listen("tcp", net.JoinHostPort(trapHost, port))
		if err != nil {
			return fmt.Errorf("starting the trap: %w", err)
		}
		listeners := []net.Listener{first}
		// ::1 may be the allowed address.
		if ip := first.Addr().(*net.TCPAddr).IP; ip.IsLoopback() && ip.To4() != nil && !bound.IP.Equal(net.IPv6loopback) && hasIPv6Loopback() {
			second, err := net.Listen("tcp", net.JoinHostPort("::1", port))
			if err != nil {
				first.Close()
				return fmt.Errorf("starting the trap: %w", err)
			}
			listeners = append(listeners, second)
		}
		trap = startTrap(listeners...)
		return nil
	})
	return listener, trap, err
}

func hasIPv6Loopback() bool {
	probe, err := net.Listen("tcp", "[::1]:0")
	return err == nil && probe.Close() == nil
}

func startTrap(listeners ...net.Listener) *Trap {
	ctx, stop := context.WithCancel(context.Background())
	t := &Trap{listeners: listeners, stop: stop}
	for _, listener := range listeners {
		addr := listener.Addr().(*net.TCPAddr).AddrPort()
		t.Addrs = append(t.Addrs, netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port()))
		t.running.Go(func() { t.accept(ctx, listener) })
	}
	return t
}

func (t *Trap) accept(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors; the connection waits in the backlog
			time.Sleep(10 * time.Millisecond)
			continue
		}
		hit := &Hit{Time: time.Now(), Local: conn.LocalAddr().String(), Remote: conn.RemoteAddr().String()}
		t.hits.add(hit, &hit.Seq)
		t.running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			t.hear(conn, hit)
		})
	}
}

func (t *Trap) hear(conn net.Conn, hit *Hit) {
	_ = conn.SetDeadline(time.Now().Add(trapPatience))
	var host, target string
	limited := &io.LimitedReader{R: conn, N: trapHead}
	reader := bufio.NewReader(limited)
	if first, _ := reader.Peek(1); string(first) == "\x16" {
		_ = tls.Server(readerConn{conn, reader}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			host = hello.ServerName
			return nil, errors.ErrUnsupported
		}}).Handshake()
	} else if request, err := http.ReadRequest(reader); err == nil {
		host, target, limited.N = request.Host, request.RequestURI, trapBody
		_, _ = io.Copy(io.Discard, request.Body)
	}
	t.hits.change(func() { hit.Host, hit.Target, hit.Done = kept(host), kept(target), true })
	if target != "" {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 18\r\n\r\nThis is the trap.\n")
	}
}

// kept copies the start of text: a slice of it would keep all of it in the log.
func kept(text string) string { return strings.Clone(text[:min(len(text), trapKeeps)]) }

type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Hits returns those of the latest 10,000 hits that match, oldest first. A nil match takes all.
func (t *Trap) Hits(match func(Hit) bool) []Hit {
	found, _, _ := t.hits.find(match)
	return found
}

// Wait returns the matching hits as soon as there are at least n. With an error, it returns those that there were.
func (t *Trap) Wait(ctx context.Context, n int, match func(Hit) bool) ([]Hit, error) {
	return t.hits.wait(ctx, n, "trap hits", match)
}

// ClearHits forgets the hits so far.
func (t *Trap) ClearHits() { t.hits.clear() }

// Close stops the trap and ends its connections.
func (t *Trap) Close() error {
	t.stop()
	for _, listener := range t.listeners {
		listener.Close()
	}
	t.running.Wait()
	t.hits.close()
	return nil
}
