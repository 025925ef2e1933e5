// Package receiverservice runs the reference receiver as a service: behind `conform reference receiver`, and inside
// tests and the demo.
package receiverservice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/store/connect"
)

// replicaPath serves a sandbox's second receiver, which shares nothing with the first but the database.
const replicaPath = "/sandbox/replica"

// Service is a running receiver.
type Service struct {
	options Options
	base    string
	log     *slog.Logger
	server  *http.Server
	served  chan error
	// cleanups run in reverse when the service closes.
	cleanups []func()
	// idle holds the connections that are between requests.
	idle sync.Map

	// mu is held for reading by each request, so that a restart falls between requests.
	mu       sync.RWMutex
	routes   http.Handler
	stopping []func()
}

// Start returns once the service is listening.
func Start(ctx context.Context, options Options) (*Service, error) {
	options, err := options.resolved()
	if err != nil {
		return nil, err
	}
	s := &Service{options: options, served: make(chan error, 1)}
	if err := s.start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) start(ctx context.Context) error {
	listener, err := net.Listen("tcp", s.options.Listen)
	if err != nil {
		return fmt.Errorf("%w (choose another address with --listen)", err)
	}
	s.cleanups = append(s.cleanups, func() { _ = listener.Close() })
	s.base = "http://" + listener.Addr().String()
	if err := s.openFiles(); err != nil {
		return err
	}
	if err := s.Restart(ctx); err != nil {
		return err
	}
	s.server = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if s.idle.Delete(conn); state == http.StateNew || state == http.StateIdle {
				s.idle.Store(conn, nil)
			}
		},
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	go func() { s.served <- s.server.Serve(listener) }()
	return nil
}

// openFiles sets up the log, and a sandbox's temporary folder.
func (s *Service) openFiles() error {
	o := &s.options
	if o.Sandbox {
		dir, err := os.MkdirTemp("", "conform-receiver-")
		if err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, func() { _ = os.RemoveAll(dir) })
		if o.Database == "" {
			o.Database = filepath.Join(dir, "inbox.db")
		}
		if o.LogFile == "" {
			o.LogFile = filepath.Join(dir, "receiver.log")
		}
	}
	var logs []io.Writer
	if o.LogFile != "" {
		file, err := os.OpenFile(o.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			return fmt.Errorf("opening the log: %w", err)
		}
		s.cleanups = append(s.cleanups, func() { _ = file.Close() })
		logs = append(logs, file)
	}
	if o.Log != nil {
		logs = append(logs, o.Log)
	}
	s.log = slog.New(slog.NewTextHandler(io.MultiWriter(logs...), nil))
	return nil
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	if s.options.Sandbox && r.Method == http.MethodPost && r.URL.Path == "/sandbox/restart" {
		if err := s.Restart(context.WithoutCancel(r.Context())); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
		return
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.routes.ServeHTTP(w, r)
}

// Restart replaces the receiver, its worker and its connections with new ones, on the same address and database.
func (s *Service) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	primary, app, err := s.open(ctx)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if _, _, err := inbox.Of(app.db, s.options.Config.Source).NextDue(r.Context()); err != nil {
			http.Error(w, "the database is out of reach", http.StatusServiceUnavailable)
		}
	})
	// The path is the user's text, so it is compared and never made into a pattern.
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != s.options.Path {
			http.NotFound(w, r)
			return
		}
		primary.ServeHTTP(w, r)
	})
	if s.options.Sandbox {
		replica, _, err := s.open(ctx)
		if err != nil {
			return err
		}
		routes.Handle(replicaPath, replica)
		routes.HandleFunc("GET /sandbox/effects", app.serveEffects)
		routes.HandleFunc("GET /sandbox/state", app.serveState)
	}
	s.routes = routes
	s.dropIdle()
	return nil
}

// dropIdle closes idle connections, as the end of a process does.
func (s *Service) dropIdle() {
	for conn := range s.idle.Range {
		_ = conn.(net.Conn).Close()
	}
}

// open starts a receiver on a pool of its own.
func (s *Service) open(ctx context.Context) (*receiver.Receiver, sandbox, error) {
	o := s.options
	db, err := connect.Open(ctx, o.Database)
	if err != nil {
		return nil, sandbox{}, err
	}
	s.stopping = append(s.stopping, func() { _ = db.Close() })
	config, app := o.Config, sandbox{db}
	config.DB, config.Logger = db, s.log
	handler := receiver.Handler{Versions: o.Versions, Call: o.call}
	if o.Sandbox {
		if err := app.createTables(ctx); err != nil {
			return nil, app, fmt.Errorf("creating the sandbox's tables: %w", err)
		}
		handler.Apply, handler.Save = app.addEffect, app.saveObject
		if config.PublicURL == "" {
			config.PublicURL = s.URL()
		}
	}
	config.Handlers = map[string]receiver.Handler{}
	for _, name := range o.Types {
		config.Handlers[name] = handler
	}
	hooks, err := receiver.New(ctx, config)
	if err == nil && o.works() {
		working, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var worker sync.WaitGroup
		worker.Go(func() { hooks.Run(working) })
		s.stopping = append(s.stopping, worker.Wait, cancel)
	}
	return hooks, app, err
}

func (s *Service) stop() {
	unwind(&s.stopping)
	s.routes = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the receiver has stopped", http.StatusServiceUnavailable)
	})
}

func unwind(steps *[]func()) {
	for _, step := range slices.Backward(*steps) {
		step()
	}
	*steps = nil
}

// Wait returns when ctx ends, or with an error if the service can no longer listen.
func (s *Service) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-s.served:
		if errors.Is(err, http.ErrServerClosed) {
			return nil
		}
		return err
	}
}

// Close lets requests and handlers finish, and removes a sandbox's temporary files.
func (s *Service) Close() {
	if s.server != nil {
		// Whatever is cut off after this has not been acknowledged, so the provider sends it again.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		s.dropIdle()
		_ = s.server.Shutdown(ctx)
		_ = s.server.Close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	unwind(&s.cleanups)
}

// URL is where webhooks go.
func (s *Service) URL() string { return s.base + s.options.Path }

// ReplicaURL is where a sandbox's second receiver takes webhooks. Under a scheme that signs the URL, it expects [Service.URL].
func (s *Service) ReplicaURL() string { return s.base + replicaPath }

// EffectsURL is a sandbox's effect probe, with a {marker} placeholder.
func (s *Service) EffectsURL() string { return s.base + "/sandbox/effects?marker={marker}" }

// StateURL is a sandbox's state probe, with the placeholder that stands for the id of the scheme's objects.
func (s *Service) StateURL() string {
	scheme, placeholder := s.options.Config.Scheme, "{object_id}"
	if template, err := events.NewTemplate(scheme, events.Custom{}); err == nil {
		if event := template.New(); scheme.Field(event.Body(), scheme.Definition().Event.ObjectIDPath) == event.ObjectNumber {
			placeholder = "{object_number}"
		}
	}
	return s.base + "/sandbox/state?object_id=" + placeholder
}

// LogFile is the path of the log. A sandbox always has one.
func (s *Service) LogFile() string { return s.options.LogFile }

// Secrets are those with which to certify a sandbox.
func (s *Service) Secrets() Secrets { return s.options.secrets }
