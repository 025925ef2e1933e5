package scenarios

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/vectors"
)

const fixRawBody = "Compute the signature over the bytes as they arrived, before any parsing or decoding."

func receiverAccept() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.accept.valid", Level: harness.Must, Stage: harness.Calibration,
		Requirement: "A valid event is accepted, and has its effect.",
		Why:         "This is the control. A receiver that refuses everything would otherwise seem to refuse forgeries.",
		Fix:         "Check the URL, the secret and the scheme.",
		Cost:        harness.Cost{Requests: 12, Events: 12}, // with the sentinels, which all scenarios share
		Run:         func(ctx context.Context, g gomega.Gomega, r *harness.Receiver) { r.Calibrate(ctx, g) },
	}, {
		ID: "receiver.accept.status", Level: harness.Must,
		Requirement: "A valid event gets a status that the provider counts as delivered.",
		Why:         "Some providers take only 200 or only 204, and retry after any other status.",
		Fix:         "Answer with the status that the provider asks for.",
		Unless: func(r *harness.Receiver) string {
			return unless(len(r.Scheme().Facts().SuccessStatus.Value) == 0, "the provider takes any 2xx")
		},
		Run: acceptStatus,
	}, {
		ID: "receiver.accept.raw-bytes", Level: harness.Must,
		Requirement: "The signature is checked against the bytes that were sent.",
		Why:         "Parsing JSON and encoding it again changes spacing, key order, escapes and numbers, so real events get refused.",
		Fix:         fixRawBody,
		Cost:        harness.Cost{Requests: 4, Events: 4},
		Unless:      unlessBytesAreSigned,
		Run:         acceptRawBytes,
	}, {
		ID: "receiver.accept.unicode", Level: harness.Must,
		Requirement: "An event with text beyond ASCII is accepted.",
		Why:         "Names and messages hold accents and emoji. Narrowing the body to ASCII or Latin-1 changes what is signed.",
		Fix:         fixRawBody + " Store text as full UTF-8.",
		Run: accepting(func(*harness.Receiver) []variant {
			return []variant{{what: "an event with characters of two, three and four bytes", vector: "unicode", shape: withUnicode}}
		}),
	}, {
		ID: "receiver.accept.split-write", Level: harness.Must,
		Requirement: "A body that arrives in pieces is read whole.",
		Why:         "The network may cut a body anywhere, even inside a character. Decoding each piece alone damages it.",
		Fix:         "Collect the body as bytes until it ends, and only then decode it.",
		Run:         acceptSplitWrite,
	}, {
		ID: "receiver.accept.header-case", Level: harness.Must,
		Requirement: "Header names are found in any letter case.",
		Why:         "Proxies and HTTP/2 change the case of header names.",
		Fix:         "Look headers up through the framework's case-insensitive accessor.",
		Run: accepting(func(*harness.Receiver) []variant {
			return []variant{
				twisted("header names in lower case", "header-case", renameHeaders(strings.ToLower)),
				twisted("header names in upper case", "header-case", renameHeaders(strings.ToUpper)),
			}
		}),
	}, {
		ID: "receiver.accept.charset", Level: harness.Should,
		Requirement: "A media type with a charset is accepted.",
		Why:         "Providers send application/json both with and without charset=utf-8.",
		Fix:         "Parse the Content-Type header, and compare the media type alone.",
		Run: accepting(func(*harness.Receiver) []variant {
			return []variant{twisted("a Content-Type that ends in ; charset=utf-8", "", events.After(func(request *events.Request) {
				mediaType, _, _ := strings.Cut(request.Headers[0].Value, ";")
				request.Headers[0].Value = mediaType + "; charset=utf-8"
			}))}
		}),
	}, {
		ID: "receiver.accept.chunked", Level: harness.Should,
		Requirement: "A body sent in chunks, with no length, is accepted.",
		Why:         "A proxy that streams a request may drop its Content-Length.",
		Fix:         "Read the body until it ends, not by its Content-Length. Where the framework cannot, as Django under WSGI, put a proxy that buffers requests in front, such as nginx.",
		Run: accepting(func(*harness.Receiver) []variant {
			return []variant{twisted("a chunked body", "", events.After(func(request *events.Request) { request.Chunked = true }))}
		}),
	}, {
		ID: "receiver.accept.large-body", Level: harness.Should,
		Requirement: "An event of up to 256 KiB is accepted.",
		Why:         "An invoice with many lines, or a push of many commits, is far larger than a typical event.",
		Fix:         "Raise the body limit of this route to 1 MiB or more. Express's default is 100 kB.",
		Run:         acceptLargeBody,
	}, {
		ID: "receiver.accept.unknown-fields", Level: harness.Must,
		Requirement: "An event with fields that the receiver does not know is accepted.",
		Why:         "Providers add fields without notice, and do not count that as a breaking change.",
		Fix:         "Ignore unknown fields when you parse or validate the event.",
		Cost:        harness.Cost{Requests: 3, Events: 3},
		Run:         acceptUnknownFields,
	}, {
		ID: "receiver.accept.unknown-type", Level: harness.Should,
		Requirement: "An event of an unknown type is acknowledged.",
		Why:         "Otherwise the provider retries it for days, and may disable the endpoint.",
		Fix:         "Answer 2xx to a type that you do not handle, and do nothing.",
		Run:         acceptUnknownType,
	}, {
		ID: "receiver.accept.unknown-version", Level: harness.Should,
		Requirement: "An event in an unsupported version of the format has no effect, and causes no error.",
		Why:         "Its fields may have changed their meaning.",
		Fix:         "Check the event's version before the handler runs, and set aside one that you do not support.",
		Needs:       harness.Effects,
		Unless: func(r *harness.Receiver) string {
			return unless(!r.Template().New().Set(r.Scheme().Definition().Event.SchemaPath, "1"), "the event does not state the version of its format")
		},
		Run: acceptUnknownVersion,
	}, {
		ID: "receiver.accept.awkward-json", Level: harness.Should, Stage: harness.Final,
		Requirement: "Legal JSON that is hard to store is accepted.",
		Why:         "PostgreSQL's jsonb and text refuse an escaped NUL or half a surrogate pair, and users can type both.",
		Fix:         "Store the body as bytes, and clean text before it goes into a text column.",
		Needs:       harness.Disruptive,
		Unless:      func(r *harness.Receiver) string { return unless(r.Template().IsForm(), "the events are forms") },
		Run: accepting(func(*harness.Receiver) []variant {
			return []variant{{what: `an event whose text holds \u0000 and \ud800`, vector: "awkward-json", shape: func(e *harness.Event) {
				_, value := fragment("awkward-json")
				e.Text, e.Literal = strings.Trim(value, `"`), true
			}}}
		}),
	}, {
		ID: "receiver.accept.clock-skew", Level: harness.Must,
		Requirement: "A timestamp inside the window is accepted.",
		Why:         "Clocks differ, and requests wait in queues. Too tight a window refuses real events.",
		Fix:         "Allow the provider's tolerance, usually 5 minutes, in both directions. If yours is shorter on purpose, give --tolerance.",
		Cost:        harness.Cost{Requests: 3, Events: 3},
		Unless:      unlessTimestampIsSigned,
		Run:         accepting(skews),
	}, {
		ID: "receiver.accept.deadline", Level: harness.Must,
		Requirement: "The answer comes before the provider gives up.",
		Why:         "A late answer counts as a failure, so the provider sends the event again.",
		Fix:         "Store the event, answer, and do the work afterwards.",
		Run:         acceptDeadline,
	}, {
		ID: "receiver.accept.handshake", Level: harness.Should,
		Requirement: "The provider's set-up challenge is answered.",
		Why:         "A provider may not save or keep an endpoint that fails it.",
		Fix:         "Recognise the challenge before you handle events, and answer it as the provider documents.",
		Unless: func(r *harness.Receiver) string {
			return unless(r.Scheme().Facts().Handshake.Value == "", "the scheme has no set-up challenge")
		},
		Run: acceptHandshake,
	}}
}

