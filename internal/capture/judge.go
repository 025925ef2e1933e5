package capture

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/signature"
)

// Verdict is the judgement of a capture.
type Verdict struct {
	Valid  bool   `json:"valid"`
	Scheme string `json:"scheme,omitempty"`
	signature.Explanation
	// EventID, EventType and SignedAt are given only where the signature is right.
	EventID   string    `json:"event_id,omitempty"`
	EventType string    `json:"event_type,omitempty"`
	SignedAt  time.Time `json:"signed_at,omitzero"`
	Notes     []string  `json:"notes,omitempty"`
}

// Judge verifies the capture. If scheme is nil, the headers choose among the built-in ones.
func (c Capture) Judge(scheme *signature.Scheme, secret signature.Secret, now time.Time, tolerance time.Duration) (Verdict, error) {
	if scheme == nil {
		if scheme = c.detect(secret); scheme == nil {
			return Verdict{Notes: c.Notes, Cause: signature.CauseMissing,
				Text: "No header carries a signature of a built-in scheme; for a scheme of your own, give --scheme FILE."}, nil
		}
	}
	facts := scheme.Facts()
	if facts.SignsURL && c.URL == "" {
		return Verdict{}, fmt.Errorf("%s signs the URL, which the capture lacks: give --url", scheme)
	}
	if facts.SignsURL && c.schemeAssumed {
		// A request line does not say whether TLS was used, so https was only a guess.
		other := c
		other.URL = "http" + strings.TrimPrefix(c.URL, "https")
		if _, ok := other.genuine(scheme, secret); ok {
			c = other
		}
	}
	v := Verdict{Scheme: scheme.Name(), Notes: c.Notes, Explanation: signature.ExplainWithin(scheme, secret, c.Request, now, tolerance)}
	v.Valid = v.Explanation.Valid()
	if verified, ok := c.genuine(scheme, secret); ok {
		v.EventID, v.EventType = verified.EventID(), scheme.EventType(c.Header, c.Body)
		if verified.Time.Before(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)) { // JSON has no later years
			v.SignedAt = verified.Time.UTC()
		}
	}
	if v.Cause == signature.CauseTooOld {
		v.Notes = append(v.Notes, "A saved request ages. Give --now with the time when it arrived, or --ignore-age.")
	}
	return v, nil
}

// detect returns the scheme under which the signature is right, as a request may be signed under several. Failing
// that it is the first that can read the request's headers, or else the first whose header is there.
func (c Capture) detect(secret signature.Secret) *signature.Scheme {
	var readable, present *signature.Scheme
	for _, s := range signature.Builtin() {
		if _, _, err := s.Parse(c.Request); err == nil {
			if _, genuine := c.genuine(s, secret); genuine {
				return s
			}
			readable = cmp.Or(readable, s)
		}
		for _, variant := range []*signature.Scheme{s, s.Legacy()} {
			if present == nil && variant != nil && c.Header.Values(variant.Definition().Header) != nil {
				present = s
			}
		}
	}
	return cmp.Or(readable, present)
}

// genuine checks the signature alone, whatever its age.
func (c Capture) genuine(scheme *signature.Scheme, secret signature.Secret) (signature.Verified, bool) {
	verifier, err := scheme.NewVerifier(secret)
	if err != nil {
		return signature.Verified{}, false
	}
	verified, err := verifier.WithTolerance(signature.AnyTime).Verify(c.Request, time.Time{})
	return verified, err == nil
}

// Print writes the verdict for a person.
func (v Verdict) Print(w io.Writer) {
	word, signed := "invalid", ""
	if v.Valid {
		word = "valid"
	}
	if !v.SignedAt.IsZero() {
		signed = v.SignedAt.Format(time.RFC3339)
	}
	fmt.Fprintf(w, "%s: %s\n", word, plain.Line(v.Text))
	rows := [][2]string{{"scheme", v.Scheme}, {"event", v.EventID}, {"type", v.EventType}, {"signed", signed}}
	if !v.Valid {
		rows = append([][2]string{{"cause", string(v.Cause)}}, rows...)
	}
	for _, note := range v.Notes {
		rows = append(rows, [2]string{"note", note})
	}
	for _, row := range rows {
		if row[1] != "" {
			fmt.Fprintf(w, "  %-7s %s\n", row[0], plain.Line(plain.Cut(row[1], 300)))
		}
	}
}
