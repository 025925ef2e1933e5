package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/vectors"
)

// variant is a request that differs from calibration's in one respect.
type variant struct {
	// what names it, as in "a signature made with another secret".
	what string
	// vector is the published case that it follows.
	vector string
	// shape changes the event, and twists the request.
	shape  func(*harness.Event)
	twists []events.Twist
	// minor marks a variant on which a receiver may not fail, only warn.
	minor bool
	// anyRefusal marks a forgery whose answer need not be tidy.
	anyRefusal bool
}

func twisted(what, vector string, twists ...events.Twist) variant {
	return variant{what: what, vector: vector, twists: twists}
}

func (v variant) minorIf(minor bool) variant {
	v.minor = minor
	return v
}

func (v variant) event(ctx context.Context, r *harness.Receiver) *harness.Event {
	event := r.NewEvent(ctx)
	event.Label, event.Vector = v.what, vectors.ID(r.Scheme().Name(), v.vector)
	if v.shape != nil {
		v.shape(event)
	}
	return event
}

// receiverBody is the body of a scenario.
type receiverBody = func(context.Context, gomega.Gomega, *harness.Receiver)

// accepting and refusing make the bodies of the scenarios that are no more than a table of variants.
func accepting(table func(*harness.Receiver) []variant) receiverBody {
	return func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
		expectAccepted(ctx, g, r, table(r)...)
	}
}

func refusing(table func(*harness.Receiver) []variant) receiverBody {
	return func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) { expectRefused(ctx, g, r, table(r)...) }
}

func listed(variants []variant) string {
	whats := make([]string, len(variants))
	for i, v := range variants {
		whats[i] = v.what
	}
	return strings.Join(whats, "; ")
}

// expectAccepted delivers valid events. Each must get 2xx and, if there is a probe, have its effect.
func expectAccepted(ctx context.Context, g gomega.Gomega, r *harness.Receiver, variants ...variant) {
	var delivered []*harness.Event
	var last harness.Answer
	for _, v := range variants {
		event := v.event(ctx, r)
		r.Sent(v.what)
		last = r.Deliver(ctx, event, v.twists...)
		if v.minor && !last.Accepted() {
			r.Warn("a 2xx answer", fmt.Sprintf("%s got %s", v.what, last))
			continue
		}
		expect2xx(ctx, g, r, last)
		if r.Unusual(event, last) {
			r.NotChecked(fmt.Sprintf("%s is not the answer that other valid events get, so it may be a refusal", last), giveProbe)
		}
		if !v.minor {
			delivered = append(delivered, event)
		}
	}
	r.Sent(listed(variants))
	effects := r.AwaitedEffects(ctx, delivered...)
	if effects.Short() {
		r.Hint("This event got 2xx and was then dropped: if events are deduplicated by less than their whole id, mend that first.")
	}
	g.Expect(effects).To(harness.HaveHappened())
	r.Saw("accepted" + withProbe(r, ", and had its effect"))
}

// expect2xx blames a refusal on the request only if an ordinary one is accepted.
func expect2xx(ctx context.Context, g gomega.Gomega, r *harness.Receiver, answer harness.Answer) {
	if !answer.Accepted() {
		r.Attribute(ctx, answer)
	}
	expectStillServed(g, answer)
}

// expectStillServed is for an ordinary event, where its refusal is itself the finding.
func expectStillServed(g gomega.Gomega, answer harness.Answer) {
	g.Expect(answer.Accepted()).To(gomega.BeTrue(), harness.Say("a 2xx answer", answer.String()))
}

const giveProbe = "Give an effect probe (--effects-file, --effects-url, --effects-cmd or --effects-listen), which shows what the receiver really did."

func withProbe(r *harness.Receiver, text string) string {
	if r.HasProbe() {
		return text
	}
	return ""
}

// refusal is what came of a request that must be refused.
type refusal struct {
	variant
	event  *harness.Event
	answer harness.Answer
}

// expectRefused sends requests that must be refused. With a probe the effect decides, and an untidy answer only warns.
func expectRefused(ctx context.Context, g gomega.Gomega, r *harness.Receiver, variants ...variant) {
	var refusals []refusal
	var forged []*harness.Event
	for _, v := range variants {
		event := v.event(ctx, r)
		refusals, forged = append(refusals, refusal{v, event, r.Forge(ctx, event, v.twists...)}), append(forged, event)
	}
	r.Sent(listed(variants))
	effects := r.SettledEffects(ctx, forged...)

	// Findings that fail come before those that only warn.
	for i, f := range refusals {
		r.Sent(f.what)
		switch {
		case f.minor:
		case r.HasProbe():
			f.event.Label = "a request that got " + f.answer.String() + ": " + f.what
			g.Expect(effects.Of(i)).To(harness.NotHaveHappened())
		default:
			taken := f.answer.Accepted() && !r.Unusual(f.event, f.answer)
			g.Expect(taken).To(gomega.BeFalse(), harness.Say("a 4xx answer", f.answer.String()+"; there is no effect probe to show more"))
		}
	}
	r.Sent(listed(variants))
	r.NeedSecret()
	for i, f := range refusals {
		switch {
		case r.HasProbe() && effects.Of(i).Total() > 0:
			r.Warn("no effect", fmt.Sprintf("%s from %s", plain.Count(effects.Of(i).Total(), "effect"), f.what))
		case !r.HasProbe() && !f.minor && (f.answer.Accepted() || f.answer.TimedOut()):
			r.NotChecked(fmt.Sprintf("%s got %s, which may or may not be a refusal", f.what, f.answer), giveProbe)
		}
	}
	statuses := make([]string, len(refusals))
	for i, f := range refusals {
		if f.answer.Status/100 != 4 && !f.anyRefusal && !r.Warned() {
			r.Advise(untidyFix(f.answer))
			r.Warn("a 4xx answer", fmt.Sprintf("%s got %s%s", f.what, f.answer, withProbe(r, ", though it had no effect")))
		}
		statuses[i] = fmt.Sprint(f.answer.Status)
	}
	r.Saw("refused with " + strings.Join(slices.Compact(slices.Sorted(slices.Values(statuses))), " or ") + withProbe(r, ", and no effect"))
}

func untidyFix(answer harness.Answer) string {
	if answer.Accepted() {
		return "Answer 400 or 401 to a request that you refuse. After a 2xx the provider never retries, so a wrong secret would lose events silently."
	}
	return "Answer 400 or 401 to a request that you refuse, and catch what the header's parser throws. Anyone can send this request."
}
