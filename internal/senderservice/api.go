package senderservice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/sender/dashboard"
	"github.com/webhook-conform/conform/reference/signature"
)

const deliveriesPattern = "GET /deliveries"

func (s *Service) routes(e *engine) http.Handler {
	rt := router{http.NewServeMux(), s, e}
	route(rt, "POST /endpoints", operatorOnly, http.StatusCreated, func(c call, r sender.Registration) (sender.Registered, error) {
		if err := c.checkTenant(r.Tenant); err != nil {
			return sender.Registered{}, err
		}
		return e.Register(c.Context(), r)
	})
	route(rt, "GET /endpoints", tenantsToo, http.StatusOK, e.listEndpoints)
	route(rt, "GET /endpoints/{id}", tenantsToo, http.StatusOK, func(c call, _ none) (sender.Endpoint, error) {
		return e.Endpoint(c.Context(), c.scope, c.id())
	})
	for pattern, change := range map[string]func(context.Context, sender.Scope, string) error{
		"DELETE /endpoints/{id}": e.Remove, "POST /endpoints/{id}/verify": e.Verify, "POST /endpoints/{id}/disable": e.Disable,
	} {
		route(rt, pattern, operatorOnly, http.StatusOK, func(c call, _ none) (none, error) { return none{}, change(c.Context(), c.scope, c.id()) })
	}
	route(rt, "POST /endpoints/{id}/rotate", operatorOnly, http.StatusOK, e.rotate)
	route(rt, "POST /endpoints/{id}/test", tenantsToo, http.StatusAccepted, func(c call, _ none) (sender.Receipt, error) {
		return e.SendTest(c.Context(), c.scope, c.id())
	})
	route(rt, "POST /check-url", operatorOnly, http.StatusOK, e.checkURL)

	route(rt, "POST /events", operatorOnly, http.StatusAccepted, func(c call, event sender.Event) (sender.Receipt, error) {
		if err := c.checkTenant(event.Tenant); err != nil {
			return sender.Receipt{}, err
		}
		return e.Emit(c.Context(), event)
	})
	route(rt, "GET /events/{id}", tenantsToo, http.StatusOK, e.eventStatus)
	route(rt, deliveriesPattern, tenantsToo, http.StatusOK, e.listDeliveries)
	route(rt, "GET /deliveries/{id}", tenantsToo, http.StatusOK, func(c call, _ none) (sender.DeliveryDetail, error) {
		id, _ := strconv.ParseInt(c.id(), 10, 64) // no delivery is 0
		return e.Delivery(c.Context(), c.scope, id)
	})
	route(rt, "POST /redrive", tenantsToo, http.StatusOK, e.redrive)

	route(rt, "POST /tokens", operatorOnly, http.StatusCreated, e.issueToken)
	route(rt, "DELETE /tokens", operatorOnly, http.StatusOK, func(c call, _ none) (none, error) {
		if c.scope.All {
			return none{}, fmt.Errorf("%w call: add ?tenant=NAME", sender.ErrInvalid)
		}
		return none{}, e.RevokeTokens(c.Context(), c.scope.Tenant)
	})
	if s.options.Sandbox {
		route(rt, "POST /sandbox/rollback", operatorOnly, http.StatusOK, e.emitAndRollBack)
	}
	rt.operations()
	return rt
}

// operations adds what is not JSON.
func (rt router) operations() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(rt.engine.Metrics(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	rt.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if _, err := rt.authorise(r, operatorOnly); err != nil {
			rt.service.refuse(w, err)
			return
		}
		metrics.ServeHTTP(w, r)
	})
	// The dashboard has its own sign-in.
	pages := dashboard.New(rt.engine.Sender, dashboard.Options{OperatorToken: rt.service.Token, Logger: rt.service.logger})
	rt.Handle("/dashboard/", http.StripPrefix("/dashboard", pages))
	rt.Handle("GET /{$}", http.RedirectHandler("/dashboard/", http.StatusFound))
	rt.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := rt.engine.db.PingContext(r.Context()); err != nil {
			rt.service.refuse(w, err)
			return
		}
		fmt.Fprintln(w, "ok")
	})
}

type endpointList struct {
	Endpoints []sender.EndpointHealth `json:"endpoints"`
}

func (e *engine) listEndpoints(c call, _ none) (endpointList, error) {
	list, err := e.Health(c.Context(), c.scope)
	return endpointList{list}, err
}

