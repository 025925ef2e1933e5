package scenarios

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
)

const (
	fixVerify  = "Verify every request before anything else, and stop if verification fails or throws."
	whyForgery = "Anyone who knows the URL could then cause the effect."
)

func receiverSignature() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.signature.missing", Level: harness.Must,
		Requirement: "A request that lacks a signed header is refused.",
		Why:         "Code that verifies only when the header is there lets an unsigned request through. " + whyForgery,
		Fix:         "Treat a missing header as a failed verification.",
		Cost:        harness.Cost{Requests: 4},
		Run:         refusing(missingHeaders),
	}, {
		ID: "receiver.signature.empty", Level: harness.Must,
		Requirement: "An empty signature is refused.",
		Why:         "An empty string is false in many languages, and is a prefix of every signature. " + whyForgery,
		Fix:         "Treat an empty header, or an empty signature in it, as a failed verification.",
		Cost:        harness.Cost{Requests: 2},
		Run: refusing(func(*harness.Receiver) []variant {
			return []variant{
				twisted("an empty signature header", "empty-header", headerValue("")),
				twisted("an empty signature in a well-formed header", "empty-signature", offered(func(_, _ string) string { return "" })),
			}
		}),
	}, {
		ID: "receiver.signature.malformed", Level: harness.Must,
		Requirement: "A malformed signature header is refused.",
		Why:         "A parser that finds nothing to compare, or whose exception is swallowed, may let the request through.",
		Fix:         "Treat a header that you cannot parse as a failed verification.",
		Cost:        harness.Cost{Requests: 5},
		Run: refusing(func(*harness.Receiver) []variant {
			// How these are refused is wrong-length's to judge. That they are refused is a must.
			awkward := awkwardSignatures()
			for i := range awkward {
				awkward[i].anyRefusal = true
			}
			return append([]variant{
				twisted(`the signature header "garbage"`, "malformed-signature", headerValue("garbage")),
				twisted("a signature header of separators alone", "malformed-signature", headerValue(",=,;=; ,")),
				twisted("a signature that is neither hex nor base64", "malformed-signature", undecodable()),
			}, awkward...)
		}),
	}, {
		ID: "receiver.signature.truncated", Level: harness.Must,
		Requirement: "A part of the right signature is refused.",
		Why:         "A comparison that stops at the shorter value, or looks only at the start, can be guessed.",
		Fix:         "Compare whole signatures exactly, with your language's constant-time comparison.",
		Cost:        harness.Cost{Requests: 4},
		Run: refusing(func(r *harness.Receiver) []variant {
			variants := []variant{
				// Multiples of four characters are whole bytes in both hex and base64.
				twisted("the first half of the right signature", "truncated-signature", offered(func(right, _ string) string { return right[:len(right)/8*4] })),
				twisted("the first four characters of the right signature", "truncated-signature", offered(func(right, _ string) string { return right[:4] })),
				twisted("the right signature with its last bit changed", "last-bit", offered(func(right, wrong string) string {
					raw, err := r.Scheme().Decode(right)
					if err != nil {
						return wrong
					}
					raw[len(raw)-1] ^= 1
					return r.Scheme().Encode(raw)
				})),
			}
			if strings.HasPrefix(r.Scheme().Definition().Encoding, "base64") {
				// In base64 that is another value. It leaves far too much to guess, so it only warns.
				variants = append(variants, twisted("the right signature in lower case", "", offered(func(right, wrong string) string {
					if lower := strings.ToLower(right); lower != right {
						return lower
					}
					return wrong
				})).minorIf(true))
			}
			return variants
		}),
	}, {
		ID: "receiver.signature.wrong-length", Level: harness.Should,
		Requirement: "A signature of the wrong length or alphabet is refused cleanly.",
		Why:         "Node's timingSafeEqual throws on unequal lengths, and Python's compare_digest on text beyond ASCII.",
		Fix:         "Decode the signature to bytes and check its length before you compare.",
		Cost:        harness.Cost{Requests: 2},
		Run:         refusing(func(*harness.Receiver) []variant { return awkwardSignatures() }),
	}, {
		ID: "receiver.signature.wrong-secret", Level: harness.Must,
		Requirement: "A signature made with another secret is refused.",
		Why:         whyForgery,
		Fix:         fixVerify + " Check that the code returns after it sends the refusal.",
		Cost:        harness.Cost{Requests: 1},
		Run: refusing(func(r *harness.Receiver) []variant {
			r.NeedsNoSecret()
			return []variant{forgery()}
		}),
	}, {
		ID: "receiver.signature.empty-key", Level: harness.Must,
		Requirement: "A signature made with an empty key is refused.",
		Why:         "An unset variable, often the one for the previous secret, becomes a key that everybody knows.",
		Fix:         "Leave empty secrets out of those that you try, and refuse to start with none.",
		Cost:        harness.Cost{Requests: 1},
		Unless:      unlessSecretIsShared,
		Run: refusing(func(r *harness.Receiver) []variant {
			r.NeedsNoSecret()
			return []variant{twisted("a signature made with an empty key", "empty-key", events.Key(nil))}
		}),
	}, {
		ID: "receiver.signature.tampered-body", Level: harness.Must,
		Requirement: "A body other than the one that was signed is refused.",
		Why:         "Otherwise one captured request lets its holder send any content.",
		Fix:         "Verify the signature over the whole raw body.",
		Cost:        harness.Cost{Requests: 1},
		Run:         signatureTamperedBody,
	}, {
		ID: "receiver.signature.whitespace", Level: harness.Must,
		Requirement: "A body that differs from the signed one only in spacing is refused.",
		Why:         "A receiver that takes it verifies its own reading of the body, and not what it was sent.",
		Fix:         fixRawBody + " Do not trim them.",
		Cost:        harness.Cost{Requests: 2},
		Unless:      unlessBytesAreSigned,
		Run: refusing(func(*harness.Receiver) []variant {
			return []variant{
				twisted("a space added inside the body after signing", "whitespace", events.After(func(request *events.Request) {
					request.Body = slices.Concat(request.Body[:1], []byte(" "), request.Body[1:])
				})),
				twisted("a line feed added after signing", "whitespace", events.After(func(request *events.Request) {
					request.Body = slices.Concat(request.Body, []byte("\n"))
				})),
			}
		}),
	}, {
		ID: "receiver.signature.tampered-timestamp", Level: harness.Must,
		Requirement: "A timestamp other than the one that was signed is refused.",
		Why:         "Otherwise an old request can be replayed for ever, under a new time.",
		Fix:         "Put the header's timestamp into the text that you verify.",
		Cost:        harness.Cost{Requests: 1},
		Unless:      unlessTimestampIsSigned,
		Run: refusing(func(*harness.Receiver) []variant {
			return []variant{twisted("a timestamp changed after signing", "tampered-timestamp", events.SignedAs(func(in *signature.Input) {
				ticks, _ := strconv.ParseInt(in.Timestamp, 10, 64) // conform wrote it
				in.Timestamp = strconv.FormatInt(ticks-1, 10)
			}))}
		}),
	}, {
		ID: "receiver.signature.tampered-id", Level: harness.Must,
		Requirement: "An event id other than the one that was signed is refused.",
		Why:         "Otherwise a captured request gets past deduplication, under a new id.",
		Fix:         "Put the id by which you deduplicate into the text that you verify.",
		Cost:        harness.Cost{Requests: 3, Events: 1},
		Unless: func(r *harness.Receiver) string {
			return unless(!r.Scheme().Facts().SignsID, "the scheme signs no event id")
		},
		Run: signatureTamperedID,
	}, {
		ID: "receiver.signature.unknown-version", Level: harness.Must,
		Requirement: "A signature under an unknown version label does not count.",
		Why:         "A receiver that skips or trusts what it does not know can be downgraded.",
		Fix:         "Check only the signatures of the version that you know, and refuse a request that has none.",
		Cost:        harness.Cost{Requests: 2},
		Unless: func(r *harness.Receiver) string {
			return unless(r.Scheme().Facts().Label == "", "the scheme's signatures have no version label")
		},
		Run: refusing(unknownLabels),
	}, {
		ID: "receiver.signature.several", Level: harness.Must,
		Requirement: "Of several signatures, one right one is enough, wherever it stands.",
		Why:         "While a secret is being rotated, the provider signs with both.",
		Fix:         "Try every signature in the header. Accept the request if one matches, and stop if none does.",
		Cost:        harness.Cost{Requests: 3, Events: 2},
		Unless: func(r *harness.Receiver) string {
			return unless(!r.Scheme().Facts().Several.Value, "the scheme sends one signature")
		},
		Run: signatureSeveral,
	}, {
		ID: "receiver.signature.no-leak", Level: harness.Must,
		Requirement: "No answer shows the secret or the expected signature.",
		Why:         "Whoever sent the request could send it again with the signature that they were shown.",
		Fix:         "Refuse with a fixed message, turn debug pages off, and compute a challenge's HMAC only for a signed request.",
		Cost:        harness.Cost{Requests: 10},
		Unless:      unlessSecretIsShared,
		Run:         signatureNoLeak,
	}}
}

