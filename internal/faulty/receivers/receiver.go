// Package receivers holds the receivers that prove the harness: one that is well behaved, the defects that can be
// given to it one at a time, and the ways in which it may differ and still be right.
package receivers

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

// Build describes a receiver. The zero value is the well-behaved one.
type Build struct {
	Name string
	// Scheme defaults to timestamped.
	Scheme *signature.Scheme
	// Downstream makes each effect a call to the harness's listening probe.
	Downstream bool
	// Synchronous marks a correct receiver that makes outside calls before it answers, which earns a warning.
	Synchronous bool

	change func(*Receiver)
}

// Receiver is a running receiver. Each step of its work is a field, which a Build may replace.
type Receiver struct {
	// Config certifies it, with every hook.
	Config harness.ReceiverConfig

	scheme  *signature.Scheme
	secrets []signature.Secret
	success int

	// screen sees each request first and inspect each verified one. They return a status to end it with, or 0.
	screen, inspect func(*request) int
	read            func(*request) ([]byte, error)
	challenge       func(*request) bool
	// match checks the signature and returns the signed timestamp, which fresh then checks.
	match  func(*request) (string, error)
	fresh  func(q *request, timestamp string) bool
	refuse func(*request, error) int
	split  func(body []byte) [][]byte
	wanted func(event) bool
	key    func(event) []string
	// take deduplicates an event, sees to its work and returns the status.
	take  func(event) int
	work  func(context.Context, event) error
	newer func(version, stored string) bool

	// worker, if set, is held for the whole of each request, as a server's only one is.
	worker *sync.Mutex

	server   *httptest.Server
	client   http.Client
	ctx      context.Context
	stop     context.CancelFunc
	jobs     sync.WaitGroup
	restarts atomic.Int32

	mu      sync.Mutex
	claims  map[string]*claim
	effects map[string]int
	objects map[string]object
	log     strings.Builder
}

// request is a delivery on its way through the receiver.
type request struct {
	*http.Request
	w    http.ResponseWriter
	body []byte
	// head is the start of the request as it was on the wire.
	head string
}

// Start runs the receiver on loopback.
func (b Build) Start() (*Receiver, error) {
	r := &Receiver{
		scheme: b.Scheme, success: http.StatusOK, client: http.Client{Transport: new(http.Transport)},
		claims: map[string]*claim{}, effects: map[string]int{}, objects: map[string]object{},
	}
	if r.scheme == nil {
		r.scheme = signature.Timestamped
	}
	if statuses := r.scheme.Facts().SuccessStatus.Value; len(statuses) > 0 {
		r.success = statuses[0]
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.configure()
	if b.Downstream {
		downstream, err := harness.ListenDownstream("127.0.0.1:0", "")
		if err != nil {
			return nil, err
		}
		r.Config.Effects, r.Config.Downstream = nil, downstream
	}
	r.behave()
	r.server = httptest.NewUnstartedServer(r)
	r.server.Listener = tappedListener{r.server.Listener}
	r.server.Config.SetKeepAlivesEnabled(false) // so that a connection's first bytes are its request's
	r.server.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, tapKey{}, conn)
	}
	base := "http://" + r.server.Listener.Addr().String()
	r.Config.Target, r.Config.PublicURL, r.Config.Replicas = base+"/webhook", base+"/webhook", []string{base + "/replica"}
	if b.change != nil {
		b.change(r)
	}
	r.server.Start()
	return r, nil
}

func (r *Receiver) configure() {
	c := &r.Config
	c.Scheme = r.scheme
	for _, secret := range []*signature.Secret{&c.Secret, &c.PreviousSecret, &c.RetiredSecret} {
		*secret, _ = r.scheme.GenerateSecret()
	}
	r.secrets = []signature.Secret{c.Secret, c.PreviousSecret}
	c.Effects = r.booked
	c.State = func(_ context.Context, values harness.Values) (state []byte, _ error) {
		r.locked(func() {
			for _, id := range []string{values["object_id"], values["object_number"]} {
				state = append(state, r.objects[id].state...)
			}
		})
		return state, nil
	}
	c.Logs = func(context.Context, harness.Values) (log []byte, _ error) {
		r.locked(func() { log = []byte(r.log.String()) })
		return log, nil
	}
	// Claims stand for rows in a database, so a restart keeps them.
	c.Restart = func(context.Context, harness.Values) ([]byte, error) {
		r.restart()
		return nil, nil
	}
}

func (r *Receiver) booked(_ context.Context, marker string) (n int, _ error) {
	r.locked(func() { n = r.effects[marker] })
	return n, nil
}

// countBoth has bookings counted beside the outside calls.
func (r *Receiver) countBoth() { r.Config.Effects = r.booked }

func (r *Receiver) restart() {
	r.pause(50 * time.Millisecond)
	r.restarts.Add(1)
	r.acceptWaiting()
	r.server.CloseClientConnections()
}

// acceptWaiting returns once the server knows of each connection made so far. The end of a real process also closes those that
// wait to be accepted. They are accepted in order, so it is enough to see one more served.
func (r *Receiver) acceptWaiting() {
	conn, err := new(net.Dialer).DialContext(r.ctx, "tcp", r.server.Listener.Addr().String())
	if err != nil {
		return // the receiver has been closed
	}
	defer conn.Close()
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// Close stops the receiver and its work.
func (r *Receiver) Close() {
	r.stop()
	r.server.Close()
	r.jobs.Wait()
	r.client.CloseIdleConnections()
	if r.Config.Downstream != nil {
		_ = r.Config.Downstream.Close()
	}
}

// ServeHTTP takes a request through the steps.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	if r.worker != nil {
		r.worker.Lock()
		defer r.worker.Unlock()
	}
	q := &request{Request: incoming, w: w, head: incoming.Context().Value(tapKey{}).(*tap).head()}
	if status := r.serve(q); status != 0 {
		w.WriteHeader(status)
	}
}

// serve returns the status, or 0 if the answer has been written.
func (r *Receiver) serve(q *request) (status int) {
	defer func() { r.logf("answered %d", status) }()
	if status := r.screen(q); status != 0 {
		return status
	}
	var err error
	if q.body, err = r.read(q); err != nil {
		return http.StatusRequestEntityTooLarge
	}
	if r.challenge(q) {
		return 0
	}
	timestamp, err := r.match(q)
	if err == nil && !r.fresh(q, timestamp) {
		err = signature.ErrTooOld
	}
	if err != nil {
		return r.refuse(q, err)
	}
	if status := r.inspect(q); status != 0 {
		return status
	}
	return r.handle(q)
}

func (r *Receiver) handle(q *request) int {
	for _, item := range r.split(q.body) {
		if e := (event{q, item, r.scheme}); r.wanted(e) {
			if status := r.take(e); status != r.success {
				return status
			}
		}
	}
	return r.success
}

func (r *Receiver) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *Receiver) logf(format string, args ...any) {
	r.locked(func() { fmt.Fprintf(&r.log, format+"\n", args...) })
}

// pause stands for time spent working. It reports false if the receiver was closed first.
func (r *Receiver) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-r.ctx.Done():
		return false
	}
}

type tapKey struct{}

type tappedListener struct{ net.Listener }

func (l tappedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &tap{TCPConn: conn.(*net.TCPConn)}, nil
}

// tap keeps a connection's first bytes, because net/http hides the case of header names.
type tap struct {
	*net.TCPConn
	mu    sync.Mutex
	first []byte
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.TCPConn.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.first = append(t.first, p[:min(n, 2048-len(t.first))]...)
	return n, err
}

func (t *tap) head() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.first)
}
