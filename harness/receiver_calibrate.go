package harness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/signature"
)

// Calibrate is the body of the first scenario. It shows that a valid event is accepted and moves the probe, and learns the
// scheme, the number of effects that one event has, and how long answers and effects take.
func (r *Receiver) Calibrate(ctx context.Context, g gomega.Gomega) {
	r.NeedsNoSecret()
	r.timeout = r.firstTimeout()
	r.Sent("a connection to the target")
	if err := r.awaitPort(ctx, r.config.patience()); err != nil {
		r.refuse(g, "a server that takes connections", err.Error(), "Start the receiver and check --target. If it is slow to start, give --wait.")
	}
	r.awaitApplication(ctx)
	if r.config.Logs != nil {
		// A log that does not exist yet is an empty one. If the hook is broken, the log scenarios say so.
		r.logAtStart, _ = r.config.Logs(ctx, r.values(nil))
	}
	r.checkProbeIsZero(ctx, g)
	if r.config.Secret == "" {
		r.Sent("an unsigned event")
		if answer := r.Send(ctx, r.NewEvent(ctx), events.Without(events.SignatureHeaders(r.scheme)...)); misplaced(answer) != "" {
			r.refuse(g, "an answer from a webhook endpoint", answer.String(), misplaced(answer))
		}
		r.notes = append(r.notes, "No secret was given, so only unsigned and forged requests were sent, and nothing can pass.")
		r.NeedSecret()
	}
	if r.config.Scheme == nil {
		r.findScheme(ctx, g)
	}

	event, answer := r.firstEvent(ctx, g)
	// Overlapping scenarios queue up behind one another at a receiver that serves one request at a time.
	r.latency, r.timeout = answer.Took, r.timeout+64*answer.Took
	if r.HasProbe() {
		r.learnEffects(ctx, g, event, answer)
		r.checkProbeIsZero(ctx, g)
		r.Sent("a valid event")
		r.Saw(fmt.Sprintf("%s, and %s", answer, plain.Count(r.ledger.perEvent, "effect")))
		return
	}
	if misplaced(answer) != "" && r.Send(ctx, r.NewEvent(ctx), events.WrongSecret()).Accepted() {
		r.refuse(g, "an answer from a webhook endpoint", answer.String(), misplaced(answer))
	}
	second := r.NewEvent(ctx)
	if usual := gist(event, answer); usual == gist(second, r.Deliver(ctx, second)) {
		r.usual = &usual
	}
	r.Saw(answer.String())
}

// awaitApplication spends a long Wait on a server that opens its port before it has loaded the application. It asks with unsigned
// events, since a valid one that timed out and was sent again could have two effects, and be taken as the measure of one.
func (r *Receiver) awaitApplication(ctx context.Context) {
	for r.config.Wait-time.Since(r.began) > r.timeout {
		if !r.Send(ctx, r.Track(r.template.New()), events.Without(events.SignatureHeaders(r.scheme)...)).TimedOut() {
			return
		}
	}
}

// refuse ends calibration.
func (r *Receiver) refuse(g gomega.Gomega, expected, observed, fix string) {
	r.Advise(fix)
	g.Expect(false).To(gomega.BeTrue(), Say(expected, observed))
}

// firstTimeout is a little over the deadline, so that a late answer reaches its own scenario. Unless the user has asked for a
// long one, it is short enough to give up quickly on a target that hangs.
func (r *Receiver) firstTimeout() time.Duration {
	deadline := cmp.Or(r.config.Deadline, min(cmp.Or(r.scheme.Facts().Deadline.Value, time.Hour), 8*time.Second))
	return max(deadline+2*time.Second, 5*time.Second)
}