type rotation struct {
	Secret  signature.Secret `json:"secret"`
	Overlap *duration        `json:"overlap"`
}

func (e *engine) rotate(c call, r rotation) (sender.Registered, error) {
	overlap := cmp.Or(r.Overlap, new(duration(24*time.Hour)))
	return e.Rotate(c.Context(), c.scope, c.id(), r.Secret, time.Duration(*overlap))
}

type urlToCheck struct {
	URL string `json:"url"`
}

func (e *engine) checkURL(c call, in urlToCheck) (none, error) {
	return none{}, e.CheckURL(c.Context(), in.URL)
}

type eventStatus struct {
	ID string `json:"id"`
	// State is the first of pending, dead, delivered and cancelled that any of its deliveries has.
	State      sender.State      `json:"state"`
	Deliveries []sender.Delivery `json:"deliveries"`
}

func (e *engine) eventStatus(c call, _ none) (eventStatus, error) {
	status := eventStatus{ID: c.id()}
	for filter := (sender.DeliveryFilter{EventID: c.id(), Limit: sender.MaxPage}); ; {
		page, err := e.Deliveries(c.Context(), c.scope, filter)
		if err != nil {
			return status, err
		}
		if status.Deliveries = append(status.Deliveries, page...); len(page) < filter.Limit {
			break
		}
		filter.Before = page[len(page)-1].ID
	}
	for _, status.State = range []sender.State{sender.Pending, sender.Dead, sender.Delivered, sender.Cancelled} {
		if slices.ContainsFunc(status.Deliveries, func(d sender.Delivery) bool { return d.State == status.State }) {
			return status, nil
		}
	}
	return status, fmt.Errorf("%w: no delivery has that event id", sender.ErrNotFound)
}

type deliveryPage struct {
	Deliveries []sender.Delivery `json:"deliveries"`
	// Next is the value of "before" for the next page, if there may be one.
	Next int64 `json:"next,omitempty"`
}

func (e *engine) listDeliveries(c call, _ none) (page deliveryPage, err error) {
	query := c.URL.Query()
	before, badBefore := strconv.ParseInt(cmp.Or(query.Get("before"), "0"), 10, 64)
	limit, badLimit := strconv.Atoi(cmp.Or(query.Get("limit"), "50"))
	if errors.Join(badBefore, badLimit) != nil || limit < 1 {
		return page, fmt.Errorf("%w query: before and limit are whole numbers above 0", sender.ErrInvalid)
	}
	page.Deliveries, err = e.Deliveries(c.Context(), c.scope, sender.DeliveryFilter{EndpointID: query.Get("endpoint"),
		EventID: query.Get("event_id"), State: sender.State(query.Get("state")), Before: before, Limit: limit})
	if len(page.Deliveries) == limit {
		page.Next = page.Deliveries[limit-1].ID
	}
	return page, err
}

type redriveOrder struct {
	sender.RedriveFilter
	All bool `json:"all"`
}

type redriven struct {
	Count int `json:"redriven"`
}

func (e *engine) redrive(c call, order redriveOrder) (redriven, error) {
	// A script whose variable was empty must not resend everything.
	if order.All != (order.RedriveFilter == sender.RedriveFilter{}) {
		return redriven{}, fmt.Errorf(`%w redrive: give delivery, event_id, endpoint or since, or else "all": true`, sender.ErrInvalid)
	}
	count, err := e.Redrive(c.Context(), c.scope, order.RedriveFilter)
	return redriven{count}, err
}

type tokenOrder struct {
	Tenant   *string   `json:"tenant"`
	Lifetime *duration `json:"lifetime"`
}

type issuedToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (e *engine) issueToken(c call, order tokenOrder) (issuedToken, error) {
	if order.Tenant == nil {
		return issuedToken{}, fmt.Errorf("%w token: name its tenant", sender.ErrInvalid)
	}
	if err := c.checkTenant(*order.Tenant); err != nil {
		return issuedToken{}, err
	}
	lifetime := time.Duration(*cmp.Or(order.Lifetime, new(duration(30*24*time.Hour))))
	expires := time.Now().Add(lifetime).UTC().Truncate(time.Second)
	token, err := e.IssueToken(c.Context(), *order.Tenant, lifetime)
	return issuedToken{token, expires}, err
}
