package simulator

import (
	"bytes"
	"fmt"
	"net/http"
	"time"
)

// A Problem says why a record is not a whole request.
type Problem string

// The problems. The first three never became a request, and have no Method.
const (
	NoRequest Problem = "no-request" // the connection ended with nothing sent
	BadTLS    Problem = "tls"        // the handshake failed, as when the peer refuses the certificate
	Malformed Problem = "malformed"  // not HTTP, or a head that is too long or never ended
	CutShort  Problem = "cut-short"  // the body ended early, or stalled
	Oversize  Problem = "oversize"   // the body is over the limit; it got 413
	Busy      Problem = "busy"       // open requests or connections were at their limit; it got 503, or was closed
)

// A Request is the journal's record of one request, or of a connection that never became one.
// Its slices and maps are shared, so do not change them.
type Request struct {
	Seq      uint64 `json:"seq"`
	Endpoint string `json:"endpoint,omitempty"` // its name; empty for a script in the URL, or an unknown path
	Event    string `json:"event,omitempty"`    // the key under which the script's position is kept
	EventID  string `json:"event_id,omitempty"` // the id that the sender gave, if any
	Attempt  int    `json:"attempt,omitempty"`  // of this event at this endpoint, from 1; 0 if no script was played

	Method   string      `json:"method,omitempty"`
	Host     string      `json:"host,omitempty"`
	Target   string      `json:"target,omitempty"` // the path and query, as sent
	Path     string      `json:"path,omitempty"`   // decoded
	Proto    string      `json:"proto,omitempty"`
	Header   http.Header `json:"headers,omitempty"`
	Head     []byte      `json:"head_base64,omitempty"` // the request line and headers as sent; nil for HTTP/2
	Body     []byte      `json:"body_base64,omitempty"` // without chunk framing, and otherwise as sent
	Declared int64       `json:"declared_length"`       // Content-Length; -1 for a body sent without one
	Excess   int         `json:"excess,omitempty"`      // bytes that came behind the body, as when Content-Length is too small

	Problem   Problem    `json:"problem,omitempty"`
	Detail    string     `json:"detail,omitempty"`    // of the problem
	Challenge bool       `json:"challenge,omitempty"` // a set-up challenge, whether it was answered or not
	Signature Verdict    `json:"signature,omitzero"`
	Conn      Connection `json:"connection"`

	Step         string      `json:"step,omitempty"`   // as a script spells it
	Status       int         `json:"status,omitempty"` // 0 until the answer starts, and for a fault
	AnswerHeader http.Header `json:"answer_headers,omitempty"`
	Sent         int64       `json:"sent"`             // body bytes that the peer took, which includes what socket buffers hold
	Capped       bool        `json:"capped,omitempty"` // the peer was still reading at the step's Cap

	// Answered is read before the first write, so the peer cannot have seen the answer earlier: measure a gap's
	// lower bound from it. The other times are read after the fact, and a busy machine makes them late.
	Arrived  time.Time `json:"arrived"`           // the first byte
	Answered time.Time `json:"answered,omitzero"` // the answer, or the fault, began
	HungUp   time.Time `json:"hung_up,omitzero"`  // the peer left before the answer was complete
	Ended    time.Time `json:"ended,omitzero"`    // the exchange was over, either way

	Restored bool `json:"restored,omitempty"` // it comes from an earlier run
}

// A Connection is a TCP connection to the simulator.
type Connection struct {
	ID           uint64      `json:"id"`
	Remote       string      `json:"remote"`
	Local        string      `json:"local"`
	Opened       time.Time   `json:"opened"`
	Closed       time.Time   `json:"closed,omitzero"`
	ClosedByPeer bool        `json:"closed_by_peer,omitempty"`
	TLS          bool        `json:"tls,omitempty"`
	ServerName   string      `json:"server_name,omitempty"`
	Certificate  Certificate `json:"certificate,omitempty"` // the kind presented
}

// HasEnded reports whether the exchange is over.
func (r *Request) HasEnded() bool { return !r.Ended.IsZero() }

// IsAttempt reports whether the record is an attempt at a delivery: a request, whole or not, and no answered challenge.
func (r *Request) IsAttempt() bool { return r.Method != "" && (!r.Challenge || r.Attempt > 0) }

// URL returns the address that the sender used.
func (r *Request) URL() string {
	if r.Conn.TLS {
		return "https://" + r.Host + r.Target
	}
	return "http://" + r.Host + r.Target
}

// GapAfter returns the sender's wait between the end of an earlier attempt and this one.
// While the earlier attempt goes on, or if the two overlapped, it is zero.
func (r *Request) GapAfter(earlier *Request) time.Duration {
	end := earlier.Ended
	if earlier.HungUp.IsZero() && earlier.Sent <= pieceSize && !earlier.Capped && !earlier.Answered.IsZero() && earlier.HasEnded() {
		end = earlier.Answered // a short answer is one write, and this time is never late
	}
	if end.IsZero() {
		return 0
	}
	return max(r.Arrived.Sub(end), 0)
}

// GomegaString keeps failure messages short, and credentials in headers out of them.
func (r Request) GomegaString() string {
	return fmt.Sprintf("#%d %s %q event %q attempt %d → %s%s", r.Seq, r.Method, r.Path, r.Event, r.Attempt, r.Step, r.Problem)
}

// size estimates the memory that the record holds: the head counts twice, for its parsed copy.
func (r *Request) size() int64 {
	const perField = 96
	size := 1024 + cap(r.Body) + 2*len(r.Head) + len(r.Event) + len(r.Detail) + len(r.Step)
	if r.Header != nil {
		size += perField * bytes.Count(r.Head, []byte("\n"))
	}
	if r.Head == nil {
		size += len(r.Target)
		for name, values := range r.Header {
			for _, value := range values {
				size += perField + len(name) + len(value)
			}
		}
	}
	return int64(size)
}