func (r *Receiver) checkProbeIsZero(ctx context.Context, g gomega.Gomega) {
	if !r.HasProbe() {
		return
	}
	r.Sent("nothing: the effect probe was asked about an event that does not exist")
	unsent := r.Track(r.template.New())
	err := r.ledger.count(ctx, unsent)
	// The probe may be served by a program that is still starting.
	for err != nil && r.config.Wait > 0 && time.Since(r.began) < r.config.Wait {
		r.Sleep(ctx, 100*time.Millisecond)
		err = r.ledger.count(ctx, unsent)
	}
	r.ledger.forget(unsent)
	if err != nil {
		r.refuse(g, "a count of 0", err.Error(), "Try the probe by hand. It must succeed, and give 0 for a marker that it has never seen.")
	}
	if unsent.count != 0 {
		r.refuse(g, "a count of 0", "the effect probe counts "+plain.Count(unsent.count, "effect")+" for a marker that was never sent",
			"Make the probe count one event's effects alone: use {marker} in a URL, or $CONFORM_MARKER in a command.")
	}
}

func (r *Receiver) firstEvent(ctx context.Context, g gomega.Gomega) (*Event, Answer) {
	event := r.NewEvent(ctx)
	r.Sent(fmt.Sprintf("a valid %s event of type %s", r.scheme.Name(), event.Type))
	answer := r.sendOnceUp(ctx, event)
	if !answer.Accepted() || answer.Err != nil {
		fix := misplaced(answer)
		if fix == "" {
			fix = r.whyRefused(ctx, answer)
		}
		r.refuse(g, "a 2xx answer", answer.String(), fix)
	}
	g.Expect(answer.Accepted()).To(gomega.BeTrue())
	r.ledger.owe(event, answer)
	return event, answer
}

// sendOnceUp allows for a proxy, or a container's published port, that opens before the program behind it does.
func (r *Receiver) sendOnceUp(ctx context.Context, event *Event) Answer {
	for {
		answer := r.Send(ctx, event)
		if !starting(answer) || time.Since(r.began) > r.config.patience() {
			return answer
		}
		r.Sleep(ctx, max(r.config.patience()/20, 100*time.Millisecond))
	}
}

func starting(a Answer) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](a.Err)
	return a.Status == 0 && !a.TimedOut() && !untrusted || a.Status == http.StatusBadGateway || a.Status == http.StatusServiceUnavailable
}

var (
	htmlPage = regexp.MustCompile(`(?i)<(!doctype html|html|form)\b`)
	csrf     = regexp.MustCompile(`(?i)csrf|authenticity|page expired`)
)

// misplaced returns advice if an answer shows that requests do not reach a webhook handler, whatever their signature.
func misplaced(a Answer) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](a.Err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](a.Err)
	switch {
	case untrusted:
		return "The TLS certificate is not trusted. Give its authority with --ca, and use the host name that it was issued for."
	case notTLS:
		return "The target does not speak TLS. Use http://."
	case a.TimedOut():
		return "The receiver hangs. It must answer at once and do its work afterwards. If it is only slow, give a longer --deadline."
	case a.Status == 0:
		return "Check that the target speaks HTTP on this port, and whether it needs https://. The receiver's log may show a crash."
	case a.Err != nil:
		return "The answer must be short, and must end."
	case a.Status/100 == 3:
		return "Providers do not follow a redirect. Give the final URL, with or without its trailing slash, and let the route through without a login."
	case a.Status == http.StatusNotFound || a.Status == http.StatusMethodNotAllowed || a.Status == http.StatusNotImplemented:
		return "No route takes a POST at this path. Check --target."
	case a.Status == http.StatusTooManyRequests:
		return "A rate limit refuses the first event. Raise it for the run."
	case a.Status/100 == 4 && csrf.Match(a.Body):
		return "The route is behind CSRF protection. Exempt it: the signature is its protection."
	case a.Status == http.StatusBadRequest && bytes.Contains(a.Body, []byte("HTTPS")):
		return "The target speaks TLS. Use https://."
	case a.Accepted() && htmlPage.Match(a.Body):
		return "The answer is a web page, such as a login form, and not a webhook endpoint's. Check --target, and let the route through without a login."
	}
	return ""
}

