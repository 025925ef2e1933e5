package events_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
)

const target = "https://shop.example/webhook?site=1"

func Example() {
	const secret = "whsec_example"
	template, _ := events.NewTemplate(signature.Stripe, events.Custom{Type: "invoice.paid"})
	request, _ := template.New().Request(target, secret, events.Shift(-time.Hour))

	verifier, _ := signature.Stripe.NewVerifier(secret)
	_, err := verifier.Verify(signature.Request{Header: request.Headers.HTTP(), Body: request.Body}, time.Now())
	fmt.Println(errors.Is(err, signature.ErrTooOld))
	// Output: true
}

func TestEachSchemeSignsWhatItsVerifierReads(t *testing.T) {
	for _, scheme := range signature.Builtin() {
		t.Run(scheme.Name(), func(t *testing.T) {
			secret, public := scheme.GenerateSecret()
			verifier, err := scheme.NewVerifier(public)
			if err != nil {
				t.Fatal(err)
			}
			template, err := events.NewTemplate(scheme, events.Custom{})
			if err != nil {
				t.Fatal(err)
			}
			testenv.Property(t, func(t *rapid.T) {
				event := template.New()
				event.Text = "x" + rapid.String().Draw(t, "text")
				event.AddField("zz", `{"a":1}`)
				verify := func(twists ...events.Twist) (events.Request, error) {
					request, err := event.Request(target, secret, twists...)
					if err != nil {
						t.Fatal(err)
					}
					_, err = verifier.Verify(signature.Request{URL: request.URL, Header: request.Headers.HTTP(), Body: request.Body}, time.Now())
					return request, err
				}
				request, err := verify()
				if err != nil {
					t.Fatal(err)
				}
				if id := scheme.EventID(request.Headers.HTTP(), request.Body); id != event.ID() {
					t.Fatalf("the receiver reads the id %q, not %q", id, event.ID())
				}
				if text := scheme.Field(request.Body, scheme.Definition().Event.TextPath); text != event.Text {
					t.Fatalf("the text arrives as %q in %s", text, request.Body)
				}
				if !strings.Contains(string(request.Body), event.Marker) {
					t.Fatalf("no marker in %s", request.Body)
				}
				other := template.New().Body()
				for _, forge := range []events.Twist{events.WrongSecret(), events.SignedAs(func(in *signature.Input) { in.Body = other })} {
					if _, err := verify(forge); !errors.Is(err, signature.ErrMismatch) {
						t.Fatalf("a forgery gives %v", err)
					}
				}
			})
		})
	}
}

func TestCapturedPayloads(t *testing.T) {
	for _, c := range []struct {
		scheme  *signature.Scheme
		payload string
		// want holds paths and what must be there, with the event's placeholders.
		want map[string]string
	}{{
		signature.Stripe, "{\r\n \"id\": \"evt_1NG8Du2eZvKYlo2C\", \"created\": 1686089970, \"type\": \"checkout.session.completed\",\r\n" +
			`"data": {"object": {"id": "cs_test_a1B2c3D4", "url": "/pay/cs_test_a1B2c3D4", "name": "Zoë 🎉", "total": 1.50}}}`,
		map[string]string{
			"id": "evt_{marker}", "created": "{unix}", "type": "checkout.session.completed", "data.object.id": "cs_test_{marker}",
			"data.object.url": "/pay/cs_test_{marker}", "data.object.name": "Zoë 🎉",
		},
	}, {
		signature.GitHub, `{"action":"closed","issue":{"id":1,"body":"Hi","labels_url":"/labels{/name}","kind":"{type}"}}`,
		map[string]string{"issue.id": "{object_number}", "issue.body": "Hi {marker}", "issue.labels_url": "/labels{/name}"},
	}, {
		signature.GitHub, `{"ref":"refs/heads/main"}`, map[string]string{"conform_text": "{marker}"},
	}, {
		signature.SendGrid, `[{"sg_event_id":"abc","event":"open"},{"sg_event_id":"def"}]`, map[string]string{"#": "1", "0.sg_event_id": "sg_{marker}"},
	}, {
		signature.Standard, `{"id": "{event_id}", "n": {version}, "type": "order.paid"}`, map[string]string{"id": "{event_id}", "n": "1", "type": "order.paid"},
	}} {
		template, err := events.NewTemplate(c.scheme, events.Custom{Body: []byte(c.payload)})
		if err != nil {
			t.Errorf("%s: %v", c.payload, err)
			continue
		}
		event := template.New()
		body := string(event.Body())
		if !json.Valid([]byte(body)) || utf8.RuneCountInString(body) != len(body) || strings.Contains(body, "\n") {
			t.Errorf("not compact ASCII JSON: %s", body)
		}
		for path, want := range c.want {
			for name, value := range event.Values() {
				want = strings.ReplaceAll(want, "{"+name+"}", value)
			}
			if got := gjson.Get(body, path).String(); got != want {
				t.Errorf("%s is %q, not %q, in %s", path, got, want, body)
			}
		}
	}
}

func TestBadEvents(t *testing.T) {
	for body, want := range map[string]string{
		" \n":                              "is empty",
		"id: 1":                            "not a JSON object",
		"{\n\"id\": \"{event_id}\",\n}":    "line 3",
		`{"id":"same","note":"{marker}"}`:  "same id each time",
		`{"id":{event_id}}`:                "outside quotes",
		`{"id":"a","n":{version}}`:         "none for an id",
		`[1]`:                              "does not start with an object",
		"{\"id\":\"\xe9\"}":                "not UTF-8",
		strings.Repeat("[", 100_000) + "]": "not valid JSON",
	} {
		if _, err := events.NewTemplate(signature.Stripe, events.Custom{Body: []byte(body)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", body, err, want)
		}
	}
}

func TestATypeCannotBlowAnEventUp(t *testing.T) {
	custom := events.Custom{Body: []byte(`{"id":"{event_id}","x":"` + strings.Repeat("{type}", 5000) + `"}`), Type: strings.Repeat("a", 1000)}
	if _, err := events.NewTemplate(signature.Stripe, custom); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add([]byte(`{"id":"evt_12345678","type":"a","created":1,"data":{"object":{"id":7,"description":"x"}}}`), uint8(5))
	f.Add([]byte(`[{"sg_event_id":"{event_id}","n":{unix}}]`), uint8(12))
	f.Add([]byte(`MessageSid=SM12345678&MessageStatus=sent`), uint8(9))
	f.Fuzz(func(t *testing.T, body []byte, which uint8) {
		schemes := signature.Builtin()
		template, err := events.NewTemplate(schemes[int(which)%len(schemes)], events.Custom{Body: body})
		if err != nil {
			return
		}
		event := template.New()
		event.Text = `"é`
		event.AddField("zz", "1")
		if made := event.Body(); !strings.Contains(string(made), event.Marker) || !template.IsForm() && !json.Valid(made) {
			t.Fatalf("%q makes %q", body, made)
		}
	})
}
