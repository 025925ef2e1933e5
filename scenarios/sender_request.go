package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// senderUnicode has characters of two, three and four bytes, and nothing that a shell or JSON would need escaped.
const senderUnicode = "é€日😀"

func senderRequests() []harness.SenderScenario {
	return []harness.SenderScenario{{
		ID: "sender.request.arrives", Level: harness.Must, Stage: harness.Calibration,
		Requirement: "An emitted event reaches its endpoint.",
		Why:         "Every other scenario rests on this one: a sender that sends nothing would seem to refuse every bad destination.",
		Fix:         "Check the hooks, and that the sender may reach the harness.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an event")
			first := s.Calibrate(ctx)
			g.Expect(first.IsAttempt()).To(gomega.BeTrue(), harness.Say("a request", string(first.Problem)))
			s.Saw(fmt.Sprintf("a %s after %s", first.Method, plain.Approx(s.Calibration().Latency)))
		},
	}, {
		ID: "sender.request.signature", Level: harness.Must,
		Requirement: "Every attempt carries a valid signature over the bytes that it sends.",
		Why:         "Without one, a receiver cannot tell the sender from anyone else who knows its URL.",
		Fix:         "Serialise the body once, sign those bytes with the endpoint's secret, and send the same bytes.",
		Run:         senderSigns,
	}, {
		ID: "sender.request.unicode", Level: harness.Must,
		Requirement: "Text beyond ASCII arrives whole, and rightly signed.",
		Why:         "A length counted in characters cuts the body short, and only for the customers with such names.",
		Fix:         "Encode the body as UTF-8 first. Take both Content-Length and the signature from those bytes.",
		Run:         senderCarriesUnicode,
	}, {
		ID: "sender.request.own-secret", Level: harness.Must,
		Requirement: "Each endpoint's events are signed with that endpoint's own secret.",
		Why:         "With one secret for all, any subscriber can forge events for the others.",
		Fix:         "Keep a secret for each endpoint, and look it up for each attempt.",
		Unless: func(s *harness.Sender) string {
			if s.Scheme() != nil && s.Scheme().Asymmetric() {
				return "subscribers hold only a public key, with which they can forge nothing"
			}
			return cmp.Or(unlessUnsigned(s), unlessFixedURL(s))
		},
		Run: senderUsesOwnSecret,
	}, {
		ID: "sender.request.no-secret-sent", Level: harness.Must, Unless: unlessUnsigned,
		Requirement: "The signing secret itself is never sent.",
		Why:         "Every proxy and request log on the way would learn how to forge events.",
		Fix:         "Send only the signature. Take the secret out of the headers, the URL and the body.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Register(ctx, "200").Emit(ctx, nil).First(ctx)
			s.Holds(g, "no secret in any request of the run", func() string {
				for _, e := range s.AllEndpoints() {
					var all []byte
					for _, request := range append(e.Attempts(), e.Strays()...) {
						all = append(append(all, request.Head...), request.Body...)
					}
					if _, sure := redact.Leak(all, e.Secrets()...); sure {
						return "the endpoint's secret, in a request to " + e.URL
					}
				}
				return ""
			})
		},
	}, {
		ID: "sender.request.envelope", Level: harness.Should,
		Requirement: "An event states its id, its type and a time.",
		Why:         "A receiver needs them to drop duplicates, to route the event and to put events in order.",
		Fix:         `Wrap the payload, as in {"id": …, "type": …, "created_at": …, "data": …}.`,
		Run:         senderHasEnvelope,
	}, {
		ID: "sender.request.queued", Level: harness.Should,
		Requirement: "Emitting an event does not wait for the endpoint.",
		Why:         "A subscriber's slow server would slow down the request or transaction that caused the event.",
		Fix:         "Write the event to an outbox or queue, and deliver it from a worker.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			hold := holdFor(s, max(time.Second, 2*s.Margin()))
			s.Sent(fmt.Sprintf("an event whose answer took %s", plain.Approx(hold)))
			event := s.Register(ctx, fmt.Sprintf("200:delay=%dms", hold.Milliseconds())).Emit(ctx, nil)
			event.First(ctx)
			returned, _ := event.Returned(ctx)
			attempt := event.Over(ctx, 0)
			// A hook that waits cannot end before the answer, or before its own timeout, which is noticed a little late.
			limit := cmp.Or(attempt.Answered, attempt.Arrived.Add(attempt.Ended.Sub(attempt.Arrived)/2))
			if !returned.Before(limit) {
				s.RetryAlone()
			}
			g.Expect(returned).To(gomega.BeTemporally("<", limit), harness.Say("the emit hook ends before the answer", "it ended only after the attempt"))
		},
	}, {
		ID: "sender.request.handshake", Level: harness.Should,
		Requirement: "A URL that fails the set-up challenge gets no events.",
		Why:         "Otherwise anyone can point a stream of requests at a server that is not theirs.",
		Fix:         "Save or enable an endpoint only after it has echoed the challenge.",
		Unless: func(s *harness.Sender) string {
			if !s.Calibration().Challenges {
				return "the sender sends no challenge"
			}
			return cmp.Or(unlessNoRegistry(s),
				unless(s.Scheme() != nil && s.Scheme().Facts().Handshake.Value == "ping", "the scheme's ping asks for no echo"))
		},
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.Sent("an endpoint that answered its challenge with 200 and {}")
			e := s.NewEndpoint("200")
			e.FailsChallenge = true
			accepted := e.Offer(ctx)
			// Even after a refusal: the endpoint may have been saved first.
			event := e.Emit(ctx, nil)
			if accepted {
				event.Offered(ctx)
			} else {
				_, _ = event.Returned(ctx)
			}
			s.Settle(ctx)
			s.Holds(g, "no event at that endpoint", cameAnyway(event))
		},
	}, {
		ID: "sender.request.rotation", Level: harness.Must, Needs: harness.Rotate, Unless: unlessUnsigned,
		Requirement: "After a rotation, events are signed with the new secret.",
		Why:         "A subscriber who rotates a leaked secret would go on having to trust it, or lose every event.",
		Fix:         "Read the secret for each attempt, or drop the cached signer when it changes.",
		Run:         senderRotates,
	}}
}