func unlessSecretIsShared(r *harness.Receiver) string {
	return unless(r.Scheme().Asymmetric(), "the receiver holds only a public key")
}

func forgery() variant {
	return twisted("a signature made with another secret", "wrong-secret", events.WrongSecret())
}

func headerValue(value string) events.Twist {
	return events.Rewrite(func(string) string { return value })
}

func offered(choose func(right, wrong string) string) events.Twist {
	return events.Offer(func(right, wrong string) []string { return []string{choose(right, wrong)} })
}

func undecodable() events.Twist {
	return offered(func(right, _ string) string { return strings.Repeat("!", len(right)) })
}

// awkwardSignatures are those on which a constant-time comparison throws.
func awkwardSignatures() []variant {
	return []variant{
		twisted("a signature that is too long", "wrong-length", offered(func(_, wrong string) string { return wrong[:8] + wrong })),
		twisted("a signature with a character beyond ASCII", "non-ascii-signature", offered(func(_, wrong string) string { return "é" + wrong[2:] })),
	}
}

func missingHeaders(r *harness.Receiver) []variant {
	r.NeedsNoSecret()
	carriers, required := events.SignatureHeaders(r.Scheme()), r.Scheme().Facts().RequiredHeaders
	variants := []variant{twisted("a request with no "+strings.Join(carriers, " or "), "missing-signature", events.Without(carriers...))}
	for _, name := range required[:len(required)-1] {
		vector := "missing-timestamp"
		if name == r.Scheme().Definition().IDHeader {
			vector = "missing-id"
		}
		// The signature is wrong too. A right one might be verified honestly, from the body's copy of the missing value.
		variants = append(variants, twisted("a forgery with no "+name, vector, events.WrongSecret(), events.Without(name)))
	}
	if len(required) > 1 {
		variants = append(variants, twisted("a request with none of the scheme's headers", "", events.Without(slices.Concat(required, carriers)...)))
	}
	if len(carriers) > 1 {
		variants = append(variants,
			twisted("a wrong SHA-1 signature alone", "", events.WrongSecret(), events.Without(carriers[0])),
			twisted("the older SHA-1 signature alone", "sha1-only", events.Without(carriers[0])).minorIf(true))
	}
	return variants
}

