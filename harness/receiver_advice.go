package harness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/reference/signature"
)

// This file says why calibration failed, in terms of what the user can change.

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
		return r.verifies(ctx)
	}
	if how := r.findReencoding(ctx); how != "" {
		return "The secret is right, but the receiver verifies JSON that it has parsed and encoded again, " + how + ". Verify the bytes as they arrived."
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
	if version := gjson.Get(own.Definition().Event.Body, "api_version"); version.Exists() && len(r.config.Event) == 0 {
		advice += " The default event's api_version is " + version.String() + ". A library made for another may refuse it: give --event with one from your account."
	}
	advice += hostAdvice(refusal)
	if refusal.Status >= 500 {
		advice += " If the event's object must exist, give --setup-cmd."
	}
	return crashAdvice(refusal) + advice
}

// verifies reports whether the receiver accepts an event that is signed in this way, and refuses a forgery.
func (r *Receiver) verifies(ctx context.Context, twists ...events.Twist) bool {
	return r.Send(ctx, r.NewEvent(ctx), twists...).Accepted() && !r.Send(ctx, r.NewEvent(ctx), events.WrongSecret()).Accepted()
}

// findReencoding signs an event as a library would write it again. It finds the encoders that change even compact ASCII JSON.
func (r *Receiver) findReencoding(ctx context.Context) (how string) {
	if r.template.IsForm() {
		return ""
	}
	for _, encoder := range []struct {
		how    string
		encode func(body string) string
	}{
		{`with \/ for / as PHP's json_encode writes it`, strings.NewReplacer("/", `\/`).Replace},
		{"with spaces as Python's json.dumps writes it", func(body string) string {
			var lines bytes.Buffer
			_ = json.Indent(&lines, []byte(body), "", "") // it is JSON
			return strings.NewReplacer(",\n", ", ", "\n", "").Replace(lines.String())
		}},
		{"with its keys sorted", func(body string) string { return gjson.Get(body, `@pretty:{"sortKeys":true}|@ugly`).Raw }},
	} {
		twist := events.SignedAs(func(in *signature.Input) { in.Body = []byte(encoder.encode(string(in.Body))) })
		if r.verifies(ctx, twist) {
			return encoder.how
		}
	}
	return ""
}

func crashAdvice(a Answer) string {
	if a.Status < 500 {
		return ""
	}
	return "The receiver's log should say what broke. "
}

// hostAdvice is for a refusal that may come from the framework, before the handler.
func hostAdvice(a Answer) string {
	if a.Status != http.StatusBadRequest && a.Status != http.StatusForbidden || !htmlPage.Match(a.Body) {
		return ""
	}
	return " The framework may refuse the host name (ALLOWED_HOSTS, config.hosts): use a name that it allows, or --header 'Host: NAME'."
}

const noEffect = "Check that the worker is running, that the handler acts on this type of event (--event, --event-type, --setup-cmd), and that the " +
	"probe finds the event's marker. A receiver that answers 2xx to a bad signature may have the wrong secret. For a slow queue, give --settle."

// whyNoEffect gives the usual causes and, for an event, the ids that the probe may have been looking for in vain.
func (r *Receiver) whyNoEffect(probe Probe, event *Event) string {
	advice := noEffect
	if probe.absent != nil {
		advice = cmp.Or(probe.absent(), advice)
	}
	switch {
	case event == nil:
	case r.seeded[event.ObjectID]:
		advice += fmt.Sprintf(" The object's id was %q, the last line that --setup-cmd printed.", event.ObjectID)
	case r.template.Uses("object_number"):
		advice += " This event's object has a number for its id: a probe finds it by {object_number}, or $CONFORM_OBJECT_NUMBER."
	case r.template.Uses("object_uuid"):
		advice += " This event's object has a UUID for its id: a probe finds it by {object_uuid}, or $CONFORM_OBJECT_UUID."
	}
	return advice
}
