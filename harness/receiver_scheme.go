package harness

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/signature"
)

// searchOrder puts Svix before Standard Webhooks. Svix's libraries verify both, but the code around them reads svix-id.
func searchOrder() []*signature.Scheme {
	return slices.Insert(slices.DeleteFunc(signature.Builtin(), func(s *signature.Scheme) bool { return s == signature.Svix }), 0, signature.Svix)
}

// findScheme sends a valid event under each built-in scheme, and takes the first whose event is told from its forgery.
func (r *Receiver) findScheme(ctx context.Context, g gomega.Gomega) {
	var (
		accepted         []*Event
		refused          = map[string][]string{} // the schemes that got each answer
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
			refused[answer.String()] = append(refused[answer.String()], scheme.Name())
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
		r.refuse(g, "a 2xx answer under one of them", "each was refused: "+byAnswer(refused),
			crashAdvice(refusal)+"Check the secret, and name the scheme with --scheme, which also looks for common mistakes. `conform list --schemes` shows the built-in ones. "+
				"If the receiver needs certain fields, or its own API version, give --event."+hostAdvice(refusal))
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
		r.refuse(g, "an effect under one of them", "events were accepted, but none had an effect", r.whyNoEffect(r.ledger.probe, nil))
	}
	// Svix was tried first, but Standard Webhooks is the likelier.
	guess := max(0, slices.IndexFunc(accepted, func(e *Event) bool { return e.Scheme() == signature.Standard }))
	found(accepted[guess].Scheme(), "a guess, since the receiver answers a forgery as it does a valid event")
}

// byAnswer lists the answers that some schemes got. The rarest come first, since the right scheme gets further than the others.
func byAnswer(got map[string][]string) string {
	texts := slices.SortedFunc(maps.Keys(got), func(a, b string) int { return cmp.Or(len(got[a])-len(got[b]), strings.Compare(a, b)) })
	texts = texts[:min(len(texts), 4)]
	for i, text := range texts {
		under := plain.Count(len(got[text]), "scheme")
		if len(got[text]) <= 2 {
			under = strings.Join(got[text], " and ")
		}
		texts[i] = text + " under " + under
	}
	return strings.Join(texts, "; ")
}