// unless returns the reason why a scenario does not apply, if it does not.
func unless(inapplicable bool, reason string) string {
	if inapplicable {
		return reason
	}
	return ""
}

func unlessBytesAreSigned(r *harness.Receiver) string {
	return cmp.Or(
		unless(r.Template().IsForm(), "the scheme signs a form's values, not its bytes"),
		unless(r.Scheme().Facts().CanonicalJSON, "the provider's own libraries verify JSON that they have encoded again"))
}

// fragment returns the name and value of the JSON member that a published vector adds to its body.
func fragment(vector string) (name, value string) {
	gjson.Parse("{" + vectors.Fragment(vector) + "}").ForEach(func(key, member gjson.Result) bool {
		name, value = key.Str, member.Raw
		return false
	})
	return name, value
}

func withFragment(vector string) func(*harness.Event) {
	return func(e *harness.Event) { e.AddField(fragment(vector)) }
}

func withUnicode(e *harness.Event) {
	_, value := fragment("unicode")
	e.Text = gjson.Parse(value).Str
}

// spaced lays a JSON body out on several lines.
func spaced(body []byte) []byte { return []byte(gjson.GetBytes(body, "@pretty").Raw) }

// grow brings an event to about a size, with spaces where they are allowed, since no validation can object to those.
func grow(r *harness.Receiver, e *harness.Event, size int) {
	missing := max(size-len(e.Body()), 0)
	if unlessBytesAreSigned(r) != "" {
		e.AddField("zz_padding", `"`+strings.Repeat("x", missing/2)+`"`)
		return
	}
	e.Edit(func(body []byte) []byte { return slices.Concat(body[:1], bytes.Repeat([]byte(" "), missing), body[1:]) })
}