// whyRefused looks for a common mistake, or another scheme, under which the receiver does take the secret.
func (r *Receiver) whyRefused(ctx context.Context, refusal Answer) string {
	own := r.scheme
	defer func() { _ = r.use(own) }() // it was in use already
	accepts := func(scheme *signature.Scheme) bool {
		if _, err := scheme.NewSigner(r.secret); err != nil || r.use(scheme) != nil {
			return false
		}
		answer := r.Send(ctx, r.NewEvent(ctx))
		return answer.Accepted() && !r.Send(ctx, r.NewEvent(ctx), events.WrongSecret()).Accepted()
	}
	for _, mistake := range own.Mistakes() {
		if accepts(mistake.Scheme) {
			return fmt.Sprintf("The receiver accepts the event if %s, which is not how %s signs. Mend the receiver, or describe its scheme in a file for --scheme.", mistake.Text, own.Name())
		}
	}
	for _, other := range signature.Builtin() {
		if other != own && accepts(other) {
			return "The receiver accepts this secret under another scheme. Give --scheme " + other.Name() + "."
		}
	}
	advice := "Check that the secret is the receiver's own, with its prefix. If the receiver needs certain fields or a certain type, give --event or --event-type."
	if public, err := own.PublicKey(r.secret); own.Asymmetric() && err == nil {
		advice = "Give the receiver this public key, in place of the provider's: " + string(public)
	} else if own.Facts().SignsURL {
		advice += " The URL is signed: if the receiver knows itself by another, give --public-url."
	}
	advice += hostAdvice(refusal)
	if refusal.Status >= 500 {
		advice = "The receiver's log should say what broke. " + advice + " If the event's object must exist, give --setup-cmd."
	}
	return advice
}

// hostAdvice is for a refusal that may come from the framework, before the handler.
func hostAdvice(a Answer) string {
	if a.Status != http.StatusBadRequest && a.Status != http.StatusForbidden || !htmlPage.Match(a.Body) {
		return ""
	}
	return " The framework may refuse the host name (ALLOWED_HOSTS, config.hosts): use a name that it allows, or --header 'Host: NAME'."
}

// searchOrder puts Svix before Standard Webhooks. Svix's libraries verify both, but the code around them reads svix-id.
func searchOrder() []*signature.Scheme {
	return slices.Insert(slices.DeleteFunc(signature.Builtin(), func(s *signature.Scheme) bool { return s == signature.Svix }), 0, signature.Svix)
}

// findScheme sends a valid event under each built-in scheme, and takes the first whose event is told from its forgery.
func (r *Receiver) findScheme(ctx context.Context, g gomega.Gomega) {
	var (
		accepted         []*Event
		refusal, welcome Answer
	)
	r.Sent("a valid event under each built-in scheme")
	found := func(scheme *signature.Scheme, how string) {
		r.Abort(r.use(scheme))
		r.schemeFound = true
		r.notes = append(r.notes, fmt.Sprintf("The scheme is %s: %s. Give --scheme %[1]s to skip the search.", scheme.Name(), how))
		if scheme == signature.Svix {
			r.notes = append(r.notes, "Svix's libraries also verify Standard Webhooks. If the provider sends webhook-id and not svix-id, give --scheme standard.")
		}
	}
	for _, scheme := range searchOrder() {
		if _, err := scheme.NewSigner(r.secret); err != nil || r.use(scheme) != nil {
			continue
		}
		event := r.NewEvent(ctx)
		event.Label = "an event signed as " + scheme.Name()
		answer := r.sendOnceUp(ctx, event)
		// A crash or a 404 may be this receiver's answer to another provider's event. These are not.
		if answer.TimedOut() || answer.Status/100 == 3 || answer.Status != 0 && answer.Err != nil {
			r.refuse(g, "a 2xx answer", answer.String(), misplaced(answer))
		}
		if !answer.Accepted() {
			refusal = answer
			continue
		}
		accepted, welcome = append(accepted, event), answer
		forged, again := r.NewEvent(ctx), r.NewEvent(ctx)
		forgery := r.Send(ctx, forged, events.WrongSecret())
		// Some receivers refuse with a 200 and a message.
		if !forgery.Accepted() || gist(forged, forgery) != gist(event, answer) && gist(again, r.Send(ctx, again)) == gist(event, answer) {
			found(scheme, "its event was accepted, and its forgery was not")
			return
		}
	}
	if len(accepted) == 0 && misplaced(refusal) != "" {
		r.refuse(g, "a 2xx answer", refusal.String(), misplaced(refusal))
	}
	if len(accepted) == 0 {
		r.refuse(g, "a 2xx answer under one of them", "each was refused, the last with "+refusal.String(),
			"Check the secret, and name the scheme with --scheme, which also looks for common mistakes. `conform list --schemes` shows the built-in ones."+hostAdvice(refusal))
	}
	if fix := misplaced(welcome); fix != "" && r.HasProbe() {
		r.Sleep(ctx, time.Second)
		if r.EffectsNow(ctx, accepted...).Total() == 0 {
			r.refuse(g, "an answer from a webhook endpoint", welcome.String(), fix)
		}
	}
	for began := time.Now(); r.HasProbe() && time.Since(began) < max(queuePatience, r.config.Settle); r.Sleep(ctx, max(time.Since(began)/5, 50*time.Millisecond)) {
		r.Abort(r.ledger.count(ctx, accepted...))
		if at := slices.IndexFunc(accepted, func(e *Event) bool { return e.count > 0 }); at >= 0 {
			found(accepted[at].Scheme(), "its event had an effect")
			return
		}
	}
	if r.HasProbe() {
		r.refuse(g, "an effect under one of them", "events were accepted, but none had an effect", r.whyNoEffect())
	}
	// Svix was tried first, but Standard Webhooks is the likelier.
	guess := max(0, slices.IndexFunc(accepted, func(e *Event) bool { return e.Scheme() == signature.Standard }))
	found(accepted[guess].Scheme(), "a guess, since the receiver answers a forgery as it does a valid event")
}

