package signature

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/tidwall/gjson"
)

func handshakes() []string {
	return []string{"token", "challenge-header", "slack", "zoom", "discord", "ping"}
}

const (
	challengeHeader = "Webhook-Challenge"
	responseHeader  = "Webhook-Challenge-Response"
	// maxToken keeps an endpoint from being used to reflect large texts.
	maxToken = 1024
)

// Challenge is a set-up request, still to be signed with its ID and Body. Headers includes Content-Type.
type Challenge struct {
	ID      string
	Headers Headers
	Body    []byte

	scheme *Scheme
	token  string
}

// Answer is a receiver's reply to a challenge.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Write sends the answer.
func (a Answer) Write(w http.ResponseWriter) {
	maps.Copy(w.Header(), a.Header)
	w.WriteHeader(a.Status)
	_, _ = w.Write(a.Body) // a sender that has hung up asks again
}

// NewChallenge makes a fresh challenge, if the scheme has a handshake.
func (s *Scheme) NewChallenge(now time.Time) (Challenge, bool) {
	c := Challenge{ID: "evt_" + rand.Text(), Headers: Headers{{"Content-Type", jsonType}}, scheme: s, token: rand.Text()}
	stamp := now.UTC().Format(time.RFC3339)
	switch s.def.Handshake {
	case "token":
		c.Body = fmt.Appendf(nil, `{"id":%q,"type":"webhook.verification","version":1,"created_at":%q,"verification_token":%q}`, c.ID, stamp, c.token)
	case "challenge-header":
		c.token = base64.StdEncoding.EncodeToString(randomBytes(32))
		c.Headers = append(c.Headers, Header{strings.ToLower(challengeHeader), c.token})
		c.Body = fmt.Appendf(nil, `{"id":%q,"type":"webhook.verification","timestamp":%q,"data":{}}`, c.ID, stamp)
	case "slack":
		c.Body = fmt.Appendf(nil, `{"token":"conform","challenge":%q,"type":"url_verification"}`, c.token)
	case "zoom":
		c.Body = fmt.Appendf(nil, `{"payload":{"plainToken":%q},"event_ts":%d,"event":"endpoint.url_validation"}`, c.token, now.UnixMilli())
	case "discord":
		c.Body = []byte(`{"version":1,"application_id":"1","type":0}`)
	case "ping":
		c.ID = uuid.NewV4().String()
		c.Headers = append(c.Headers, Header{"X-GitHub-Event", "ping"})
		c.Body = fmt.Appendf(nil, `{"zen":%q,"hook_id":1,"hook":{"id":1,"type":"Repository","active":true}}`, c.token)
	default:
		return Challenge{}, false
	}
	return c, true
}

// Check says what is wrong with an answer, if anything. The secret is the one that signed the challenge.
func (c Challenge) Check(secret Secret, a Answer) error {
	key, err := c.scheme.Key(secret)
	if err != nil {
		return err
	}
	if a.Status/100 != 2 {
		return fmt.Errorf("the challenge was answered with status %d", a.Status)
	}
	ok, want := true, ""
	switch proof := hex.EncodeToString(mac256(key, c.token)); c.scheme.def.Handshake {
	case "token":
		ok = json.Valid(a.Body) && (holds(a.Body, c.token) || holds(a.Body, proof))
		want = "JSON that repeats verification_token or gives its HMAC"
	case "challenge-header":
		ok = hmac.Equal([]byte(headerValue(a.Header, responseHeader)), []byte(challengeResponse(key, c.token)))
		want = "the right webhook-challenge-response header"
	case "slack":
		text := strings.TrimSpace(string(a.Body))
		ok = text == c.token || text == "challenge="+c.token || gjson.Get(text, "challenge").Str == c.token
		want = "the value of challenge"
	case "zoom":
		ok = gjson.GetBytes(a.Body, "plainToken").Str == c.token && hmac.Equal([]byte(gjson.GetBytes(a.Body, "encryptedToken").Str), []byte(proof))
		want = "JSON with plainToken and the right encryptedToken"
	case "discord":
		ok, want = a.Status == http.StatusNoContent, "status 204"
	}
	if !ok {
		return errors.New("the answer to the challenge lacks " + want)
	}
	return nil
}

// holds reports whether a JSON text has a string of letters and digits, at any depth.
func holds(body []byte, text string) bool { return strings.Contains(string(body), `"`+text+`"`) }

