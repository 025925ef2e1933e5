package signature

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// Scheme is a checked [Definition]. It never changes, and is safe for concurrent use.
type Scheme struct {
	def       Definition
	algorithm algorithm
	encoding  encoding
	unit      time.Duration
	signed    []string // fixed text and placeholders, in order
	layout    layout
	legacy    *Scheme

	signsID, signsTimestamp, signsURL, signsParams bool
	// bodyCanTakeDigits is set if nothing divides the timestamp from the body, and no window would notice a shorter one.
	bodyCanTakeDigits bool
	// The names under which net/http files the headers.
	headerKey, timestampKey, idKey string

	mistakesOnce sync.Once
	mistakes     []Mistake
}

// New checks a definition and returns its scheme.
func New(d Definition) (*Scheme, error) {
	var base *Scheme
	if d.Base != "" {
		var err error
		if base, err = Lookup(d.Base); err != nil {
			return nil, fmt.Errorf("base: %w", err)
		}
	}
	if d.Name == "" {
		d.Name = "custom"
	}
	for _, word := range []*string{&d.Algorithm, &d.Encoding, &d.Key, &d.TimeUnit, &d.Handshake} {
		*word = strings.ToLower(strings.TrimSpace(*word))
	}
	if base != nil && d.Format != "" && d.Separator == "" {
		d.Separator = defaultSeparator(d.Format)
	}
	return compile(d.resolved(base))
}

