package signature

import (
	"slices"
	"time"
)

// Fact is something known of a provider.
type Fact[T any] struct {
	Value T
	// Confirmed is set if the provider states it and every official SDK does it. Only then may a receiver fail on it.
	Confirmed bool
}

// Facts is what a scheme's provider does, and what it asks of a receiver.
type Facts struct {
	// SignsID is set if the signature covers the event id, in a header or in the body. SignsIDHeader is the former.
	SignsID, SignsIDHeader, SignsTimestamp, SignsURL bool
	// HasID says whether the default event has an id.
	HasID Fact[bool]
	// Past and Future are the tolerances. Zero means that there is none.
	Past, Future Fact[time.Duration]
	// NumericTimestamp says whether a rightly signed timestamp is refused if it is not a number.
	NumericTimestamp Fact[bool]
	// Several says whether signatures may repeat, with any one of them enough.
	Several                Fact[bool]
	Deadline, RetryHorizon Fact[time.Duration]
	// SuccessStatus is empty if any 2xx will do.
	SuccessStatus Fact[[]int]
	// Handshake is the kind of set-up challenge, if any. It is confirmed unless it is optional.
	Handshake Fact[string]
	// RequiredHeaders are those without which no request verifies, the signature's last.
	RequiredHeaders []string
	// Label is the version that the header names, such as "v1" or "sha256", or empty.
	Label string
	// CanonicalJSON is set if official receivers verify only compact JSON with no needless escapes.
	CanonicalJSON bool
	// Form is set if the default event is a form, and Batch if it is an array of events.
	Form, Batch bool
}

// Facts returns what is known of the provider.
func (s *Scheme) Facts() Facts {
	d := s.def
	firm := func(l Leniency) bool { return !slices.Contains(d.Lenient, l) }
	window, hasID := s.window(), d.Event.ID != ""
	f := Facts{
		SignsID: s.signsID || d.IDHeader == "" && hasID, SignsIDHeader: s.signsID, SignsTimestamp: s.signsTimestamp, SignsURL: s.signsURL,
		HasID:            Fact[bool]{hasID, hasID && firm(lenientID)},
		Past:             Fact[time.Duration]{window, window > 0 && firm(lenientPast)},
		Future:           Fact[time.Duration]{window, window > 0 && firm(lenientFuture)},
		NumericTimestamp: Fact[bool]{s.signsTimestamp, window > 0 && firm(lenientNumber)},
		Several:          Fact[bool]{s.layout.repeats, s.layout.repeats && firm(lenientSeveral)},
		Deadline:         Fact[time.Duration]{d.Deadline, firm(lenientDeadline)},
		RetryHorizon:     Fact[time.Duration]{d.RetryHorizon, firm(lenientRetryHorizon)},
		SuccessStatus:    Fact[[]int]{slices.Clone(d.SuccessStatus), firm(lenientStatus)},
		Handshake:        Fact[string]{d.Handshake, d.Handshake != "" && firm(lenientHandshake)},
		Label:            s.layout.label,
		CanonicalJSON:    !firm(lenientRawBytes),
		Form:             s.isForm(), Batch: d.Event.Batch,
	}
	if s.signsID {
		f.RequiredHeaders = append(f.RequiredHeaders, d.IDHeader)
	}
	if s.signsTimestamp && d.TimestampHeader != "" {
		f.RequiredHeaders = append(f.RequiredHeaders, d.TimestampHeader)
	}
	f.RequiredHeaders = append(f.RequiredHeaders, d.Header)
	return f
}

// window is the default tolerance, or zero if there is none.
func (s *Scheme) window() time.Duration {
	if !s.signsTimestamp || slices.Contains(s.def.Lenient, lenientWindow) {
		return 0
	}
	return s.def.Tolerance
}
