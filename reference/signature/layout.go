package signature

import (
	"errors"
	"fmt"
	"math/bits"
	"net/http"
	"strings"
)

// Header is one header line.
type Header struct {
	Name  string `yaml:"name" json:"name"`
	Value string `yaml:"value" json:"value"`
}

// Headers are in the order, and have the spelling, that the provider sends.
type Headers []Header

// Apply sets each header in h.
func (headers Headers) Apply(h http.Header) {
	for _, header := range headers {
		h.Set(header.Name, header.Value)
	}
}

// HTTP returns the headers as net/http holds them.
func (headers Headers) HTTP() http.Header {
	h := make(http.Header, len(headers))
	headers.Apply(h)
	return h
}

// headerValue is Header.Get for a canonical key, except that it also finds a key that was set by hand in another case.
func headerValue(h http.Header, key string) string {
	if values := h[key]; len(values) > 0 {
		return values[0]
	}
	for name, values := range h {
		if len(values) > 0 && strings.EqualFold(name, key) {
			return values[0]
		}
	}
	return ""
}

// MaxSignatures is how many signatures one request may offer. Svix, the most generous sender, sends up to 11.
const MaxSignatures = 16

const maxFields = 16

type fieldKind int

const (
	fixedField fieldKind = iota
	timestampField
	signatureField
)

type field struct {
	kind fieldKind
	text string // all of a fixed field, or what precedes the value
	pad  string // spaces before text, which are written but need not be read
}

// layout is a parsed [Definition.Format].
type layout struct {
	fields             []field
	separator          string
	timestamp, repeats bool
	label              string
	labelField         int
}

// defaultSeparator is the character after the first placeholder, or else a comma.
func defaultSeparator(format string) string {
	if _, rest, _ := strings.Cut(format, "}"); rest != "" {
		return rest[:1]
	}
	if before, _, _ := strings.Cut(format, "{"); strings.HasSuffix(before, ",") {
		return " "
	}
	return ","
}

func parseFormat(format, separator string) (layout, error) {
	l := layout{separator: separator, labelField: -1}
	if separator == "" || hasControl(format+separator) {
		return l, errors.New("format: must be text on one line")
	}
	var counts [3]int
	for text := range strings.SplitSeq(format, separator) {
		prefix, name, _ := strings.Cut(strings.TrimLeft(text, " "), "{")
		f := field{text: prefix, pad: text[:len(text)-len(strings.TrimLeft(text, " "))]}
		switch name {
		case "":
		case "timestamp}":
			f.kind, l.timestamp = timestampField, true
		case "signature}", "signatures}":
			f.kind, l.repeats = signatureField, name == "signatures}"
		default:
			return l, fmt.Errorf("format: each field between %q must be fixed text, or end in {timestamp}, {signature} or {signatures}; %q is neither", separator, text)
		}
		counts[f.kind]++
		l.fields = append(l.fields, f)
	}
	if counts[signatureField] != 1 || counts[timestampField] > 1 {
		return l, errors.New("format: must hold {signature} or {signatures} once, and {timestamp} at most once")
	}
	if len(l.fields) > maxFields {
		return l, fmt.Errorf("format: has over %d fields", maxFields)
	}
	for i, f := range l.fields {
		if _, value, ok := strings.Cut(f.text, "="); f.kind == fixedField && ok {
			l.label, l.labelField = value, i
			break
		}
		if label := strings.TrimRight(f.text, "=,:. "); f.kind == signatureField && label != "" {
			l.label, l.labelField = label, i
		}
	}
	return l, nil
}

func (l *layout) write(timestamp, label string, signatures []string) string {
	header := make([]byte, 0, 256) // on the stack, so that only the result is allocated
	add := func(f *field, value string) {
		header = append(append(append(append(header, l.separator...), f.pad...), f.text...), value...)
	}
	for i, f := range l.fields {
		if label != "" && i == l.labelField {
			at := strings.LastIndex(f.text, l.label)
			f.text = f.text[:at] + label + f.text[at+len(l.label):]
		}
		switch f.kind {
		case fixedField:
			add(&f, "")
		case timestampField:
			add(&f, timestamp)
		case signatureField:
			for _, signature := range signatures {
				add(&f, signature)
			}
		}
	}
	return strings.TrimPrefix(string(header), l.separator)
}

