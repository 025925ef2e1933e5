package sdks

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-github/v93/github"
	"github.com/slack-go/slack/slackevents"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v87/webhook"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

// parser turns a verified request into the id of an event to act on. With no id there is nothing to do.
type parser func(w http.ResponseWriter, r *http.Request, body []byte, secret string) (id string, err error)

func byPath(s *signature.Scheme) parser {
	return func(_ http.ResponseWriter, r *http.Request, body []byte, _ string) (string, error) {
		if version := s.Field(body, s.Definition().Event.SchemaPath); version != "" && version != "1" {
			return "", nil
		}
		return s.EventID(r.Header, body), nil
	}
}

func parsers() map[*signature.Scheme]parser {
	return map[*signature.Scheme]parser{
		signature.Standard: func(w http.ResponseWriter, r *http.Request, body []byte, secret string) (string, error) {
			if challenge := r.Header.Get("webhook-challenge"); challenge != "" {
				w.Header().Set("webhook-challenge-response", must(standardwebhooks.NewWebhook(secret)).EndpointVerificationResponse(challenge))
				return "", nil
			}
			var event struct {
				Type    string
				Version int
			}
			if err := json.Unmarshal(body, &event); err != nil || event.Type != "invoice.paid" || event.Version > 1 {
				return "", err
			}
			return r.Header.Get("webhook-id"), nil
		},
		signature.Stripe: func(_ http.ResponseWriter, r *http.Request, body []byte, secret string) (string, error) {
			event, err := stripe.ConstructEvent(body, r.Header.Get("Stripe-Signature"), secret)
			if err != nil || event.Type != "customer.created" {
				return "", err
			}
			return event.ID, nil
		},
		signature.GitHub: func(_ http.ResponseWriter, r *http.Request, body []byte, _ string) (string, error) {
			if github.WebHookType(r) != "issues" {
				return "", nil
			}
			_, err := github.ParseWebHook("issues", body)
			return github.DeliveryID(r), err
		},
		signature.Slack: func(w http.ResponseWriter, _ *http.Request, body []byte, _ string) (string, error) {
			event, _ := slackevents.ParseEvent(body, slackevents.OptionNoVerifyToken()) // its error is for types that it does not know
			switch data := event.Data.(type) {
			case *slackevents.EventsAPIURLVerificationEvent:
				_, err := io.WriteString(w, data.Challenge)
				return "", err
			case *slackevents.EventsAPICallbackEvent:
				return data.EventID, nil
			}
			return "", nil
		},
		signature.Svix:     byPath(signature.Svix),
		signature.SendGrid: byPath(signature.SendGrid),
		signature.Discord: func(w http.ResponseWriter, _ *http.Request, body []byte, _ string) (string, error) {
			w.WriteHeader(http.StatusNoContent)
			return string(body), nil // its events have no id
		},
		signature.Twilio: func(_ http.ResponseWriter, _ *http.Request, body []byte, _ string) (string, error) {
			form, err := url.ParseQuery(string(body))
			if form.Get("MessageStatus") != "delivered" {
				return "", err
			}
			return form.Get("MessageSid"), err
		},
	}
}

// app verifies with a provider's library, and has one effect for each event id.
type app struct {
	library sdk
	parse   parser
	secret  string

	mu      sync.Mutex
	effects map[string]string
}

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 2<<20))
	if err != nil {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		return
	}
	if a.library.verify(a.secret, signature.Request{URL: "http://" + r.Host + r.RequestURI, Header: r.Header, Body: body}) != nil {
		http.Error(w, "bad signature", http.StatusUnauthorized)
		return
	}
	for _, item := range a.library.scheme.Items(body) {
		id, err := a.parse(w, r, item, a.secret)
		if err != nil {
			http.Error(w, "bad event", http.StatusBadRequest)
		} else if id != "" {
			a.mu.Lock()
			a.effects[id] = cmp.Or(a.effects[id], string(item))
			a.mu.Unlock()
		}
	}
}

func (a *app) count(_ context.Context, marker string) (n int, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, effect := range a.effects {
		if strings.Contains(effect, marker) {
			n++
		}
	}
	return n, nil
}

func TestReceiversOnTheLibrariesAreCertified(t *testing.T) {
	for _, library := range sdks() {
		t.Run(library.scheme.Name(), func(t *testing.T) {
			t.Parallel()
			secret, public := library.scheme.GenerateSecret()
			a := &app{library: library, parse: parsers()[library.scheme], secret: string(public), effects: map[string]string{}}
			config := harness.ReceiverConfig{Handler: a, Secret: secret, Effects: a.count} // the scheme is left to be found
			report := scenarios.TestReceiver(t, config)
			if report.Verdict != harness.Certified || report.Scheme != library.scheme.Name() {
				t.Errorf("%s as %s", report.Verdict, report.Scheme)
			}
		})
	}
}
