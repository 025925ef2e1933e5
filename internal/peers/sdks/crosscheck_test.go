package sdks

import (
	"net/http"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/slack-go/slack/slackevents"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v87/webhook"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/reference/signature"
)

const address = "https://hooks.example.com/in?tenant=7"

// delivery is the scheme's default event, or a custom one, as our Signer signs it.
func delivery(s *signature.Scheme, custom events.Custom, secrets ...signature.Secret) signature.Request {
	e := must(events.NewTemplate(s, custom)).New()
	e.Text = `Zoë & "co" + 🎉`
	signed := must(must(s.NewSigner(secrets...)).Sign(signature.Message{ID: e.ID(), URL: address, Body: e.Body()}))
	return signature.Request{URL: signed.URL, Header: append(e.Headers(), signed.Headers...).HTTP(), Body: e.Body()}
}

func TestTheyAcceptWhatWeSign(t *testing.T) {
	for _, library := range sdks() {
		s := library.scheme
		private, public := s.GenerateSecret()
		previous, previousPublic := s.GenerateSecret()
		for _, custom := range []events.Custom{{}, {Body: []byte(`{"id":"{event_id}"}`)}} {
			r := delivery(s, custom, private, previous)
			if err := library.verify(string(public), r); err != nil {
				t.Errorf("%s: %v", library.module, err)
			}
			if err := library.verify(string(previousPublic), r); (err == nil) != s.Facts().Several.Value {
				t.Errorf("%s, with the previous secret: %v", library.module, err)
			}
			if r.Body = append(r.Body, 'x'); library.verify(string(public), r) == nil {
				t.Errorf("%s accepts a changed body", library.module)
			}
		}
	}
}

func TestWeAcceptWhatTheySign(t *testing.T) {
	for _, library := range sdks() {
		if library.sign == nil {
			continue
		}
		secret, _ := library.scheme.GenerateSecret()
		m := signature.Message{ID: "msg_1", Time: time.Now(), Body: []byte(`{"name": "Zoë 🎉"}`)}
		r := signature.Request{Header: library.sign(string(secret), m), Body: m.Body}
		if _, err := must(library.scheme.NewVerifier(secret)).Verify(r, m.Time); err != nil {
			t.Errorf("%s: %v", library.module, err)
		}
	}
}

func TestTheyParseOurDefaultEvents(t *testing.T) {
	const secret = "a secret"
	r := delivery(signature.Stripe, events.Custom{}, secret)
	if event, err := stripe.ConstructEvent(r.Body, r.Header.Get("Stripe-Signature"), secret); err != nil || event.ID != signature.Stripe.EventID(r.Header, r.Body) {
		t.Errorf("Stripe: id %q, %v", event.ID, err)
	}

	r = delivery(signature.GitHub, events.Custom{}, secret)
	if event := must(github.ParseWebHook(github.WebHookType(httpRequest(r)), r.Body)).(*github.IssuesEvent); event.GetAction() != "opened" {
		t.Errorf("GitHub: %+v", event)
	}
	if err := github.ValidateSignature(r.Header.Get(github.SHA1SignatureHeader), r.Body, []byte(secret)); err != nil {
		t.Errorf("GitHub's older signature: %v", err)
	}
	ping, _ := signature.GitHub.NewChallenge(time.Now())
	if _, ok := must(github.ParseWebHook(ping.Headers.HTTP().Get(github.EventTypeHeader), ping.Body)).(*github.PingEvent); !ok {
		t.Error("GitHub: no ping")
	}

	r = delivery(signature.Slack, events.Custom{}, secret)
	if _, ok := must(slackevents.ParseEvent(r.Body, slackevents.OptionNoVerifyToken())).InnerEvent.Data.(*slackevents.AppMentionEvent); !ok {
		t.Error("Slack: no mention")
	}
}

func TestStandardWebhooksChallengeBothWays(t *testing.T) {
	secret, _ := signature.Standard.GenerateSecret()
	theirs := must(standardwebhooks.NewWebhook(string(secret)))
	challenge, _ := signature.Standard.NewChallenge(time.Now())
	header := challenge.Headers.HTTP()

	response := http.Header{"Webhook-Challenge-Response": {theirs.EndpointVerificationResponse(header.Get("webhook-challenge"))}}
	if err := challenge.Check(secret, signature.Answer{Status: http.StatusNoContent, Header: response}); err != nil {
		t.Error("their answer:", err)
	}
	ours, _ := must(signature.Standard.NewVerifier(secret)).Answer(signature.Request{Header: header}, time.Now())
	if err := theirs.VerifyEndpointVerificationResponse(header.Get("webhook-challenge"), ours.Header.Get("webhook-challenge-response")); err != nil {
		t.Error("our answer:", err)
	}
}
