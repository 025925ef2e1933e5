package signature_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/reference/signature"
)

func TestHandshakes(t *testing.T) {
	for _, s := range signature.Builtin() {
		kind := s.Facts().Handshake.Value
		c, ok := s.NewChallenge(now)
		if ok != (kind != "") {
			t.Errorf("%s: a challenge: %t", s, ok)
		}
		if !ok {
			continue
		}
		private, public := s.GenerateSecret()
		stranger, _ := s.GenerateSecret()
		ask := func(key signature.Secret, c signature.Challenge) (signature.Answer, bool) {
			r := sign(s, key, string(c.Body), now)
			c.Headers.Apply(r.Header)
			return must(s.NewVerifier(public)).Answer(r, now)
		}
		answer, ok := ask(private, c)
		if err := c.Check(private, answer); !ok || err != nil {
			t.Errorf("%s: answered %t, %v", s, ok, err)
		}
		if _, ok := ask(stranger, c); ok != (kind == "token" || kind == "challenge-header") {
			t.Errorf("%s: a forged challenge is answered: %t", s, ok)
		}
		if err := c.Check(private, signature.Answer{Status: 200, Body: []byte("{}")}); (err == nil) != (kind == "ping") {
			t.Errorf("%s: a bare 200 gives %v", s, err)
		}
		if next, _ := s.NewChallenge(now); (next.Check(private, answer) == nil) != (kind == "ping" || kind == "discord") {
			t.Errorf("%s: an old answer fits a new challenge", s)
		}
		echo, ok := s.Echo(c.Headers.HTTP(), c.Body)
		if needsKey := kind == "zoom" || kind == "challenge-header"; !ok || (c.Check(private, echo) != nil) != needsKey {
			t.Errorf("%s: an echo gives %v", s, c.Check(private, echo))
		}
		if answer.Status = 500; c.Check(private, answer) == nil {
			t.Errorf("%s: a 500 passes", s)
		}
		if s.IsChallenge(http.Header{}, []byte(s.Definition().Event.Body)) {
			t.Errorf("%s: its event is taken for a challenge", s)
		}
	}
}

func TestAnswerIsNoOracle(t *testing.T) {
	bodyOnly := must(signature.New(signature.Definition{Base: "spatie", Handshake: "token"}))
	const token, zoom = `{"type":"webhook.verification","verification_token":%q}`, `{"event":"endpoint.url_validation","payload":{"plainToken":%q}}`
	for _, c := range []struct {
		scheme      *signature.Scheme
		body, token string
		signedWith  signature.Secret
		want        bool
	}{
		{signature.Timestamped, token, "abc", secret, true},
		{signature.Timestamped, token, "abc", "other", false},
		{signature.Timestamped, token, "1800000000." + event, secret, false},
		{signature.Versioned, token, "v1.1800000000." + event, secret, false},
		{bodyOnly, token, "abc", secret, false},
		{signature.Zoom, zoom, "abc", secret, true},
		{signature.Zoom, zoom, "abc", "other", false},
		{signature.Zoom, zoom, "v0:1800000000:" + event, secret, false},
	} {
		answer, _ := must(c.scheme.NewVerifier(secret)).Answer(sign(c.scheme, c.signedWith, fmt.Sprintf(c.body, c.token), now), now)
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(c.token))
		if got := bytes.Contains(answer.Body, fmt.Appendf(nil, "%x", mac.Sum(nil))); got != c.want {
			t.Errorf("%s, token %q: an HMAC is given: %t", c.scheme, c.token, got)
		}
	}
}

func TestOtherPings(t *testing.T) {
	if answer, _ := signature.Discord.Echo(nil, []byte(`{"id":"1","type":1}`)); answer.Status != 200 || string(answer.Body) != `{"type":1}` {
		t.Errorf("an interaction ping gets %+v", answer)
	}
	if signature.Discord.IsChallenge(nil, []byte(`{"type":1,"event":{}}`)) || !signature.Slack.IsChallenge(nil, []byte("ssl_check=1&token=x")) {
		t.Error("a Discord event is no ping, and Slack's ssl_check is one")
	}
	if signature.Slack.IsChallenge(nil, []byte(`{"type":"url_verification","challenge":"`+strings.Repeat("a", 2000)+`"}`)) {
		t.Error("a huge token would be reflected")
	}
}

func TestARequestWithAChallengeHeaderIsNeverADelivery(t *testing.T) {
	if !signature.Standard.IsChallenge(http.Header{"Webhook-Challenge": {strings.Repeat("a", 2000)}}, nil) {
		t.Error("a long challenge would be handled as an event")
	}
}