func cameAnyway(event *harness.Emitted) func() string {
	return func() string {
		if len(event.Attempts()) > 0 {
			return "the event was sent"
		}
		return ""
	}
}

func signedWith(s *harness.Sender, secret signature.Secret, attempt simulator.Request) signature.Explanation {
	return signature.Explain(s.Scheme(), secret, attempt.Signed(), attempt.Arrived)
}

// needSignature ends a trial that would only repeat the failure of the signature scenario.
func needSignature(s *harness.Sender, control simulator.Request) {
	if !control.Signature.Valid {
		s.NotChecked("an ordinary event's signature is not valid", "Mend sender.request.signature first.")
	}
}

func senderSigns(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	g.Expect(s.Scheme() != nil).To(gomega.BeTrue(), harness.Say("a signature", "the scheme is none: the sender does not sign"))
	s.Sent("an event, and then those of every other scenario")
	first := s.Register(ctx, "200").Emit(ctx, nil).First(ctx)
	expected := "a valid " + s.Scheme().Name() + " signature"
	if !first.Signature.Valid {
		g.Expect(first.Signature.Valid).To(gomega.BeTrue(), harness.Say(expected, first.Explain().Text))
	}
	s.Holds(g, expected+" on every attempt", func() string {
		for _, e := range s.AllEndpoints() {
			for _, attempt := range e.Attempts() {
				// A body that broke off was never to be verified, and nor was one cut by its own Content-Length.
				if !attempt.Signature.Valid && attempt.Problem == "" && attempt.Excess == 0 {
					return fmt.Sprintf("attempt %d of the event %s: %s", attempt.Attempt, attempt.Event, attempt.Explain().Text)
				}
			}
		}
		return ""
	})
}