// readsBack reports whether fields and separator can be told apart from any value that is written between them.
func (l *layout) readsBack(e encoding) bool {
	// In each encoding these bytes use every character, and so does the timestamp.
	signature, timestamp := e.encode([]byte(everyCharacter)), "1234567890"
	if strings.ContainsAny(l.separator, signature+timestamp) {
		return false
	}
	signatures, read, problem := l.read(l.write(timestamp, "", []string{signature}), nil)
	return problem == "" && signatures[0] == signature && len(signatures) == 1 && (read == timestamp) == l.timestamp
}

const everyCharacter = "\x00\x10\x83\x10\x51\x87\x20\x92\x8b\x30\xd3\x8f\x41\x14\x93\x51\x55\x97\x61\x96\x9b\x71\xd7\x9f" +
	"\x82\x18\xa3\x92\x59\xa7\xa2\x9a\xab\xb2\xdb\xaf\xc3\x1c\xb3\xd3\x5d\xb7\xe3\x9e\xbb\xf3\xdf\xbf\x00"

// read appends the header's signatures to a list, and finds its timestamp. Fields that the layout lacks are skipped,
// because providers add new versions beside the old. A problem completes the sentence "the header …".
func (l *layout) read(header string, signatures []string) (_ []string, timestamp, problem string) {
	var seen uint64
	for position, more := 0, true; more; position++ {
		var part string
		part, header, more = strings.Cut(header, l.separator)
		part = strings.TrimSpace(part)
		for i := range l.fields {
			f := &l.fields[i]
			value, ok := strings.CutPrefix(part, f.text)
			// A field with no name is known by its place.
			misplaced := f.text == "" && position != i && (f.kind != signatureField || !l.repeats || position < i)
			if !ok || misplaced || f.kind == fixedField && value != "" {
				continue
			}
			switch again := seen&(1<<i) != 0; {
			case f.kind == timestampField && again:
				return nil, "", "has two timestamps"
			case f.kind == timestampField:
				timestamp = value
			case f.kind == signatureField && (again && !l.repeats || len(signatures) == MaxSignatures):
				return nil, "", "has too many signatures"
			case f.kind == signatureField:
				signatures = append(signatures, value)
			}
			seen |= 1 << i
			break
		}
	}
	if absent := bits.TrailingZeros64(^seen); absent < len(l.fields) {
		return nil, "", fmt.Sprintf("has no %q field", l.fields[absent].text)
	}
	return signatures, timestamp, ""
}

// Layout writes the headers for any signatures at all, given as encoded text. A label replaces [Facts.Label] unless
// it is empty. The signature's header comes last; that of [Scheme.Legacy] is left out.
func (s *Scheme) Layout(in Input, label string, signatures ...string) Headers {
	headers := make(Headers, 0, 3)
	if s.def.IDHeader != "" && in.ID != "" {
		headers = append(headers, Header{s.def.IDHeader, in.ID})
	}
	if s.def.TimestampHeader != "" {
		headers = append(headers, Header{s.def.TimestampHeader, in.Timestamp})
	}
	return append(headers, Header{s.def.Header, s.layout.write(in.Timestamp, label, signatures)})
}

// Parse reads what a request claims, without verifying it: the input to its signature, and its encoded signatures.
func (s *Scheme) Parse(r Request) (Input, []string, error) {
	in := Input{URL: r.URL, Body: r.Body}
	signatures, err := s.parse(r.Header, &in, nil)
	return in, signatures, err
}

func (s *Scheme) parse(header http.Header, in *Input, signatures []string) ([]string, error) {
	value := headerValue(header, s.headerKey)
	if value == "" {
		return nil, missing(s.def.Header)
	}
	if s.signsID {
		if in.ID = headerValue(header, s.idKey); in.ID == "" {
			return nil, missing(s.def.IDHeader)
		}
	}
	var problem string
	if signatures, in.Timestamp, problem = s.layout.read(value, signatures); problem != "" {
		return nil, fmt.Errorf("%w: %s %s", ErrMalformed, s.def.Header, problem)
	}
	if s.signsTimestamp && !s.layout.timestamp {
		if in.Timestamp = headerValue(header, s.timestampKey); in.Timestamp == "" {
			return nil, missing(s.def.TimestampHeader)
		}
	}
	if s.signsParams && formIsTooLarge(in) {
		return nil, fmt.Errorf("%w: the form has over %d fields or %d MiB", ErrMalformed, maxFormFields, maxFormSize>>20)
	}
	return signatures, nil
}

func missing(header string) error { return fmt.Errorf("%w: %s is absent or empty", ErrMissing, header) }