func renameHeaders(rename func(string) string) events.Twist {
	return events.After(func(request *events.Request) {
		for i := range request.Headers {
			request.Headers[i].Name = rename(request.Headers[i].Name)
		}
	})
}

func acceptStatus(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	success := r.Scheme().Facts().SuccessStatus
	if !success.Confirmed {
		r.Lower("The provider's rule is not confirmed.")
	}
	r.Sent("a valid event")
	answer := r.Deliver(ctx, r.NewEvent(ctx))
	expect2xx(ctx, g, r, answer)
	wanted := strings.ReplaceAll(strings.Trim(fmt.Sprint(success.Value), "[]"), " ", " or ")
	g.Expect(success.Value).To(gomega.ContainElement(answer.Status), harness.Say("status "+wanted, answer.String()))
	r.Saw(answer.String())
}

func acceptRawBytes(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	variants := []variant{
		{what: "JSON laid out on several lines, with a final line feed", vector: "trailing-newline", shape: func(e *harness.Event) { e.Edit(spaced) }},
		{what: `text with the escapes \/ and \u00e9`, vector: "raw-bytes", shape: func(e *harness.Event) { e.Text, e.Literal = `a\/b caf\u00e9 \u0041 <&>`, true }},
	}
	// The numbers need a field of their own. If the receiver refuses any added field, that is another scenario's finding.
	if takes(ctx, r, variant{what: "an added field, as a control", shape: func(e *harness.Event) { e.AddField("zz_raw", "1") }}) {
		variants = append(variants, variant{what: "unsorted keys, 1.0 and an integer of 20 digits", vector: "raw-bytes", shape: withFragment("raw-bytes")})
	}
	expectAccepted(ctx, g, r, variants...)
}

// takes reports whether the receiver accepts a variant, with no judgement.
func takes(ctx context.Context, r *harness.Receiver, v variant) bool {
	event := v.event(ctx, r)
	answer := r.Deliver(ctx, event, v.twists...)
	if !answer.Accepted() {
		r.Attribute(ctx, answer)
		return false
	}
	// Some receivers answer 200 to what they refuse.
	return !r.Unusual(event, answer) && !r.AwaitedEffects(ctx, event).Short()
}

func acceptSplitWrite(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	cut := events.After(func(request *events.Request) {
		wide := slices.IndexFunc(request.Body, func(b byte) bool { return b >= 0xf0 })
		if request.SplitAt = wide + 2; wide < 0 {
			request.SplitAt = len(request.Body) / 2
		}
	})
	v := twisted("a body in two writes", "", cut)
	// If the text is refused even in one piece, that is another scenario's finding.
	if takes(ctx, r, variant{what: "the same text in one write, as a control", shape: withUnicode}) {
		v.what, v.vector, v.shape = v.what+", cut inside a character", "unicode", withUnicode
	}
	expectAccepted(ctx, g, r, v)
}

func acceptLargeBody(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	const size = 255 << 10
	v := variant{what: "an event of 255 KiB", shape: func(e *harness.Event) { grow(r, e, size) }}
	// If a few spaces are refused too, that is another scenario's finding.
	if !takes(ctx, r, littlePadding(r)) {
		v.shape = func(e *harness.Event) { e.Text = strings.Repeat("x", max(size-len(e.Body()), 1)) }
	}
	expectAccepted(ctx, g, r, v)
}

func acceptUnknownFields(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	variants := []variant{{what: "an event with an added field", shape: func(e *harness.Event) {
		e.AddField("zz_added", `{"count":2,"flag":true,"list":["a",3],"word":"new"}`)
	}}}
	// The vector's values may not survive being parsed and encoded again, which is another scenario's finding.
	if takes(ctx, r, littlePadding(r)) {
		variants = append(variants, variant{what: "an event with added fields of other types", vector: "unknown-fields", shape: withFragment("unknown-fields")})
	}
	expectAccepted(ctx, g, r, variants...)
}