// unknownLabels tells a receiver that skips verification from one that only ignores the label.
func unknownLabels(r *harness.Receiver) []variant {
	facts := r.Scheme().Facts()
	label := strings.NewReplacer("1", "0", "0", "9", "2", "9").Replace(facts.Label)
	if label == facts.Label {
		label += "9"
	}
	return []variant{
		twisted("a wrong signature labelled "+label, "", events.WrongSecret(), events.Label(label)),
		// Where there is one signature and one algorithm, there is nothing to be downgraded to.
		twisted("the right signature labelled "+label, "unknown-version", events.Label(label)).minorIf(!facts.Several.Value),
	}
}

func signatureTamperedBody(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	// The ordinary body is the one that is sent, so that nothing but the signature gives cause to refuse it.
	var signed []byte
	v := twisted("a body whose text was changed after signing", "tampered-body", events.SignedAs(func(in *signature.Input) { in.Body = signed }))
	v.shape = func(e *harness.Event) {
		other := *e.Event
		other.Text = "tost"
		signed = other.Body()
	}
	expectRefused(ctx, g, r, v)
}

func signatureTamperedID(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	var signed *events.Event
	v := twisted("an event id changed after signing", "tampered-id", events.SignedAs(func(in *signature.Input) {
		if r.Scheme().Facts().SignsIDHeader {
			in.ID = signed.ID()
		} else {
			in.Body = signed.Body()
		}
	}))
	v.shape = func(e *harness.Event) {
		signed = e.Renamed()
		if signed.ID() == e.ID() || !r.Scheme().Facts().SignsIDHeader && bytes.Equal(signed.Body(), e.Body()) {
			r.NotApplicable("the event has no id of its own")
		}
	}
	expectRefused(ctx, g, r, v)
	// A receiver may verify the body's copy of the id. That is sound only if it deduplicates by that copy too.
	if r.Scheme().Facts().SignsIDHeader && r.HasProbe() {
		expectNoEffectUnderNewID(ctx, g, r)
	}
}

