package signature

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Each error from [Verifier.Verify] wraps one of these. None quotes the request, a secret or a signature.
var (
	ErrMissing   = errors.New("missing header")
	ErrMalformed = errors.New("malformed header")
	ErrMismatch  = errors.New("signature does not match")
	ErrTooOld    = errors.New("timestamp is too old")
	ErrTooNew    = errors.New("timestamp is in the future")
)

// Request is a delivery as it arrived.
type Request struct {
	// URL is the public address that the sender used, with its query. Only some schemes need it.
	URL    string
	Header http.Header
	// Body is the raw bytes, never parsed and encoded again.
	Body []byte
}

// Verified describes a genuine request.
type Verified struct {
	// Time is the signed timestamp, or zero if the scheme has none.
	Time time.Time
	// Secret is the index of the secret that matched.
	Secret int

	scheme *Scheme
	header http.Header
	body   []byte
}

// EventID returns the request's event id, as [Scheme.EventID] does.
func (v Verified) EventID() string {
	if v.scheme == nil {
		return ""
	}
	return v.scheme.EventID(v.header, v.body)
}

// AnyTime is the tolerance that accepts every timestamp.
const AnyTime time.Duration = math.MaxInt64

// usualSignatures is how many fit on the stack.
const usualSignatures = 2

// Verifier verifies requests. It is safe for concurrent use.
type Verifier struct {
	scheme    *Scheme
	tolerance time.Duration
	limit     int64 // the tolerance in the scheme's unit, in which no age overflows as a Duration would
	// Keys live only inside functions, where no reflective dump can reach them.
	key        func(index int) []byte
	verifiers  []verifyFunc
	workspaces func() *sync.Pool
}

// NewVerifier returns a verifier that accepts any of the secrets, given newest first. A private key stands for its
// public key.
func (s *Scheme) NewVerifier(secrets ...Secret) (*Verifier, error) {
	keys, err := s.keys(secrets, s.verifyingKey)
	if err != nil {
		return nil, err
	}
	pool := s.workspaces(keys)
	v := &Verifier{scheme: s, tolerance: AnyTime, limit: math.MaxInt64,
		key: func(i int) []byte { return keys[i] }, workspaces: func() *sync.Pool { return pool }}
	if s.Asymmetric() {
		for _, key := range keys {
			v.verifiers = append(v.verifiers, s.algorithm.pair.verifier(key))
		}
	}
	return v.WithTolerance(s.window()), nil
}

// WithTolerance returns a verifier that accepts timestamps up to d from the clock, either way. A d that is not
// positive changes nothing, so that a setting left unset cannot turn the check off; [AnyTime] does that.
func (v *Verifier) WithTolerance(d time.Duration) *Verifier {
	changed := *v
	if d > 0 {
		if changed.tolerance, changed.limit = d, int64(d/v.scheme.unit); d == AnyTime {
			changed.limit = math.MaxInt64
		}
	}
	return &changed
}

// Verify checks a request's signature, in constant time, and then its age. So [ErrTooOld] and [ErrTooNew] mean that
// the signature itself is genuine, and they alone come with a filled-in result.
func (v *Verifier) Verify(r Request, now time.Time) (Verified, error) {
	s := v.scheme
	var room [usualSignatures]string
	in := &Input{URL: r.URL, Body: r.Body}
	signatures, err := s.parse(r.Header, in, room[:0])
	if err != nil {
		return Verified{}, err
	}
	ticks, numeric := parseTicks(in.Timestamp)
	if s.signsTimestamp && !numeric {
		return Verified{}, fmt.Errorf("%w: the timestamp is not a whole number", ErrMalformed)
	}
	if strings.IndexByte(in.ID, '.') >= 0 && swallowedTimestamp.MatchString(in.ID) {
		return Verified{}, fmt.Errorf("%w: the id holds a timestamp between dots, so it may be the start of another request's signed text", ErrMalformed)
	}
	if s.bodyCanTakeDigits && len(r.Body) > 0 && r.Body[0]-'0' <= 9 {
		return Verified{}, fmt.Errorf("%w: the body begins with a digit, so it may hold the end of another request's timestamp", ErrMalformed)
	}
	verified := Verified{scheme: s, header: r.Header, body: r.Body}
	pool := v.workspaces()
	w := pool.Get().(*workspace)
	verified.Secret, err = v.match(w, in, signatures)
	if pool.Put(w); err != nil {
		return Verified{}, err
	}
	if !s.signsTimestamp {
		return verified, nil
	}
	if verified.Time = time.Unix(ticks, 0); s.unit == time.Millisecond {
		verified.Time = time.UnixMilli(ticks)
	}
	switch age := s.ticks(now) - ticks; {
	case age > v.limit:
		return verified, fmt.Errorf("%w: the tolerance is %s", ErrTooOld, v.tolerance)
	case -age > v.limit:
		return verified, fmt.Errorf("%w: the tolerance is %s", ErrTooNew, v.tolerance)
	}
	return verified, nil
}

// swallowedTimestamp finds an id made by dividing "id.timestamp.body" at later dots. Whoever can put ".1798896000." in
// a genuine body could otherwise pass its tail off as a new event, signed at a time of their choosing.
// Other dots are let through, as some senders use them.
var swallowedTimestamp = regexp.MustCompile(`\.\d{9,}\.`)

// parseTicks takes 1 to 18 digits and nothing else.
func parseTicks(text string) (n int64, ok bool) {
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return 0, false
		}
		n = n*10 + int64(digit)
	}
	return n, text != "" && len(text) <= 18
}

// match returns the index of the first secret under which one of the signatures is right.
func (v *Verifier) match(w *workspace, in *Input, signatures []string) (int, error) {
	s := v.scheme
	var room [usualSignatures][]byte
	offered := w.decode(s, signatures, room[:0])
	if len(offered) == 0 {
		return 0, fmt.Errorf("%w: %s has no %s signature in %s", ErrMalformed, s.def.Header, s.def.Algorithm, s.def.Encoding)
	}
	if s.signsParams && !bodyHashHolds(in) {
		return 0, fmt.Errorf("%w: the body does not have the hash that the URL gives", ErrMismatch)
	}
	index := v.find(w, in, offered)
	if index < 0 && s.signsParams {
		// Twilio signs the port for some products and not for others.
		in.URL = togglePort(in.URL)
		index = v.find(w, in, offered)
	}
	if index < 0 {
		return 0, ErrMismatch
	}
	return index, nil
}

// decode appends those signatures that have the right encoding and length.
func (w *workspace) decode(s *Scheme, signatures []string, offered [][]byte) [][]byte {
	for i, text := range signatures {
		if len(text) > len(w.encoded) {
			continue
		}
		size, err := s.encoding.decode(w.decoded[i][:], w.encoded[:copy(w.encoded[:], text)])
		if err == nil && size >= s.algorithm.minSize && size <= s.algorithm.maxSize {
			offered = append(offered, w.decoded[i][:size])
		}
	}
	return offered
}

func (v *Verifier) find(w *workspace, in *Input, offered [][]byte) int {
	text := w.text(v.scheme, in)
	for i, mac := range w.macs {
		expected := text.sum(mac, w.digest[:0])
		for _, signature := range offered {
			if subtle.ConstantTimeCompare(expected, signature) == 1 {
				return i
			}
		}
	}
	if len(v.verifiers) == 0 {
		return -1
	}
	message := text.joined()
	for i, verify := range v.verifiers {
		for _, signature := range offered {
			if verify(message, signature) {
				return i
			}
		}
	}
	return -1
}
