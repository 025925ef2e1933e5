package sdks

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/google/go-github/v93/github"
	"github.com/sendgrid/sendgrid-go/helpers/eventwebhook"
	"github.com/slack-go/slack"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	stripe "github.com/stripe/stripe-go/v87/webhook"
	svix "github.com/svix/svix-webhooks/go"
	twilio "github.com/twilio/twilio-go/client"

	"github.com/webhook-conform/conform/reference/signature"
)

// sdk is a library, called as its own documentation shows.
type sdk struct {
	module string
	scheme *signature.Scheme
	verify func(secret string, r signature.Request) error
	// sign is nil if the library cannot sign.
	sign func(secret string, m signature.Message) http.Header
}

var errRefused = errors.New("refused")

func refusedUnless(ok bool) error {
	if ok {
		return nil
	}
	return errRefused
}

func httpRequest(r signature.Request) *http.Request {
	request := must(http.NewRequest(http.MethodPost, "/", bytes.NewReader(r.Body)))
	request.Header = r.Header
	return request
}

type standardLike interface {
	Verify(body []byte, header http.Header) error
	Sign(id string, at time.Time, body []byte) (string, error)
}

func standardSDK[W standardLike](module, family string, scheme *signature.Scheme, open func(string) (W, error)) sdk {
	return sdk{module, scheme,
		func(secret string, r signature.Request) error {
			webhook, err := open(secret)
			if err != nil {
				return err
			}
			return webhook.Verify(r.Body, r.Header)
		},
		func(secret string, m signature.Message) http.Header {
			return signature.Headers{
				{Name: family + "-id", Value: m.ID},
				{Name: family + "-timestamp", Value: strconv.FormatInt(m.Time.Unix(), 10)},
				{Name: family + "-signature", Value: must(must(open(secret)).Sign(m.ID, m.Time, m.Body))},
			}.HTTP()
		}}
}

func sdks() []sdk {
	return []sdk{
		standardSDK("github.com/standard-webhooks/standard-webhooks/libraries", "webhook", signature.Standard, standardwebhooks.NewWebhook),
		standardSDK("github.com/svix/svix-webhooks", "svix", signature.Svix, svix.NewWebhook),
		{"github.com/stripe/stripe-go/v87", signature.Stripe,
			func(secret string, r signature.Request) error {
				return stripe.ValidatePayload(r.Body, r.Header.Get("Stripe-Signature"), secret)
			},
			func(secret string, m signature.Message) http.Header {
				signed := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{Payload: m.Body, Secret: secret, Timestamp: m.Time})
				return http.Header{"Stripe-Signature": {signed.Header}}
			}},
		{module: "github.com/google/go-github/v93", scheme: signature.GitHub, verify: func(secret string, r signature.Request) error {
			_, err := github.ValidatePayload(httpRequest(r), []byte(secret))
			return err
		}},
		{module: "github.com/slack-go/slack", scheme: signature.Slack, verify: func(secret string, r signature.Request) error {
			verifier, err := slack.NewSecretsVerifier(r.Header, secret)
			if err != nil {
				return err
			}
			must(verifier.Write(r.Body))
			return verifier.Ensure()
		}},
		{module: "github.com/twilio/twilio-go", scheme: signature.Twilio, verify: func(secret string, r signature.Request) error {
			validator := twilio.NewRequestValidator(secret)
			return refusedUnless(validator.ValidateBody(r.URL, r.Body, r.Header.Get("X-Twilio-Signature")))
		}},
		{module: "github.com/sendgrid/sendgrid-go", scheme: signature.SendGrid, verify: func(secret string, r signature.Request) error {
			key, err := eventwebhook.ConvertPublicKeyBase64ToECDSA(secret)
			if err != nil {
				return err
			}
			ok, err := eventwebhook.VerifySignature(key, r.Body, r.Header.Get(eventwebhook.VerificationHTTPHeader), r.Header.Get(eventwebhook.TimestampHTTPHeader))
			return errors.Join(err, refusedUnless(ok))
		}},
		{module: "github.com/bwmarrin/discordgo", scheme: signature.Discord, verify: func(secret string, r signature.Request) error {
			return refusedUnless(discordgo.VerifyInteraction(httpRequest(r), ed25519.PublicKey(must(hex.DecodeString(secret)))))
		}},
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
