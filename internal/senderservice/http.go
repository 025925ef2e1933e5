package senderservice

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/internal/strictjson"
	"github.com/webhook-conform/conform/reference/sender"
)

const maxRequest = sender.MaxPayload + 64<<10

var (
	errUnauthorised = errors.New(`send a valid token in the header "Authorization: Bearer TOKEN"`)
	errForbidden    = errors.New("this call needs the operator's token")
)

func (s *Service) handler() http.Handler {
	engine := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.RLock()
		defer s.mu.RUnlock()
		s.engine.handler.ServeHTTP(w, r)
	})
	mux := http.NewServeMux()
	mux.Handle("/", engine)
	showing := bodies.NewBudget()
	for _, pattern := range []string{"GET /deliveries/{id}", "GET /dashboard/delivery", "GET /dashboard/payload"} {
		mux.Handle(pattern, s.inTurn(showing, engine))
	}
	if s.options.Sandbox {
		s.sandboxRoutes(mux, engine)
	}
	return mux
}

// inTurn serves calls whose answers hold a payload, a few at a time.
func (s *Service) inTurn(budget bodies.Budget, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), bodies.Patience)
		defer cancel()
		release, err := budget.Reserve(ctx, sender.MaxPayload)
		if err != nil {
			s.refuse(w, err)
			return
		}
		defer release()
		// A caller that stops reading must not keep its turn. The server's own writer always takes a deadline.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
		next.ServeHTTP(w, r)
	}
}

func bearer(r *http.Request) string {
	kind, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(kind, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func (s *Service) isOperator(r *http.Request) bool {
	given, want := sha256.Sum256([]byte(bearer(r))), sha256.Sum256([]byte(s.Token))
	return subtle.ConstantTimeCompare(given[:], want[:]) == 1
}

// access is who may make a call.
type access bool

const (
	operatorOnly access = false
	tenantsToo   access = true
)

// call is a request, with what its token may see.
type call struct {
	*http.Request
	scope sender.Scope
}

func (c call) id() string { return c.PathValue("id") }

// checkTenant stops ?tenant= from being taken for the body's field, which would send data to another tenant.
func (c call) checkTenant(inBody string) error {
	if !c.scope.Covers(inBody) {
		return fmt.Errorf(`%w tenant: this call takes it as "tenant" in the JSON`, sender.ErrInvalid)
	}
	return nil
}

type router struct {
	*http.ServeMux
	service *Service
	engine  *engine
}

func (rt router) authorise(r *http.Request, who access) (sender.Scope, error) {
	if rt.service.isOperator(r) {
		if query := r.URL.Query(); query.Has("tenant") {
			return sender.Tenant(query.Get("tenant")), nil
		}
		return sender.AllTenants(), nil
	}
	scope, err := rt.engine.Authenticate(r.Context(), bearer(r))
	switch {
	case errors.Is(err, sender.ErrNotFound):
		err = errUnauthorised
	case err == nil && who == operatorOnly:
		err = errForbidden
	}
	return scope, err
}

// none is the input or output of a call that has none.
type none struct{}

// route serves a call that takes and gives JSON.
func route[In, Out any](rt router, pattern string, who access, status int, serve func(call, In) (Out, error)) {
	rt.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		scope, err := rt.authorise(r, who)
		if err == nil {
			err = checkQuery(r)
		}
		if err == nil {
			body, release, unread := rt.service.arriving.Read(w, r, maxRequest)
			defer release()
			if unread != nil {
				err = fmt.Errorf("%w request: %w", sender.ErrInvalid, unread)
			} else {
				err = decode(body, &in)
			}
		}
		if err == nil {
			out, err = serve(call{r, scope}, in)
		}
		if err != nil {
			rt.service.refuse(w, err)
			return
		}
		respond(w, status, out)
	})
}

// checkQuery refuses what would otherwise be ignored. A mistyped ?tenant= must not widen a call to every tenant.
func checkQuery(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return fmt.Errorf("%w query: percent-encode its values", sender.ErrInvalid)
	}
	known := []string{"tenant"}
	if r.Pattern == deliveriesPattern {
		known = append(known, "endpoint", "event_id", "state", "before", "limit")
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%w query: this call takes %s, but no %.64q", sender.ErrInvalid, strings.Join(known, ", "), name)
		}
	}
	return nil
}

func decode[In any](body []byte, in *In) error {
	if err := strictjson.Decode(body, in); err != nil {
		return fmt.Errorf("%w JSON: %w", sender.ErrInvalid, err)
	}
	return nil
}

func respond[Out any](w http.ResponseWriter, status int, out Out) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // people read this in a terminal, and nosniff keeps it out of pages
	_ = encoder.Encode(out)      // it fails only if the caller has gone
}

func (s *Service) refuse(w http.ResponseWriter, err error) {
	status, text := http.StatusServiceUnavailable, err.Error()
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		status, text = http.StatusRequestEntityTooLarge, "the request is too large: the limit on a payload is 1 MiB"
	case errors.Is(err, bodies.ErrBusy):
		text = bodies.ErrBusy.Error()
	case errors.Is(err, errUnauthorised):
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", "Bearer")
	case errors.Is(err, errForbidden):
		status = http.StatusForbidden
	case errors.Is(err, sender.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, sender.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, sender.ErrConflict):
		status = http.StatusConflict
	case errors.Is(err, sender.ErrUnverified):
		status = http.StatusUnprocessableEntity
	default:
		s.logger.Error("an API call failed", "error", err)
		text = "the database failed, and the sender's log says how; try again"
	}
	respond(w, status, struct {
		Error string `json:"error"`
	}{text})
}

// duration reads text such as "24h".
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if *d = duration(parsed); err != nil {
		return errors.New(`a duration is written as "90s" or "24h"`)
	}
	return nil
}
