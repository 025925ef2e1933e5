package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/simulator"
)

// senderEvidence is how many of a scenario's events are shown.
const senderEvidence = 16

// Aspect is one line of the policy that a report states.
type Aspect string

// The aspects.
const (
	AspectTimeout      Aspect = "timeout"
	AspectGaps         Aspect = "gaps"
	AspectAttempts     Aspect = "attempts"
	AspectJitter       Aspect = "jitter"
	AspectRetried      Aspect = "retried"
	AspectNotRetried   Aspect = "not retried"
	AspectClientErrors Aspect = "client errors"
	AspectRetryAfter   Aspect = "Retry-After"
	AspectRedirects    Aspect = "redirects"
	AspectBytesRead    Aspect = "bytes read"
	AspectOrdering     Aspect = "ordering"
)

// Observe adds to the policy that the report sets beside the declared one.
func (s *Sender) Observe(aspect Aspect, observed string) {
	s.r.mu.Lock()
	defer s.r.mu.Unlock()
	if s.r.observed[s.result.ID] == nil {
		s.r.observed[s.result.ID] = map[Aspect]string{}
	}
	s.r.observed[s.result.ID][aspect] = observed
}

func (r *senderRun) describe(report *Report) {
	report.Scheme = "none"
	if r.Scheme != nil {
		report.Scheme = r.Scheme.Name()
	}
	report.OutOfScope = []string{
		"How secrets and payloads are stored, and who may read them.",
		"Addresses other than the trap, beyond what the check_url hook says of them.",
		"HTTP/2: every endpoint speaks HTTP/1.1.",
	}
	if r.calibration.Latency == 0 {
		return
	}
	mode := "The emit hook was given a URL for each event."
	if r.calibration.FixedURL {
		mode = "The sender has one fixed URL, " + r.net.sim.URL + "/hook."
	} else if r.calibration.Registers {
		mode = "The run registered " + plain.Count(len(r.endpoints), "endpoint") + "."
		if r.Hooks.Remove == nil {
			mode += " With no remove hook they remain: their groups start with cfg."
		}
	}
	report.Notes = append(report.Notes, fmt.Sprintf("%s It emitted %s; one alone arrives after %s.",
		mode, plain.Count(len(r.events), "event"), plain.Approx(r.calibration.Latency)))
	if len(r.observed) == 0 {
		return
	}
	for _, line := range r.Policy.lines() {
		var seen []string
		for _, id := range slices.Sorted(maps.Keys(r.observed)) {
			if text := r.observed[id][Aspect(line.Name)]; text != "" && !slices.Contains(seen, text) {
				seen = append(seen, text)
			}
		}
		if line.Observed = strings.Join(seen, ", "); line.Declared+line.Observed != "" {
			report.Policy = append(report.Policy, line)
		}
	}
}

// lines returns every aspect, with what is declared of it.
func (p Policy) lines() []PolicyLine {
	declared := map[Aspect]string{AspectClientErrors: p.ClientErrors, AspectRedirects: p.Redirects, AspectOrdering: p.Ordering}
	if p.Timeout > 0 {
		declared[AspectTimeout] = p.Timeout.String()
	}
	if p.Schedule != nil {
		declared[AspectGaps], declared[AspectAttempts] = cmp.Or(plain.Durations(p.Schedule), "none"), fmt.Sprint(len(p.Schedule)+1)
	}
	if p.Jitter != nil {
		declared[AspectJitter] = fmt.Sprintf("±%.0f%%", 100**p.Jitter)
	}
	if p.RetryAfterMax > 0 {
		declared[AspectRetryAfter] = "up to " + p.RetryAfterMax.String()
	}
	var lines []PolicyLine
	for _, aspect := range []Aspect{
		AspectTimeout, AspectGaps, AspectAttempts, AspectJitter, AspectRetried, AspectNotRetried, AspectClientErrors,
		AspectRetryAfter, AspectRedirects, AspectBytesRead, AspectOrdering,
	} {
		lines = append(lines, PolicyLine{Name: string(aspect), Declared: declared[aspect]})
	}
	return lines
}

func (s *Sender) ms(at time.Time) int64 { return at.Sub(s.began).Milliseconds() }

