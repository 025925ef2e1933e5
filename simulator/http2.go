package simulator

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"strconv"
	"time"
)

// handover is a listener that gives net/http the connections that have chosen HTTP/2.
type handover struct {
	conns chan net.Conn
	done  <-chan struct{}
}

func (h handover) Close() error   { return nil }
func (h handover) Addr() net.Addr { return &net.TCPAddr{} }

func (h handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.done:
		return nil, net.ErrClosed
	}
}

type connKey struct{}

func (s *Simulator) startHTTP2() {
	peeked := func(c net.Conn) *peekedConn { return c.(*tls.Conn).NetConn().(*peekedConn) }
	s.handover = handover{make(chan net.Conn), s.ctx.Done()}
	s.http2 = &http.Server{
		Handler:             http.HandlerFunc(s.serveStream),
		MaxHeaderBytes:      maxHead,
		MaxHeaderValueCount: maxHead,                    // as over HTTP/1, only the size is limited
		ErrorLog:            log.New(io.Discard, "", 0), // a peer's mistakes belong in the journal
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, peeked(c).owner)
		},
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(peeked(c).closed)
			}
		},
	}
	s.running.Go(func() { _ = s.http2.Serve(s.handover) })
}

func (c *conn) serveHTTP2(secure *tls.Conn) {
	select {
	case c.sim.handover.conns <- secure:
		<-secure.NetConn().(*peekedConn).closed
	case <-c.sim.ctx.Done():
	}
	c.streams.Lock() // waits for the handlers, which net/http does not
	c.over = true
	c.streams.Unlock()
}

// stream is one HTTP/2 exchange.
type stream struct {
	*conn
	ctx     context.Context
	writer  http.ResponseWriter
	control *http.ResponseController
	body    io.Reader
	aborted bool
}

func (s *Simulator) serveStream(w http.ResponseWriter, request *http.Request) {
	c := request.Context().Value(connKey{}).(*conn)
	c.streams.RLock()
	defer c.streams.RUnlock()
	if c.over {
		return
	}
	st := &stream{conn: c, ctx: request.Context(), writer: w, control: http.NewResponseController(w), body: request.Body}
	record := &Request{Arrived: time.Now()}
	room := claim{budget: &s.budget} // with no allowance, as a connection has many streams
	c.fill(record, request, st, &room)
	_ = st.control.SetReadDeadline(time.Time{})
	if c.exchange(record, request.URL, st, &room); st.aborted {
		panic(http.ErrAbortHandler) // how net/http resets a stream
	}
}

func (s *stream) Read(p []byte) (int, error) {
	_ = s.control.SetReadDeadline(time.Now().Add(s.sim.config.StallTimeout))
	return s.body.Read(p)
}

func (s *stream) watch() context.Context { return s.ctx }
func (s *stream) hang()                  { <-s.ctx.Done() }
func (s *stream) flush() error           { return s.control.Flush() }

func (s *stream) head(status int, header http.Header, length int64, disconnect bool) {
	maps.Copy(s.writer.Header(), header)
	if length >= 0 && !endsAtHead(status) {
		s.writer.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	}
	if disconnect {
		s.ours.Store(true)
		s.writer.Header().Set("Connection", "close") // net/http turns this into GOAWAY
	}
	s.writer.WriteHeader(status)
}

// write counts all of a piece during which the peer left. net/http does not say how much of it went out,
// and the count must never be less than the peer read.
func (s *stream) write(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	_, err := s.writer.Write(p)
	if err == nil {
		err = s.flush()
	}
	return len(p), err
}

func (s *stream) raw(text string) error {
	if text != garbage { // a frame cannot be dripped
		return nil
	}
	_, err := io.WriteString(s.stream, text)
	return err
}

func (s *stream) abort(fault Fault) {
	if s.aborted = true; fault == Close || fault == Garbage {
		s.drop()
	}
}
