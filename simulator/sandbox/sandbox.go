// Package sandbox runs the simulator and the rogue DNS server behind a control API and a page. It is `conform sim`.
//
// The endpoints and the control side have separate ports, so a sender under test can reach only the first.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/webhook-conform/conform/internal/schemefile"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

// A Sandbox is a running simulator, DNS server and control side.
type Sandbox struct {
	URL       string // of the page and the control API
	Simulator *simulator.Simulator
	DNS       *roguedns.Server
	Trap      *roguedns.Trap // nil unless the Config names one

	config   Config
	scheme   *signature.Scheme
	ca       *simulator.CA
	limits   simulator.Limits
	loopback bool // the control side is reachable only from this host
	admin    *http.Server
	file     *journalFile
	terminal terminal
	stop     context.CancelFunc
	running  sync.WaitGroup

	restoring sync.Mutex // a line can be as large as a body, so one file is read at a time

	mu        sync.Mutex
	endpoints map[string]endpoint
}

type endpoint struct {
	Endpoint
	scheme *signature.Scheme
}

// New starts a sandbox. Everything is listening when it returns.
func New(config Config) (*Sandbox, error) {
	ctx, stop := context.WithCancel(context.Background())
	s := &Sandbox{config: config, stop: stop, endpoints: map[string]endpoint{}, terminal: terminal{out: config.Log}}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) error {
	for _, target := range s.config.Targets {
		if u, err := url.Parse(target); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("a target must be a whole URL, such as http://127.0.0.1:3000/webhook")
		}
	}
	admin, err := net.Listen("tcp", cmp.Or(s.config.Admin, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("starting the control side: %w", err)
	}
	if err := s.prepare(admin.Addr().(*net.TCPAddr)); err != nil {
		admin.Close()
		return err
	}
	s.admin = &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	if s.config.Log != nil {
		s.greet()
		s.follow(ctx)
	}
	s.running.Go(func() { _ = s.admin.Serve(admin) })
	return nil
}

// prepare starts all that lies behind the control side.
func (s *Sandbox) prepare(admin *net.TCPAddr) (err error) {
	if s.loopback = admin.IP.IsLoopback(); !s.loopback && s.config.Token == "" {
		return fmt.Errorf("the control side at %s is beyond loopback, so it needs a token: set CONFORM_TOKEN or --token", s.config.Admin)
	}
	if s.URL = "http://" + admin.String(); admin.IP.IsUnspecified() {
		s.URL = fmt.Sprint("http://127.0.0.1:", admin.Port)
	}
	if err := s.startSimulator(); err != nil {
		return err
	}
	if s.DNS, err = roguedns.New(s.config.DNS); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.config.Endpoints)) {
		e := endpoint{Endpoint: s.config.Endpoints[name]}
		if e.Scheme != "" {
			e.scheme, err = schemefile.Load(e.Scheme)
		}
		if err == nil {
			_, err = s.setEndpoint(name, e)
		}
		if err != nil {
			return fmt.Errorf("endpoint %q: %w", name, err)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(s.config.Names)) {
		if err := s.setName(host, s.config.Names[host]); err != nil {
			return fmt.Errorf("name %q: %w", host, err)
		}
	}
	if s.file != nil {
		return s.file.open(s.config.Journal, s.restore)
	}
	return nil
}

func (s *Sandbox) startSimulator() (err error) {
	c := s.config
	if s.limits, err = c.Limits(); err != nil {
		return err
	}
	config := simulator.Config{
		Listen: cmp.Or(c.Listen, "127.0.0.1:0"), Advertise: c.Advertise, MaxBody: s.limits.Body, MaxRecords: c.MaxRecords, MaxBytes: s.limits.Journal,
		OnEnd: s.ended,
	}
	if c.Scheme != "" {
		if s.scheme, err = schemefile.Load(c.Scheme); err != nil {
			return err
		}
	}
	if c.Scheme == "" && c.Secret != "" {
		return errors.New("a secret needs a scheme, such as --scheme standard; `conform list --schemes` names them")
	}
	if c.CADir != "" {
		if s.ca, err = simulator.LoadCA(c.CADir); err != nil {
			return err
		}
	}
	if c.Journal != "" {
		s.file = newJournalFile(s.terminal.line)
	}
	if c.Trap != "" {
		if config.Listener, s.Trap, err = roguedns.ListenWithTrap(config.Listen, c.Trap); err != nil {
			return fmt.Errorf("%w (the trap shares the endpoints' port, so they need different addresses, such as 127.0.0.2 and a trap on 127.0.0.1)", err)
		}
	}
	config.Scheme, config.Secrets, config.CA = s.scheme, secrets(c.Secret), s.ca
	if s.Simulator, err = simulator.New(config); err != nil && config.Listener != nil {
		config.Listener.Close()
	}
	return err
}

func (s *Sandbox) ended(r *simulator.Request) {
	if s.file != nil {
		s.file.append(r)
	}
	collectAfter(r)
}

// collectAfter frees what a huge record has pushed out of the journal. Such records come faster than the collector reacts,
// and each would get new memory. A collection is quick, as bodies hold no pointers.
func collectAfter(r *simulator.Request) {
	if len(r.Body) > 4<<20 {
		runtime.GC()
	}
}

func secrets(secret signature.Secret) []signature.Secret {
	if secret == "" {
		return nil
	}
	return []signature.Secret{secret}
}

func (s *Sandbox) setEndpoint(name string, e endpoint) (*simulator.Endpoint, error) {
	script, err := e.script()
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, errors.New("an endpoint needs a name")
	}
	if e.Secret == "" && e.scheme == s.scheme { // naming the sandbox's scheme again must not turn verdicts off
		e.scheme = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	made, err := s.Simulator.Handle(simulator.EndpointConfig{
		Name: name, Path: e.Path, Script: script, Scheme: e.scheme, Secrets: secrets(e.Secret),
		IgnoreChallenges: e.IgnoreChallenges, Disconnect: e.Disconnect,
	})
	if err == nil {
		s.endpoints[name] = e
	}
	return made, err
}

func (s *Sandbox) endpoint(name string) endpoint {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.endpoints[name]
}

func (s *Sandbox) setName(host string, name Name) error {
	programme, err := name.programme()
	if err != nil {
		return err
	}
	return s.DNS.Set(host, programme)
}

// Close stops everything at once. It returns an error if the journal file could not be written in full.
func (s *Sandbox) Close() error {
	if s.admin != nil {
		_ = s.admin.Close()
	}
	if s.file != nil {
		s.file.release()
	}
	if s.Simulator != nil {
		_ = s.Simulator.Close()
	}
	if s.DNS != nil {
		_ = s.DNS.Close()
	}
	if s.Trap != nil {
		_ = s.Trap.Close()
	}
	s.stop()
	s.running.Wait()
	if s.file != nil {
		return s.file.close()
	}
	return nil
}