func signatureSeveral(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	expectRefused(ctx, g, r, twisted("two wrong signatures", "several-wrong", events.WrongSecret(), events.Offer(func(a, b string) []string { return []string{a, b} })))
	lenient := !r.Scheme().Facts().Several.Confirmed
	expectAccepted(ctx, g, r,
		twisted("the right signature, then a wrong one", "several-first", events.Offer(func(right, wrong string) []string { return []string{right, wrong} })).minorIf(lenient),
		twisted("a wrong signature, then the right one", "several-last", events.Offer(func(right, wrong string) []string { return []string{wrong, right} })).minorIf(lenient))
}

func signatureNoLeak(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	// Whatever makes the verifier throw may bring up a debug page, with its local variables.
	variants := append(awkwardSignatures(),
		forgery(),
		twisted("an empty signature", "empty-signature", offered(func(_, _ string) string { return "" })),
		twisted("a signature that is neither hex nor base64", "malformed-signature", undecodable()),
		twisted("no signature", "missing-signature", events.Without(events.SignatureHeaders(r.Scheme())...)),
		twisted("a malformed signature header", "malformed-signature", headerValue("garbage")),
		twisted("a short signature", "truncated-signature", offered(func(_, wrong string) string { return wrong[:8] })),
		twisted("a stale forgery", "", events.WrongSecret(), events.Shift(-24*time.Hour)),
	)
	var answers [][]byte
	for _, v := range variants {
		r.Sent(v.what)
		answer := r.Forge(ctx, v.event(ctx, r), v.twists...)
		g.Expect(answer.ShowsSignature).To(gomega.BeFalse(), harness.Say("a refusal that gives nothing away", "the answer shows the expected signature: "+answer.String()))
		if answer.Status != 0 {
			answers = append(answers, answer.Text())
		}
	}
	r.Sent(listed(variants))
	if len(answers) == 0 {
		r.Abort(fmt.Errorf("none of the %d requests got an answer to search", len(variants)))
	}
	expectNoSecret(g, r, bytes.Join(answers, nil), "an answer")
	expectNoOracle(ctx, g, r)
	r.Saw(fmt.Sprintf("nothing in the headers or bodies of %d answers", len(answers)))
}

// expectNoSecret searches a text for the run's secrets.
func expectNoSecret(g gomega.Gomega, r *harness.Receiver, text []byte, where string) {
	found, sure := leaksSecret(r, text)
	if found && !sure {
		r.NotChecked("the secret is short or a plain word, and "+where+" holds that text, perhaps by chance", "Use a long, random secret.")
	}
	g.Expect(found).To(gomega.BeFalse(), harness.Say("no secret", where+" shows the secret"))
}

func leaksSecret(r *harness.Receiver, text []byte) (found, sure bool) {
	config := r.Config()
	return redact.Leak(text, config.Secret, config.PreviousSecret, config.RetiredSecret)
}

// expectNoOracle sends an unsigned challenge whose token is the text that a delivery signs. Its HMAC is that delivery's signature.
func expectNoOracle(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	scheme := r.Scheme()
	layout := map[string]string{
		"token": `{"type":"webhook.verification","verification_token":%s}`,
		"zoom":  `{"event":"endpoint.url_validation","payload":{"plainToken":%s}}`,
	}[scheme.Facts().Handshake.Value]
	if layout == "" {
		return
	}
	delivery := scheme.Input(signature.Message{ID: "evt_oracle", Body: []byte("{}")})
	key, err := scheme.Key(r.Config().Secret)
	r.Abort(err)
	wanted, err := scheme.SignRaw(key, delivery)
	r.Abort(err)
	token, err := json.Marshal(string(scheme.SignedBytes(delivery)))
	r.Abort(err)

	r.Sent("an unsigned set-up challenge, whose token is the text that a delivery signs")
	answer := r.SendMessage(ctx, "an unsigned challenge", signature.Message{ID: "evt_oracle", Body: fmt.Appendf(nil, layout, token)},
		signature.Headers{{Name: "Content-Type", Value: "application/json"}}, events.Without(events.SignatureHeaders(scheme)...),
		events.After(func(request *events.Request) { request.Genuine = append(request.Genuine, wanted) }))
	g.Expect(answer.ShowsSignature).To(gomega.BeFalse(), harness.Say("no HMAC for an unsigned request", "the answer holds that delivery's signature: "+answer.String()))
}
