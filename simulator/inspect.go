package simulator

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/reference/signature"
)

const (
	// maxExamined is the largest body that can be a challenge, and in which the cause of a mismatch is looked for.
	// Both make several copies of it.
	maxExamined = 1 << 20
	maxID       = 4 << 10 // a longer one is taken for no id
)

// A Verdict is the result of checking a request's signature. It is zero if the endpoint has no secret.
type Verdict struct {
	Scheme string    `json:"scheme"`
	Valid  bool      `json:"valid"`
	Reason string    `json:"reason,omitempty"`   // why not, briefly; Explain looks for the cause
	Time   time.Time `json:"timestamp,omitzero"` // the signed timestamp, if the signature itself is genuine
	Secret int       `json:"secret,omitempty"`   // the index of the secret that matched

	// Explanation is set only where Explain cannot look for it, as in a record that has left the process.
	Explanation signature.Explanation `json:"explanation,omitzero"`

	explain func(signature.Request, time.Time) signature.Explanation
}

// Checked reports whether there was a secret to check against.
func (v Verdict) Checked() bool { return v.Scheme != "" }

// forgoSearch settles the explanation of the failures for which Explain would try every usual mistake.
func (v *Verdict) forgoSearch(err error) {
	for cause, kind := range map[signature.Cause]error{
		signature.CauseMismatch: signature.ErrMismatch, signature.CauseMissing: signature.ErrMissing, signature.CauseMalformed: signature.ErrMalformed,
	} {
		if errors.Is(err, kind) {
			text := fmt.Sprintf("The signature is not valid (%v). In a body of over %s, no cause is looked for.", err, formatSize(maxExamined))
			v.explain, v.Explanation = nil, signature.Explanation{Cause: cause, Text: text}
		}
	}
}

// Signed returns the request in the form that package signature verifies.
func (r *Request) Signed() signature.Request {
	return signature.Request{URL: r.URL(), Header: r.Header, Body: r.Body}
}

// Explain says why the signature was valid or not on arrival, trying the usual mistakes to find the cause.
// It is zero if the signature was not checked.
func (r *Request) Explain() signature.Explanation {
	if r.Signature.explain == nil {
		return r.Signature.Explanation
	}
	return r.Signature.explain(r.Signed(), r.Arrived)
}

// signing is a scheme with its secrets, if any. Those live inside functions, where no dump of a record reaches them.
type signing struct {
	scheme   *signature.Scheme
	verifier *signature.Verifier
	explain  func(signature.Request, time.Time) signature.Explanation
}

func newSigning(scheme *signature.Scheme, secrets []signature.Secret) (*signing, error) {
	switch {
	case scheme == nil && len(secrets) > 0:
		return nil, errors.New("a secret needs a scheme")
	case scheme == nil:
		return nil, nil
	case len(secrets) == 0:
		return &signing{scheme: scheme}, nil
	}
	secrets = slices.Clone(secrets)
	verifier, err := scheme.NewVerifier(secrets...)
	return &signing{scheme, verifier, func(r signature.Request, now time.Time) (best signature.Explanation) {
		for _, secret := range secrets {
			if e := signature.Explain(scheme, secret, r, now); e.Valid() || best.Cause == "" || best.Cause == signature.CauseMismatch && e.Cause != best.Cause {
				best = e
			}
		}
		return best
	}}, err
}

// inspect fills in the record's event, verdict and whether it is a challenge, and returns the answer to that.
func inspect(r *Request, with *signing, key func(*Request) string) (answer Step) {
	if with != nil {
		r.EventID = with.scheme.EventID(r.Header, r.Body)
	}
	if r.EventID == "" {
		r.EventID = commonID(r)
	}
	if len(r.EventID) > maxID {
		r.EventID = ""
	}
	if with != nil && with.verifier != nil {
		verified, err := with.verifier.Verify(r.Signed(), r.Arrived)
		r.Signature = Verdict{Scheme: with.scheme.Name(), Valid: err == nil, Time: verified.Time, Secret: verified.Secret, explain: with.explain}
		if err != nil {
			r.Signature.Reason = err.Error()
		}
		if len(r.Body) > maxExamined {
			r.Signature.forgoSearch(err)
		}
	}
	if reply, ok := challenge(r, with); ok {
		r.Challenge, answer = true, Step{Status: reply.Status, Header: reply.Header, Body: string(reply.Body)}
	}
	if key != nil {
		r.Event = key(r)
	}
	if r.Event = cmp.Or(r.Event, r.EventID); r.Event == "" {
		sum := sha256.Sum256(r.Body)
		r.Event = "sha256:" + hex.EncodeToString(sum[:8])
	}
	return answer
}

// commonID looks for an id where senders usually put one.
func commonID(r *Request) string {
	for _, name := range [...]string{"Webhook-Id", "Svix-Id", "X-Github-Delivery", "X-Shopify-Webhook-Id", "X-Webhook-Id", "X-Event-Id", "Idempotency-Key"} {
		if values := r.Header[name]; len(values) > 0 && values[0] != "" {
			return values[0]
		}
	}
	if !bytes.HasPrefix(bytes.TrimLeft(r.Body, " \t\r\n"), []byte("{")) {
		return ""
	}
	for _, path := range [...]string{"id", "event_id"} {
		switch id := gjson.GetBytes(r.Body, path); id.Type {
		case gjson.String:
			return id.Str
		case gjson.Number:
			return id.Raw
		}
	}
	return ""
}

// challenge answers the scheme's own challenge with its secret, and any well-known one as far as that needs none.
// Discord's is left to its own scheme: {"type":1} could be anyone's event.
func challenge(r *Request, with *signing) (signature.Answer, bool) {
	if len(r.Body) > maxExamined {
		return signature.Answer{}, false
	}
	if with != nil && with.scheme.IsChallenge(r.Header, r.Body) {
		if with.verifier != nil {
			if answer, ok := with.verifier.Answer(r.Signed(), r.Arrived); ok {
				return answer, true
			}
		}
		return with.scheme.Echo(r.Header, r.Body)
	}
	// Nearly every request is no challenge, and a scan is much cheaper than parsing it once per scheme.
	if r.Header["Webhook-Challenge"] == nil && r.Header["X-Github-Event"] == nil &&
		!bytes.Contains(r.Body, []byte("verification")) && !bytes.Contains(r.Body, []byte("url_validation")) {
		return signature.Answer{}, false
	}
	for _, scheme := range []*signature.Scheme{signature.Versioned, signature.Standard, signature.Slack, signature.Zoom, signature.GitHub} {
		if answer, ok := scheme.Echo(r.Header, r.Body); ok {
			return answer, true
		}
	}
	return signature.Answer{}, false
}