func senderCarriesUnicode(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	if !s.Calibration().CarriesText {
		s.NotChecked("the text given to the emit hook does not arrive", "Make the emit hook put {text} (CONFORM_TEXT, for a command) into the event.")
	}
	s.Sent("an event with the text " + senderUnicode)
	e := s.Register(ctx, "200")
	control := e.Emit(ctx, nil).First(ctx)
	event := e.Emit(ctx, harness.Values{"text": senderUnicode})
	if !event.Arrives(ctx) {
		s.RetryAlone()
		observed := "the event never came, though one in ASCII did"
		if slices.ContainsFunc(e.Strays(), func(r simulator.Request) bool { return r.Excess > 0 }) {
			observed = "a body that is longer than its Content-Length"
		}
		g.Expect(event.Attempts()).NotTo(gomega.BeEmpty(), harness.Say("the event, whole", observed))
	}
	attempt := event.Attempts()[0]
	whole := attempt.Problem == "" && attempt.Excess == 0 && (gjson.ValidBytes(attempt.Body) || !gjson.ValidBytes(control.Body))
	g.Expect(whole).To(gomega.BeTrue(), harness.Say("a whole body",
		fmt.Sprintf("a body that does not end where its Content-Length of %d says", attempt.Declared)))
	g.Expect(carriesUnicode(attempt.Body) || carriesUnicode(attempt.Head)).To(gomega.BeTrue(),
		harness.Say("the same text, in UTF-8 or escaped", "the text was changed"))
	if control.Signature.Valid {
		g.Expect(attempt.Signature.Valid).To(gomega.BeTrue(), harness.Say("a valid signature, as on an event in ASCII", attempt.Explain().Text))
	}
}

// carriesUnicode reports whether a body holds senderUnicode as it is, in a form, or in JSON at any depth of quoting.
func carriesUnicode(body []byte) bool {
	const text = senderUnicode
	if form, _ := url.QueryUnescape(string(body)); bytes.Contains(body, []byte(text)) || strings.Contains(form, text) {
		return true
	} else if form != string(body) && form != "" {
		body = []byte(form)
	}
	for _, escaped := range regexp.MustCompile(`(\\+u[0-9a-fA-F]{4})+`).FindAll(body, -1) {
		once := regexp.MustCompile(`\\+`).ReplaceAll(escaped, []byte(`\`))
		if gjson.Parse(`"`+string(once)+`"`).Str == text {
			return true
		}
	}
	// Some encoders escape only what lies beyond 16 bits.
	return strings.Contains(gjson.Parse(`"`+strings.ReplaceAll(string(body), `"`, "")+`"`).Str, text)
}

func senderUsesOwnSecret(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	s.Sent("an event for each of two endpoints with different secrets")
	var endpoints [2]*harness.Endpoint
	var attempts [2]simulator.Request
	for i := range endpoints {
		endpoints[i] = s.NewEndpoint("200")
		if i == 1 {
			endpoints[i].NewSecret()
		}
		attempts[i] = endpoints[i].Register(ctx).Emit(ctx, nil).First(ctx)
	}
	for i, attempt := range attempts {
		g.Expect(signedWith(s, endpoints[1-i].Secrets()[0], attempt).Valid()).To(gomega.BeFalse(),
			harness.Say("a signature under the endpoint's own secret alone", "another endpoint's secret verifies it"))
	}
	if !attempts[0].Signature.Valid {
		// Calibration's endpoint was the first that the sender met.
		first := s.AllEndpoints()[0]
		g.Expect(signedWith(s, first.Secrets()[0], attempts[0]).Valid()).To(gomega.BeFalse(),
			harness.Say("a signature under the endpoint's own secret", "it is signed with the secret of the first endpoint of the run"))
	}
	needSignature(s, attempts[0])
	g.Expect(attempts[1].Signature.Valid).To(gomega.BeTrue(), harness.Say("a signature under the endpoint's own secret", attempts[1].Explain().Text))
}

func senderHasEnvelope(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
	attempt := s.Register(ctx, "200").Emit(ctx, nil).First(ctx)
	var names []string
	for name := range attempt.Header {
		if !strings.HasPrefix(name, "Content-") && name != "Date" {
			names = append(names, name)
		}
	}
	body := gjson.ParseBytes(attempt.Body)
	if body.IsArray() {
		body = body.Get("0")
	}
	for name := range body.Map() {
		names = append(names, name)
	}
	has := func(pattern string) bool { return slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString) }
	var missing []string
	if s.EventID(attempt) == "" {
		missing = append(missing, "id")
	}
	if !has(`(?i)(type|topic|event|event[-_]?name|kind|action)$`) && (s.Scheme() == nil || s.Scheme().EventType(attempt.Header, attempt.Body) == "") {
		missing = append(missing, "type")
	}
	if !has(`(?i:time|timestamp|created|date|[-_]at|[-_]ts)$|[a-z]At$`) && attempt.Signature.Time.IsZero() {
		missing = append(missing, "time")
	}
	g.Expect(missing).To(gomega.BeEmpty(), harness.Say("an id, a type and a time, in the headers or at the top of the body", "no "+strings.Join(missing, ", no ")))
}
