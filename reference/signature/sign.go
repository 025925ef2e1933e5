package signature

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Message is what a sender signs.
type Message struct {
	// ID goes in the scheme's id header, if it has one.
	ID string
	// Time is that of this attempt. The zero time means now.
	Time time.Time
	// URL is the receiver's public address. Only some schemes need it.
	URL  string
	Body []byte
	// ContentType tells Twilio's scheme whether Body is a form. If it is empty, all but a JSON object or array is.
	ContentType string
}

// Signed is what to send with a message's body.
type Signed struct {
	Headers Headers
	// URL is the message's, with the body's hash added to its query where the scheme asks for that.
	URL string
}

// Input is the exact text that goes into a signature. With [Scheme.SignRaw] and [Scheme.Layout] it lets a test
// build requests that a [Signer] would refuse to.
type Input struct {
	ID, Timestamp, URL string
	Body               []byte
}

// Input returns the exact text of a message's parts.
func (s *Scheme) Input(m Message) Input {
	if m.Time.IsZero() {
		m.Time = time.Now()
	}
	if s.signsParams && !isFormBody(m.ContentType, m.Body) {
		m.URL = withBodyHash(m.URL, m.Body)
	}
	return Input{ID: m.ID, Timestamp: strconv.FormatInt(s.ticks(m.Time), 10), URL: m.URL, Body: m.Body}
}

func (s *Scheme) ticks(t time.Time) int64 {
	if s.unit == time.Millisecond {
		return t.UnixMilli()
	}
	return t.Unix()
}

// SignedBytes returns exactly what is signed.
func (s *Scheme) SignedBytes(in Input) []byte {
	var w workspace
	return w.text(s, &in).joined()
}

// SignRaw signs with the bytes of a key, as [Scheme.Key] gives them. An HMAC key may even be empty.
func (s *Scheme) SignRaw(key []byte, in Input) ([]byte, error) {
	if !s.Asymmetric() {
		var w workspace
		return w.text(s, &in).sum(hmac.New(s.algorithm.hash, key), nil), nil
	}
	sign, err := s.algorithm.pair.signer(key)
	if err != nil {
		return nil, s.badSecret(err)
	}
	return sign(s.SignedBytes(in))
}

// signedText is in pieces so that the body is hashed where it lies.
type signedText struct{ before, body, after []byte }

func (t signedText) sum(mac hash.Hash, dst []byte) []byte {
	mac.Reset()
	mac.Write(t.before)
	mac.Write(t.body)
	if len(t.after) > 0 {
		mac.Write(t.after)
	}
	return mac.Sum(dst)
}

func (t signedText) joined() []byte {
	all := make([]byte, 0, len(t.before)+len(t.body)+len(t.after))
	return append(append(append(all, t.before...), t.body...), t.after...)
}

// maxEncoded is the longest signature as text: ECDSA in hex.
const maxEncoded = 2 * 72

// workspace is the memory of one signing or verification, kept for the next.
type workspace struct {
	macs    []hash.Hash // keyed, one for each secret
	pieces  []byte
	digest  [64]byte
	encoded [maxEncoded]byte
	decoded [MaxSignatures][maxEncoded]byte
}

func (s *Scheme) workspaces(keys [][]byte) *sync.Pool {
	return &sync.Pool{New: func() any {
		w := new(workspace)
		if !s.Asymmetric() {
			for _, key := range keys {
				w.macs = append(w.macs, hmac.New(s.algorithm.hash, key))
			}
		}
		return w
	}}
}

func (w *workspace) text(s *Scheme, in *Input) signedText {
	b, body, at := w.pieces[:0], in.Body, 0
	for _, piece := range s.signed {
		switch piece {
		case "{id}":
			b = append(b, in.ID...)
		case "{timestamp}":
			b = append(b, in.Timestamp...)
		case "{url}":
			b = append(b, in.URL...)
		case "{body}":
			at = len(b)
		case "{params}":
			if _, hashed := bodyHashIn(in.URL); !hashed {
				b = appendParams(b, in.Body)
			}
			body, at = nil, len(b)
		default:
			b = append(b, piece...)
		}
	}
	if cap(b) > cap(w.pieces) && cap(b) <= 64<<10 { // a rare huge form is not worth keeping
		w.pieces = b
	}
	return signedText{b[:at], body, b[at:]}
}