var (
	placeholder = regexp.MustCompile(`\{\w+\}`)
	headerName  = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	schemeName  = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN ._-]*$`) // a counted repeat of such classes takes milliseconds to compile
)

const (
	maxSigned       = 1024
	maxEventHeaders = 64
)

func compile(d Definition) (*Scheme, error) {
	s := &Scheme{def: d, headerKey: http.CanonicalHeaderKey(d.Header),
		timestampKey: http.CanonicalHeaderKey(d.TimestampHeader), idKey: http.CanonicalHeaderKey(d.IDHeader)}
	var errs [5]error
	s.algorithm, errs[0] = choose("algorithm", d.Algorithm, algorithms())
	s.encoding, errs[1] = choose("encoding", d.Encoding, encodings())
	s.unit, errs[2] = choose("time_unit", d.TimeUnit, map[string]time.Duration{"s": time.Second, "ms": time.Millisecond})
	s.layout, errs[3] = parseFormat(d.Format, d.Separator)
	errs[4] = s.parseSigned()
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	if d.SHA1Header != "" {
		d.Header, d.SHA1Header, d.Algorithm, d.Format = d.SHA1Header, "", "hmac-sha1", "sha1={signature}"
		var err error
		if s.legacy, err = compile(d); err != nil {
			return nil, fmt.Errorf("sha1_header: %w", err)
		}
	}
	return s, nil
}

func choose[T any](key, name string, options map[string]T) (T, error) {
	option, ok := options[name]
	if !ok {
		return option, notOneOf(key, name, slices.Sorted(maps.Keys(options)))
	}
	return option, nil
}

func notOneOf[T ~string](key string, name T, options []T) error {
	return fmt.Errorf("%s: %.80q is not one of %v", key, name, options)
}

func (s *Scheme) parseSigned() error {
	text, end := s.def.Signed, 0
	if len(text) > maxSigned {
		return fmt.Errorf("signed: is over the limit of %d bytes", maxSigned)
	}
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		name := text[at[0]:at[1]]
		if known := []string{"{id}", "{timestamp}", "{url}", "{body}", "{params}"}; !slices.Contains(known, name) {
			return notOneOf("signed", name, known)
		}
		s.signed, end = append(s.signed, text[end:at[0]], name), at[1]
	}
	s.signed = slices.DeleteFunc(append(s.signed, text[end:]), func(piece string) bool { return piece == "" })
	has := func(name string) bool { return slices.Contains(s.signed, name) }
	s.signsID, s.signsTimestamp, s.signsURL, s.signsParams = has("{id}"), has("{timestamp}"), has("{url}"), has("{params}")
	s.bodyCanTakeDigits = strings.Contains(text, "{timestamp}{body}") && s.window() == 0
	if strings.Count(text, "{body}")+strings.Count(text, "{params}") != 1 {
		return errors.New(`signed: must hold {body} once, as in "{timestamp}.{body}"`)
	}
	return nil
}

func (s *Scheme) check() error {
	d := s.def
	switch keys := []string{"text", "text-after-prefix", "base64", "hex"}; {
	case !schemeName.MatchString(d.Name) || utf8.RuneCountInString(d.Name) > 64:
		return fmt.Errorf("name: %.80q must be up to 64 letters, digits, spaces, dots, dashes and underscores", d.Name)
	case !s.layout.readsBack(s.encoding):
		return fmt.Errorf("format: its fields, divided by %q, cannot be told from each other or from %s", d.Separator, d.Encoding)
	case len(d.Event.Headers) > maxEventHeaders:
		return fmt.Errorf("event.headers: the limit is %d", maxEventHeaders)
	case d.Header == "":
		return errors.New("header: name the header that carries the signature")
	case !slices.Contains(keys, d.Key):
		return notOneOf("key", d.Key, keys)
	case s.Asymmetric() && strings.HasPrefix(d.Key, "text"):
		return fmt.Errorf("key: must be base64 or hex for %s", d.Algorithm)
	case s.Asymmetric() && !prefixesAreDistinct(d.SecretPrefix, d.PublicPrefix):
		return errors.New("secret_prefix and public_prefix must end in one of _-:. and public_prefix must not begin with secret_prefix")
	case s.signsID && d.IDHeader == "":
		return errors.New("id_header: is needed, as {id} is signed")
	case s.signsTimestamp && !s.layout.timestamp && d.TimestampHeader == "":
		return errors.New("timestamp_header: is needed, or {timestamp} in the format, as {timestamp} is signed")
	case s.layout.timestamp && d.TimestampHeader != "":
		return errors.New("timestamp_header: the format carries the timestamp already; set this to none")
	case s.signsParams && !s.signsURL:
		return errors.New("signed: {params} needs {url}, which carries the hash of a JSON body")
	case d.Tolerance < time.Second || d.Deadline < 0 || d.RetryHorizon < 0:
		return errors.New("tolerance must be at least 1s, and deadline and retry_horizon must not be negative")
	case d.Handshake != "" && !slices.Contains(handshakes(), d.Handshake):
		return notOneOf("handshake", d.Handshake, handshakes())
	case s.Asymmetric() && (d.Handshake == "zoom" || d.Handshake == "challenge-header" || d.SHA1Header != ""):
		return fmt.Errorf("%s has no shared secret for this handshake or sha1_header; set it to none", d.Algorithm)
	}
	names := []string{d.Header, d.TimestampHeader, d.IDHeader, d.SHA1Header}
	for _, h := range d.Event.Headers {
		if h.Name == "" || hasControl(h.Value) {
			return fmt.Errorf("event.headers: %q needs a name, and a value on one line", h.Name)
		}
		names = append(names, h.Name)
	}
	for i, name := range names {
		if name != "" && !headerName.MatchString(name) {
			return fmt.Errorf("%q is not a header name", name)
		}
		if name != "" && slices.ContainsFunc(names[:i], func(other string) bool { return strings.EqualFold(other, name) }) {
			return fmt.Errorf("the header %s is given two jobs", name)
		}
	}
	for _, l := range d.Lenient {
		if !slices.Contains(leniencies(), l) {
			return notOneOf("lenient", l, leniencies())
		}
	}
	for _, status := range d.SuccessStatus {
		if status/100 != 2 {
			return fmt.Errorf("success_status: %d is not a 2xx status", status)
		}
	}
	return nil
}

func hasControl(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] == 0x7f {
			return true
		}
	}
	return false
}

// Name returns the scheme's name.
func (s *Scheme) Name() string { return s.def.Name }

// String returns the scheme's name.
func (s *Scheme) String() string { return s.def.Name }

// Definition returns a copy of the definition, with what it inherits filled in. A built-in scheme is its own base.
func (s *Scheme) Definition() Definition { return s.def.clone() }

// Asymmetric reports whether the sender holds a private key and the receiver a public one.
func (s *Scheme) Asymmetric() bool { return s.algorithm.pair != nil }

// Legacy returns the scheme of the older second signature that is sent beside this one's, or nil.
func (s *Scheme) Legacy() *Scheme { return s.legacy }
