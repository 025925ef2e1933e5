// Package senderservice runs the reference sender behind an HTTP API, for `conform reference sender`,
// the demo and tests.
package senderservice

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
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

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/shell"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/store"
	"github.com/webhook-conform/conform/reference/store/connect"
)

// Service is a running sender and its API.
type Service struct {
	// URL is the API's, with no path. Token is the operator's. LogFile is empty if the log is no file.
	URL, Token, LogFile string

	options  Options
	logger   *slog.Logger
	server   *http.Server
	served   chan error
	grace    time.Duration // for the calls in progress at Close
	cleanups []func() error
	arriving bodies.Intake

	// mu is held for reading while a request uses the engine.
	mu        sync.RWMutex
	engine    *engine
	trustedCA []byte
}

// engine is all that a restart replaces.
type engine struct {
	*sender.Sender
	db      *store.DB
	handler http.Handler
	stop    func() error
}

// Start returns once the API is listening. Only Close stops the service: ctx bounds the start.
func Start(ctx context.Context, options Options) (*Service, error) {
	s := &Service{options: options, served: make(chan error, 1), arriving: bodies.NewIntake()}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Service) start(ctx context.Context) (err error) {
	o := &s.options
	o.Listen = cmp.Or(o.Listen, DefaultListen)
	if o.Sandbox {
		o.fillSandbox()
	}
	for _, step := range []func() error{o.completeGuard, o.loadToken, o.checkListen} {
		if err := step(); err != nil {
			return err
		}
	}
	listener, err := s.listen(ctx)
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() error { _ = listener.Close(); return nil })
	if err := s.openFiles(); err != nil {
		return err
	}
	s.Token, s.LogFile, o.Sender.Logger = o.Token, o.LogFile, s.logger
	if o.DigestCommand != "" {
		o.Sender.OnDigest = s.runDigestCommand
	}
	s.trustTestCA()
	if s.engine, err = s.startEngine(ctx); err != nil {
		return err
	}
	s.grace = s.engine.Policy().Timeout + time.Second // the longest call is a challenge
	s.server = &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(s.logger.Handler(), slog.LevelWarn)}
	go func() { s.served <- s.server.Serve(listener) }()
	s.logger.Info("sender started", "api", s.URL, "store", s.engine.db.Dialect)
	return nil
}

func (s *Service) listen(ctx context.Context) (net.Listener, error) {
	var secure *tls.Config
	if s.options.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(s.options.TLSCert, s.options.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("reading --tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.options.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w (choose another address with --listen)", err)
	}
	if s.URL = "http://" + listener.Addr().String(); secure != nil {
		s.URL, listener = "https://"+listener.Addr().String(), tls.NewListener(listener, secure)
	}
	return listener, nil
}

func (s *Service) openFiles() error {
	o := &s.options
	if o.Sandbox && (o.Database == "" || o.LogFile == "") {
		dir, err := os.MkdirTemp("", "conform-sender-")
		if err != nil {
			return fmt.Errorf("%w (name both --db and --log to do without a temporary folder)", err)
		}
		s.cleanups = append(s.cleanups, func() error { return os.RemoveAll(dir) })
		o.Database, o.LogFile = cmp.Or(o.Database, filepath.Join(dir, "sender.db")), cmp.Or(o.LogFile, filepath.Join(dir, "sender.log"))
	}
	o.Database = cmp.Or(o.Database, DefaultDatabase)
	out, level := cmp.Or(o.Log, io.Discard), slog.LevelInfo
	if o.LogFile != "" {
		file, err := os.OpenFile(o.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		out, s.cleanups = file, append(s.cleanups, file.Close)
	}
	if o.Verbose {
		level = slog.LevelDebug
	}
	s.logger = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
	return nil
}

func (s *Service) startEngine(ctx context.Context) (*engine, error) {
	db, err := connect.Open(ctx, s.options.Database)
	if err != nil {
		return nil, err
	}
	e := &engine{db: db}
	if e.Sender, err = sender.New(ctx, db, s.options.Sender); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	e.handler = s.routes(e)
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	go func() { done <- e.Run(running) }()
	e.stop = sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-done, db.Close())
	})
	return e, nil
}

// Restart stops the sender, drops all that it holds in memory, and starts it again from its database.
// The API keeps its address, and its calls wait meanwhile.
func (s *Service) Restart(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.restart(ctx)
}

func (s *Service) restart(ctx context.Context) error {
	if err := s.engine.stop(); err != nil {
		return err
	}
	next, err := s.startEngine(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	s.engine = next
	s.logger.Info("sender restarted")
	return nil
}

// Wait returns when ctx ends, or with an error if the API stops serving.
func (s *Service) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-s.served:
		return err
	}
}

// Close finishes the API's calls and the open deliveries, and then stops.
func (s *Service) Close() (err error) {
	if s.server != nil {
		// Shutdown would wait 5 s for a connection that a client opened and never used.
		// The lock below is what waits for the calls in progress.
		ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		defer cancel()
		_ = s.server.Shutdown(ctx)
		defer s.server.Close()
		// A caller that stops writing or reading would hold that lock for ever.
		defer time.AfterFunc(s.grace, func() { _ = s.server.Close() }).Stop()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.engine != nil {
		err = s.engine.stop()
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	s.cleanups = nil
	return err
}

func (s *Service) runDigestCommand(ctx context.Context, digest sender.Digest) error {
	input, err := json.Marshal(digest)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := shell.Command(ctx, s.options.DigestCommand, []string{"CONFORM_TENANT=" + digest.Tenant, "CONFORM_DIGEST_ID=" + digest.ID})
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(input), time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the digest command: %w", err)
	}
	return nil
}