// Signer signs messages. It is safe for concurrent use.
type Signer struct {
	scheme *Scheme
	// Keys live only inside functions, where no reflective dump can reach them.
	signers    []signFunc
	workspaces func() *sync.Pool
	legacy     *Signer
}

// NewSigner returns a signer. It signs with each secret where the scheme lets signatures repeat, and otherwise with
// the first.
func (s *Scheme) NewSigner(secrets ...Secret) (*Signer, error) {
	keys, err := s.keys(secrets, s.Key)
	if err != nil {
		return nil, err
	}
	if !s.layout.repeats {
		keys = keys[:1]
	}
	pool := s.workspaces(keys)
	signer := &Signer{scheme: s, workspaces: func() *sync.Pool { return pool }}
	if s.Asymmetric() {
		for _, key := range keys {
			sign, err := s.algorithm.pair.signer(key)
			if err != nil {
				return nil, s.badSecret(err)
			}
			signer.signers = append(signer.signers, sign)
		}
	}
	if s.legacy != nil {
		signer.legacy, err = s.legacy.NewSigner(secrets...)
	}
	return signer, err
}

func (s *Scheme) keys(secrets []Secret, derive func(Secret) ([]byte, error)) ([][]byte, error) {
	if len(secrets) == 0 || len(secrets) > MaxSignatures {
		return nil, s.badSecret(fmt.Errorf("%d were given; there must be 1 to %d", len(secrets), MaxSignatures))
	}
	keys := make([][]byte, len(secrets))
	for i, secret := range secrets {
		var err error
		if keys[i], err = derive(secret); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// Sign returns the headers for one attempt. Sign each attempt afresh.
func (g *Signer) Sign(m Message) (Signed, error) {
	s := g.scheme
	if err := s.CheckID(m.ID); err != nil {
		return Signed{}, err
	}
	if s.signsURL && m.URL == "" {
		return Signed{}, fmt.Errorf("%s signs the URL, and none was given", s.Name())
	}
	in := s.Input(m)
	var room [usualSignatures]string
	signatures, err := g.sign(in, room[:0])
	if err != nil {
		return Signed{}, err
	}
	headers := s.Layout(in, "", signatures...)
	if g.legacy != nil {
		signatures, _ = g.legacy.sign(in, room[:0]) // an HMAC cannot fail
		headers = append(headers, Header{s.def.SHA1Header, s.legacy.layout.write("", "", signatures)})
	}
	return Signed{Headers: headers, URL: in.URL}, nil
}

// CheckID says why an event id cannot be sent under this scheme, if it cannot.
func (s *Scheme) CheckID(id string) error {
	switch {
	case s.def.IDHeader != "" && (hasControl(id) || strings.TrimSpace(id) != id):
		return errors.New("an event id travels in a header, so it cannot hold control characters or outer spaces")
	case s.signsID && id == "":
		return fmt.Errorf("%s signs the event id, and none was given", s.Name())
	case strings.Contains(id, ".") && strings.Contains(s.def.Signed, "{id}."):
		return fmt.Errorf("an event id under %s cannot hold a dot, which divides the signed text", s.Name())
	}
	return nil
}

func (g *Signer) sign(in Input, signatures []string) ([]string, error) {
	pool := g.workspaces()
	w := pool.Get().(*workspace)
	defer pool.Put(w)
	text := w.text(g.scheme, &in)
	for _, mac := range w.macs {
		signatures = append(signatures, g.scheme.Encode(text.sum(mac, w.digest[:0])))
	}
	for _, sign := range g.signers {
		signature, err := sign(text.joined())
		if err != nil {
			return nil, fmt.Errorf("signing: %w", err)
		}
		signatures = append(signatures, g.scheme.Encode(signature))
	}
	return signatures, nil
}
