package simulator

import (
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lingerTime is how long a closing connection is drained. Closing on unread bytes sends a reset, which can destroy the answer.
	lingerTime = time.Second
	// sendBuffer keeps what was written close to what the peer took.
	sendBuffer = 128 << 10
	// maxConnections, with the budget, bounds the memory that peers can take.
	maxConnections = 10_000
)

// A conn is one accepted connection.
type conn struct {
	sim     *Simulator
	port    *Port
	socket  net.Conn
	stream  net.Conn    // the socket, or TLS over it
	info    Connection  // written under sim.mu
	lastSeq uint64      // kept by the journal
	spoke   atomic.Bool // it has a record
	ours    atomic.Bool // the simulator ended it
	surplus bool        // it came when the open ones were at their limit

	streams sync.RWMutex // read-locked by each HTTP/2 exchange
	over    bool
}

func (s *Simulator) open(port *Port, socket net.Conn) *conn {
	c := &conn{sim: s, port: port, socket: socket, stream: socket}
	c.info = Connection{Remote: socket.RemoteAddr().String(), Local: socket.LocalAddr().String(), Opened: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastConn++
	c.info.ID = s.lastConn
	c.surplus = len(s.conns) >= maxConnections
	s.conns[c] = struct{}{}
	return c
}

func (c *conn) serve() {
	defer c.finish()
	if c.surplus {
		c.drop()
		c.fail(&Request{Arrived: c.info.Opened}, Busy, fmt.Errorf("%d connections are open, which is the limit", maxConnections))
		return
	}
	h := newHTTP1(c)
	first, err := h.reader.Peek(1)
	if err != nil {
		return
	}
	if first[0] == tlsHandshakeByte {
		secure, err := c.handshake(h.reader)
		if err != nil {
			c.fail(&Request{Arrived: c.info.Opened}, BadTLS, err)
			return
		}
		if c.stream = secure; secure.ConnectionState().NegotiatedProtocol == "h2" {
			c.serveHTTP2(secure)
			return
		}
		h = newHTTP1(c)
	}
	h.serve()
}

func (c *conn) finish() {
	c.socket.Close()
	c.sim.mu.Lock()
	delete(c.sim.conns, c)
	c.sim.mu.Unlock()
	if !c.spoke.Load() {
		c.fail(&Request{Arrived: c.info.Opened}, NoRequest, nil)
	}
	now, byPeer := time.Now(), !c.ours.Load()
	c.sim.Journal.updateConn(&c.lastSeq, func(r *Request) { r.Conn.Closed, r.Conn.ClosedByPeer = now, byPeer })
}

// record gives the request to the journal, after which only the journal may touch it.
func (c *conn) record(r *Request) *entry {
	c.spoke.Store(true)
	return c.sim.Journal.add(r, &c.lastSeq)
}

// fail records something that never became a request.
func (c *conn) fail(r *Request, problem Problem, cause error) {
	r.Problem, r.Conn, r.Ended = problem, c.info, time.Now()
	if cause != nil {
		r.Detail = fmt.Sprintf("%.300s", cause)
	}
	c.ended(c.record(r))
}

func (c *conn) ended(e *entry) {
	if report := c.sim.config.OnEnd; report != nil {
		report(c.sim.Journal.snapshot(e))
	}
}

// drop closes the connection at once.
func (c *conn) drop() {
	c.ours.Store(true)
	c.socket.Close()
}

func (c *conn) reset() {
	if tcp, ok := c.socket.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.drop()
}

// hangUp closes the connection so that the peer can still read all that was sent.
func (c *conn) hangUp() {
	c.ours.Store(true)
	for _, layer := range []net.Conn{c.stream, c.socket} {
		if half, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c.socket)
}

func (c *conn) limitSendBuffer() {
	if tcp, ok := c.socket.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(sendBuffer)
	}
}