// littlePadding is a control that a receiver refuses if it verifies JSON that it has encoded again.
func littlePadding(r *harness.Receiver) variant {
	return variant{what: "a little padding, as a control", shape: func(e *harness.Event) { grow(r, e, len(e.Body())+8) }}
}

func acceptUnknownType(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	event := r.NewEvent(ctx)
	if !r.Template().Uses("type") && r.Scheme().Definition().Event.TypeHeader == "" {
		r.NotApplicable("the event does not state its type")
	}
	event.Type, event.Label, event.Text = "conform.unknown", "an event of an unknown type", plantedText(r)
	r.Sent("a valid event of type " + event.Type)
	answer := r.Offer(ctx, event)
	expect2xx(ctx, g, r, answer)
	r.Saw(answer.String())
}

func acceptUnknownVersion(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	event := r.NewEvent(ctx)
	event.Set(r.Scheme().Definition().Event.SchemaPath, "999")
	event.Label, event.Text = "an event in version 999", plantedText(r)
	r.Sent(fmt.Sprintf("a valid event whose field %q, the version of its format, is 999", r.Scheme().Definition().Event.SchemaPath))
	answer := r.Offer(ctx, event)
	if !answer.Accepted() {
		r.Attribute(ctx, answer)
	}
	// A 4xx is respectable: the provider keeps the event until the receiver can take it.
	g.Expect(answer.Accepted() || answer.Status/100 == 4).To(gomega.BeTrue(), harness.Say("a 2xx or 4xx answer", answer.String()))
	g.Expect(r.SettledEffects(ctx, event)).To(harness.NotHaveHappened())
	r.Saw(answer.String() + ", and no effect")
}

func skews(r *harness.Receiver) []variant {
	window := cmp.Or(tolerance(r), 5*time.Minute)
	// Any respectable window holds this much.
	near := min(window/5, 45*time.Second)
	variants := []variant{
		twisted(fmt.Sprintf("a timestamp %s old", near), "clock-skew", events.Shift(-near)),
		twisted(fmt.Sprintf("a timestamp %s ahead", near), "clock-skew-ahead", events.Shift(near)),
	}
	// The edge of a short window could be crossed by the request's own time in a queue.
	if far := window * 4 / 5; window >= time.Minute {
		variants = append(variants, twisted(fmt.Sprintf("a timestamp %s old", far), "window-edge", events.Shift(-far)).minorIf(r.Config().Tolerance == 0))
	}
	return variants
}

func acceptDeadline(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	known := r.Scheme().Facts().Deadline
	deadline := cmp.Or(r.Config().Deadline, known.Value, 10*time.Second)
	if r.Config().Deadline == 0 && (!known.Confirmed || known.Value == 0) {
		r.Lower("The provider's deadline is not confirmed; --deadline makes this a must.")
	}
	r.Sent("a valid event")
	answer := r.Deliver(ctx, r.NewEvent(ctx))
	if answer.Took > deadline {
		r.RetryAlone()
	}
	observed := fmt.Sprintf("%s after %s", answer, answer.Took.Round(time.Millisecond))
	g.Expect(answer.Took).To(gomega.BeNumerically("<=", deadline), harness.Say("an answer within "+deadline.String(), observed))
	expect2xx(ctx, g, r, answer)
	r.Saw(observed)
}

func acceptHandshake(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	challenge, _ := r.Scheme().NewChallenge(time.Now())
	r.Sent("a signed set-up challenge")
	answer := r.SendMessage(ctx, "the set-up challenge", signature.Message{ID: challenge.ID, Body: challenge.Body}, challenge.Headers)
	if answer.Shed() || answer.TimedOut() {
		r.Attribute(ctx, answer)
	}
	wrong := challenge.Check(r.Config().Secret, signature.Answer{Status: answer.Status, Header: answer.Header, Body: answer.Body})
	if wrong != nil && !r.Scheme().Facts().Handshake.Confirmed && answer.Header.Get("Webhook-Challenge-Response") == "" {
		r.NotApplicable("the scheme's challenge is optional, and the receiver does not take part")
	}
	g.Expect(wrong).To(gomega.Succeed(), harness.Say("the answer that the provider asks for", fmt.Sprintf("%s: %v", answer, wrong)))
	r.Saw(answer.String())
}