const noEffect = "Check that the worker is running, that the handler acts on this type of event (--event, --event-type, --setup-cmd), and that the " +
	"probe finds the event's marker. A receiver that answers 2xx to a bad signature may have the wrong secret. For a slow queue, give --settle."

func (r *Receiver) whyNoEffect() string {
	if absent := r.ledger.probe.absent; absent != nil {
		return cmp.Or(absent(), noEffect)
	}
	return noEffect
}

// learnEffects waits for the control's effects, and then until their number stands still.
func (r *Receiver) learnEffects(ctx context.Context, g gomega.Gomega, event *Event, answer Answer) {
	l := r.ledger
	l.control, l.lag = event, answer.Took
	patience := max(queuePatience, r.config.Settle)
	if misplaced(answer) != "" {
		patience = max(stragglerPatience, r.config.Settle)
	}
	slow := time.AfterFunc(2*time.Second, func() { r.run.note("The event was accepted. Waiting for its effect.") })
	arrived, err := l.await(ctx, patience, event)
	slow.Stop()
	r.Abort(err)
	if !arrived {
		r.refuse(g, "at least 1 effect", fmt.Sprintf("%s, but no effect in %s (the probe is %s)", answer, patience, l.probe.Name), cmp.Or(misplaced(answer), r.whyNoEffect()))
	}
	l.perEvent = event.count
	const rounds = 6
	for round, grew := 0, true; grew; round++ {
		r.Abort(l.outwait(ctx, leastWait))
		grew, err = l.relearn(ctx)
		r.Abort(err)
		if event.count < l.perEvent || round == rounds {
			r.refuse(g, "a count that stands still", fmt.Sprintf("the count for one event keeps changing, and is now %d", event.count),
				"The probe must count without changing anything, and must not count its own requests. If the receiver repeats the work, mark it done.")
		}
	}
}

// gist is an answer without what it repeats of the event.
func gist(event *Event, a Answer) string {
	text := string(a.Body)
	for _, trace := range Values(event.Values()).traces() {
		text = strings.ReplaceAll(text, trace, "")
	}
	return fmt.Sprint(a.Status, text)
}

// Unusual reports whether an answer differs from the one that valid events always get. It is known only with no probe.
func (r *Receiver) Unusual(event *Event, a Answer) bool {
	return r.usual != nil && gist(event, a) != *r.usual
}
