package sandbox

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/webhook-conform/conform/simulator/roguedns"
)

type nameView struct {
	Host string `json:"name"`
	Name
}

func (s *Sandbox) listNames(w http.ResponseWriter, _ *http.Request) error {
	names, views := s.DNS.Names(), []nameView{}
	for _, host := range slices.Sorted(maps.Keys(names)) {
		views = append(views, nameView{host, spell(names[host])})
	}
	return reply(w, struct {
		Names []nameView `json:"names"`
	}{views})
}

func (s *Sandbox) putName(w http.ResponseWriter, r *http.Request) error {
	var name Name
	if err := decode(w, r, &name); err != nil {
		return err
	}
	if err := s.setName(r.PathValue("name"), name); err != nil {
		return err
	}
	return reply(w, nameView{strings.ToLower(strings.TrimSuffix(r.PathValue("name"), ".")), name})
}

func (s *Sandbox) deleteName(w http.ResponseWriter, r *http.Request) error {
	return changeName(w, s.DNS.Remove(r.PathValue("name")))
}

func (s *Sandbox) flipName(w http.ResponseWriter, r *http.Request) error {
	return changeName(w, s.DNS.Flip(r.PathValue("name")))
}

func changeName(w http.ResponseWriter, err error) error {
	if err != nil {
		return refusal{http.StatusNotFound, err}
	}
	return done(w)
}

// A waiter is the Wait method of the DNS server or the trap.
type waiter[T any] func(ctx context.Context, n int, match func(T) bool) ([]T, error)

// latest waits as the query asks, and returns the last items and how many there were in all.
func latest[T any](ctx context.Context, q *query, wait waiter[T], match func(T) bool) ([]T, int) {
	ctx, cancel := context.WithTimeout(ctx, q.wait)
	defer cancel()
	found, _ := wait(ctx, q.count, match) // running out of time is no error: the caller sees what there was
	return found[max(0, len(found)-q.limit):], len(found)
}

func (s *Sandbox) listQueries(w http.ResponseWriter, r *http.Request) error {
	type queryView struct {
		roguedns.Query
		Answer string `json:"answer"`
	}
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	name := q.Get("name")
	named := roguedns.For(name)
	found, total := latest(r.Context(), q, s.DNS.Wait, func(query roguedns.Query) bool { return query.Seq > q.cursor && (name == "" || named(query)) })
	views := []queryView{}
	for _, query := range found {
		views, q.cursor = append(views, queryView{query, query.Answer()}), query.Seq
	}
	return replyPage(w, "queries", views, total, q.cursor)
}

func (s *Sandbox) listHits(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	if s.Trap == nil { // an empty list would read as "nothing was caught"
		return refuse(http.StatusNotFound, "there is no trap; start the sandbox with --listen 127.0.0.2:8780 --trap 127.0.0.1")
	}
	found, total := latest(r.Context(), q, s.Trap.Wait, func(hit roguedns.Hit) bool { return hit.Seq > q.cursor })
	if len(found) > 0 {
		q.cursor = found[len(found)-1].Seq
	}
	return replyPage(w, "hits", found, total, q.cursor)
}

func (s *Sandbox) clearQueries(w http.ResponseWriter, _ *http.Request) error {
	if s.DNS.ClearQueries(); s.Trap != nil {
		s.Trap.ClearHits()
	}
	return done(w)
}