// IsChallenge reports whether a request is the scheme's set-up challenge. It verifies nothing.
func (s *Scheme) IsChallenge(header http.Header, body []byte) bool {
	_, ok := s.challengeToken(header, body)
	return ok
}

func (s *Scheme) challengeToken(header http.Header, body []byte) (token string, ok bool) {
	text := func(path string) string { return gjson.GetBytes(body, path).Str }
	switch s.def.Handshake {
	case "token":
		if text("type") == "webhook.verification" {
			if token = text("verification_token"); token == "" {
				token = text("data.verification_token")
			}
		}
	case "challenge-header":
		token = headerValue(header, challengeHeader)
		return token, token != "" // it is not reflected, and a request that has one is never a delivery
	case "slack":
		if isFormBody("", body) {
			check, _ := formValue(body, "ssl_check")
			return "", check == "1"
		}
		if text("type") == "url_verification" {
			token = text("challenge")
		}
	case "zoom":
		if text("event") == "endpoint.url_validation" {
			token = text("payload.plainToken")
		}
	case "discord":
		// Type 1 is a ping among interactions, but an event among webhook events.
		kind := gjson.GetBytes(body, "type").Raw
		return kind, kind == "0" || kind == "1" && !gjson.GetBytes(body, "event").Exists()
	case "ping":
		return "", headerValue(header, "X-Github-Event") == "ping"
	}
	return token, token != "" && len(token) <= maxToken
}

// Echo answers a challenge as well as one can with no secret, and verifies nothing. It suits a test endpoint;
// a receiver uses [Verifier.Answer].
func (s *Scheme) Echo(header http.Header, body []byte) (Answer, bool) {
	token, ok := s.challengeToken(header, body)
	if !ok {
		return Answer{}, false
	}
	return s.answer(token, nil), true
}

// Answer answers a challenge. If it returns false, treat the request like any other: it is no challenge, or one
// whose signature should be refused.
//
// It is never an oracle: the signing key is used only for a verified request, and never over text that could be a
// delivery's signed bytes. Standard Webhooks' response is under a derived key, and is given whatever the signature.
func (v *Verifier) Answer(r Request, now time.Time) (Answer, bool) {
	s := v.scheme
	token, ok := s.challengeToken(r.Header, r.Body)
	if !ok {
		return Answer{}, false
	}
	verified, err := v.Verify(r, now)
	var key []byte
	switch kind := s.def.Handshake; {
	case kind == "challenge-header":
		key = v.key(0) // the specification asks for the newest
	case err == nil && !s.Asymmetric() && !s.couldBeSigned(token):
		key = v.key(verified.Secret)
	case err != nil && kind != "token":
		return Answer{}, false
	}
	return s.answer(token, key), true
}

// couldBeSigned reports whether text has all the fixed pieces of the signed text.
func (s *Scheme) couldBeSigned(text string) bool {
	return !slices.ContainsFunc(s.signed, func(piece string) bool {
		return !placeholder.MatchString(piece) && !strings.Contains(text, piece)
	})
}

func (s *Scheme) answer(token string, key []byte) Answer {
	a := Answer{Status: http.StatusOK, Header: http.Header{"Content-Type": {jsonType}, "X-Content-Type-Options": {"nosniff"}}}
	reply := func(tokenName, proofName string) {
		members := map[string]string{tokenName: token}
		if key != nil && proofName != "" {
			members[proofName] = hex.EncodeToString(mac256(key, token))
		}
		a.Body, _ = json.Marshal(members) // strings always encode
	}
	switch kind := s.def.Handshake; {
	case kind == "token":
		reply("verification_token", "hmac")
	case kind == "zoom":
		reply("plainToken", "encryptedToken")
	case kind == "slack" && token != "":
		reply("challenge", "")
	case kind == "challenge-header" && key != nil:
		a.Header.Set(responseHeader, challengeResponse(key, token))
	case kind == "discord" && token == "0":
		a.Status = http.StatusNoContent
	case kind == "discord":
		a.Body = []byte(`{"type":1}`)
	}
	return a
}

func challengeResponse(key []byte, challenge string) string {
	return "v1," + base64.StdEncoding.EncodeToString(mac256(mac256(key, "wev-v1"), challenge))
}

func mac256(key []byte, text string) []byte {
	return signedText{body: []byte(text)}.sum(hmac.New(sha256.New, key), nil)
}