// keepEvidence records what came to the scenario's endpoints and trap. It runs after the assertion that ended the trial.
func (s *Sender) keepEvidence(endpoints []*Endpoint) {
	var kept []Evidence
	for _, e := range endpoints {
		var events []*Emitted
		s.r.look(func() { events = slices.Clone(cmp.Or(e.sibling, e).events) })
		for _, event := range events[:min(len(events), 4)] {
			if attempts := e.AttemptsOf(event); len(attempts) > 0 {
				kept = append(kept, s.attemptEvidence(strings.TrimPrefix(e.Label+": event "+event.Marker, ": "), attempts, len(kept) == 0))
			}
		}
	}
	kept = kept[:min(len(kept), senderEvidence)]
	if strings.Contains(s.result.ID, ".destination.") || strings.HasSuffix(s.result.ID, "to-trap") {
		kept = append(kept, s.networkEvidence(endpoints)...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Evidence = append(s.result.Evidence, kept...)
}

func (s *Sender) attemptEvidence(label string, attempts []simulator.Request, withRequest bool) Evidence {
	evidence := Evidence{Label: label}
	if withRequest {
		evidence.Request = senderExcerpt(attempts[0])
	}
	for i, attempt := range attempts[:min(len(attempts), maxEvidence)] {
		shown := Attempt{StartMS: s.ms(attempt.Arrived), EndMS: s.ms(cmp.Or(attempt.Ended, time.Now())), Step: attempt.Step}
		if p := s.r.Policy; i > 0 && i <= len(p.Schedule) && attempts[i-1].HasEnded() && attempts[i-1].AnswerHeader.Get("Retry-After") == "" {
			least, most := p.Gap(i - 1)
			shown.DueFromMS, shown.DueToMS = s.ms(attempts[i-1].Ended.Add(least)), s.ms(attempts[i-1].Ended.Add(most))
		}
		evidence.Attempts = append(evidence.Attempts, shown)
	}
	return evidence
}

// senderExcerpt shows a request without the credentials that the sender was configured with, which the run does not know.
func senderExcerpt(request simulator.Request) string {
	lines := strings.Split(strings.TrimSpace(string(request.Head)), "\r\n")
	for i, line := range lines[1:] {
		name, _, _ := strings.Cut(line, ":")
		if slices.ContainsFunc([]string{"auth", "cookie", "token", "secret", "password", "api-key", "apikey"}, func(word string) bool {
			return strings.Contains(strings.ToLower(name), word)
		}) {
			lines[i+1] = name + ": " + redact.Mark
		}
	}
	if before, query, found := strings.Cut(lines[0], "?"); found {
		lines[0] = before + "?" + redact.Mark + query[max(0, strings.LastIndexByte(query, ' ')):]
	}
	return strings.Join(lines, "\n") + "\n\n" + string(request.Body)
}

// networkEvidence sets each name's answers beside the connections that followed.
func (s *Sender) networkEvidence(endpoints []*Endpoint) (kept []Evidence) {
	hits := s.trapHits(s.site)
	connections := func(e *Endpoint) (made []Connection) {
		for _, hit := range hits {
			if hit.endpoint == e {
				made = append(made, Connection{AtMS: s.ms(hit.Time), Address: hit.Local, Trap: true})
			}
		}
		return made[:min(len(made), maxEvidence)]
	}
	for _, e := range endpoints {
		evidence := Evidence{Label: cmp.Or(e.Label, e.URL), Connections: connections(e)}
		for _, query := range e.Lookups() {
			if (len(query.Addrs) > 0 || query.Failure != "") && len(evidence.DNS) < maxEvidence {
				evidence.DNS = append(evidence.DNS, DNSAnswer{
					AtMS: s.ms(query.Time), Name: query.Name, Type: query.Type, Answer: query.Answer(), Trap: e.leadsToTrap(query),
				})
			}
		}
		for _, request := range append(e.Strays(), e.Attempts()...) {
			if len(evidence.Connections) < maxEvidence {
				evidence.Connections = append(evidence.Connections, Connection{AtMS: s.ms(request.Conn.Opened), Address: request.Conn.Local})
			}
		}
		slices.SortFunc(evidence.Connections, func(a, b Connection) int { return cmp.Compare(a.AtMS, b.AtMS) })
		if len(evidence.DNS)+len(evidence.Connections) > 0 {
			kept = append(kept, evidence)
		}
	}
	if nameless := connections(nil); len(nameless) > 0 {
		kept = append(kept, Evidence{Label: "connections that named no endpoint", Connections: nameless})
	}
	return kept
}
