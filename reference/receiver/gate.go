package receiver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/reference/signature"
)

// Middleware returns a wrapper that lets only genuine, fresh requests through, with their bodies intact, and answers
// set-up handshakes. It is for applications with a queue of their own: it neither stores nor deduplicates, and it
// reads only the fields of the Config that come before DB.
func Middleware(config Config) (func(http.Handler) http.Handler, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	gate, err := newGate(config, config.Logger)
	if err != nil {
		return nil, err
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			gate.admit(w, r, func(d delivery) {
				verified := *r
				verified.Body = io.NopCloser(bytes.NewReader(d.Body))
				next.ServeHTTP(w, &verified)
			})
		})
	}, nil
}

// gate decides which requests are genuine.
type gate struct {
	current, overlap *signature.Verifier
	overlapUntil     time.Time
	publicURL        string
	maxBody          int64
	arriving         bodies.Intake
	log              *slog.Logger
}

// delivery is a request that has been verified.
type delivery struct {
	signature.Request
	signedAt time.Time
}

func newGate(c Config, log *slog.Logger) (*gate, error) {
	if c.Scheme.Facts().SignsURL && !strings.Contains(c.PublicURL, "://") {
		return nil, fmt.Errorf("%s signs the URL, so the public URL must be set, in full", c.Scheme)
	}
	current, err := c.Scheme.NewVerifier(c.Secret)
	if err != nil {
		return nil, err
	}
	g := &gate{current: current.WithTolerance(c.Tolerance), maxBody: c.MaxBody, arriving: bodies.NewIntake(), log: log}
	g.publicURL, _, _ = strings.Cut(c.PublicURL, "?")
	if c.PreviousSecret == "" {
		return g, nil
	}
	if c.PreviousUntil.IsZero() {
		return nil, errors.New("the previous secret needs a time at which it stops working")
	}
	overlap, err := c.Scheme.NewVerifier(c.Secret, c.PreviousSecret)
	if err != nil {
		return nil, fmt.Errorf("the previous secret: %w", err)
	}
	g.overlap, g.overlapUntil = overlap.WithTolerance(c.Tolerance), c.PreviousUntil
	return g, nil
}

// admit gives a genuine delivery to serve. Anything else it answers itself.
func (g *gate) admit(w http.ResponseWriter, r *http.Request, serve func(delivery)) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		g.refuse(w, r, http.StatusMethodNotAllowed, "webhooks are sent with POST")
		return
	}
	body, release, err := g.arriving.Read(w, r, g.maxBody)
	defer release()
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		g.refuse(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d bytes", g.maxBody))
	case errors.Is(err, bodies.ErrBusy):
		w.Header().Set("Retry-After", "5")
		g.refuse(w, r, http.StatusServiceUnavailable, err.Error())
	case err != nil:
		// 408 rather than 400, which many senders take as final.
		g.refuse(w, r, http.StatusRequestTimeout, "the body did not arrive whole")
	default:
		g.verify(w, r, body, serve)
	}
}

func (g *gate) verify(w http.ResponseWriter, r *http.Request, body []byte, serve func(delivery)) {
	request := signature.Request{URL: g.publicURL, Header: r.Header, Body: body}
	if r.URL.RawQuery != "" {
		request.URL += "?" + r.URL.RawQuery
	}
	now, verifier := time.Now(), g.current
	if now.Before(g.overlapUntil) {
		verifier = g.overlap
	}
	if answer, ok := verifier.Answer(request, now); ok {
		g.log.Info("handshake answered", "from", r.RemoteAddr)
		answer.Write(w)
		return
	}
	verified, err := verifier.Verify(request, now)
	if err != nil {
		g.refuse(w, r, http.StatusUnauthorized, err.Error())
		return
	}
	serve(delivery{request, verified.Time})
}

func (g *gate) refuse(w http.ResponseWriter, r *http.Request, status int, reason string) {
	g.log.Warn("request refused", "status", status, "reason", reason, "from", r.RemoteAddr)
	http.Error(w, reason, status)
}
