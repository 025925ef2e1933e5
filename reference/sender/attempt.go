package sender

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/webhook-conform/conform/internal/outbox"
	"github.com/webhook-conform/conform/internal/retryafter"
	"github.com/webhook-conform/conform/reference/sender/guard"
	"github.com/webhook-conform/conform/reference/signature"
)

// AttemptHeader carries an id that is new on each request, unlike the event's.
const AttemptHeader = "X-Webhook-Attempt-Id"

// The ways in which an attempt fails.
const (
	ErrorTimeout  ErrorClass = "timeout"
	ErrorDNS      ErrorClass = "dns"
	ErrorTLS      ErrorClass = "tls"
	ErrorNetwork  ErrorClass = "network"
	ErrorRefused  ErrorClass = "refused" // by the guard: nothing was sent
	ErrorSigning  ErrorClass = "signing" // this process does not know the endpoint's scheme
	ErrorRedirect ErrorClass = "redirect"
	ErrorClient   ErrorClass = "client-error"
	ErrorGone     ErrorClass = "gone"
	ErrorServer   ErrorClass = "server-error"
)

// The values of Delivery.Reason.
const (
	ReasonRejected  = "rejected" // by an answer that is not retried
	ReasonRefused   = "destination refused"
	ReasonGone      = "endpoint gone"
	ReasonExhausted = "attempts exhausted"
	ReasonHorizon   = "retry horizon reached"
	ReasonDisabled  = "endpoint disabled"
	ReasonRemoved   = "endpoint removed"
)

// target is a destination made ready for sending. It never changes.
type target struct {
	outbox.Destination
	scheme          *signature.Scheme
	typeHeader      string
	signer, overlap *signature.Signer
	signedURL       string // as the receiver sees it
	user            *url.Userinfo
	private         []string // never to be shown
	err             error
}

func (s *Sender) newTarget(d outbox.Destination) *target {
	t := &target{Destination: d}
	address, err := url.Parse(d.FullURL)
	if err != nil {
		t.err = errors.New("the stored URL cannot be parsed")
		return t
	}
	_, t.private = maskURL(address)
	t.private = append(t.private, secretForms(d.Secret, d.PreviousSecret)...)
	t.user, address.User, address.Fragment = address.User, nil, ""
	t.signedURL = address.String()
	if t.scheme, t.err = s.scheme(d.Scheme); t.err != nil {
		return t
	}
	t.typeHeader = t.scheme.Definition().Event.TypeHeader
	t.signer, t.err = t.scheme.NewSigner(signature.Secret(d.Secret))
	// Paddle's format lets signatures repeat, but one of its libraries refuses every such request.
	if t.err == nil && d.PreviousSecret != "" && t.scheme.Facts().Several.Confirmed {
		t.overlap, t.err = t.scheme.NewSigner(signature.Secret(d.Secret), signature.Secret(d.PreviousSecret))
	}
	return t
}

type message struct {
	id, attemptID string
	body          []byte
	headers       signature.Headers
}

// exchanged is the outcome of one request. Its answer has status 0 if there was none.
type exchanged struct {
	answer     signature.Answer
	class      ErrorClass
	err        error
	signatures signature.Headers
}

func (t *target) request(ctx context.Context, m message, now time.Time) (*http.Request, signature.Headers, error) {
	if t.err != nil {
		return nil, nil, t.err
	}
	signer := t.signer
	if t.overlap != nil && now.Before(t.PreviousUntil) {
		signer = t.overlap
	}
	signed, err := signer.Sign(signature.Message{ID: m.id, Time: now, URL: t.signedURL, Body: m.body, ContentType: "application/json"})
	if err != nil {
		return nil, nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, signed.URL, bytes.NewReader(m.body))
	if err != nil {
		return nil, nil, errors.New("the signed URL cannot be parsed")
	}
	req.URL.User = t.user
	req.Header["Content-Type"] = []string{"application/json"}
	req.Header["User-Agent"] = []string{"conform-sender/1"}
	req.Header[AttemptHeader] = []string{m.attemptID}
	m.headers.Apply(req.Header)
	signed.Headers.Apply(req.Header)
	return req, signed.Headers, nil
}

// exchange signs a message afresh and sends it. It keeps only the start of the answer's body, as thousands may be
// arriving at once.
func (t *target) exchange(ctx context.Context, through *guard.Guard, m message, now time.Time, keep int64) exchanged {
	req, signatures, err := t.request(ctx, m, now)
	if err != nil {
		return exchanged{class: ErrorSigning, err: err}
	}
	resp, err := through.Do(req)
	if err != nil {
		return exchanged{class: classOfError(err), err: err, signatures: signatures}
	}
	defer resp.Body.Close()
	x := exchanged{answer: signature.Answer{Status: resp.StatusCode, Header: resp.Header}, class: classOfStatus(resp.StatusCode), signatures: signatures}
	if resp.ContentLength != 0 {
		// The status decides. The guard bounds the body in size and time, and one that is cut short changes nothing.
		x.answer.Body, _ = io.ReadAll(io.LimitReader(resp.Body, keep))
		_, _ = io.Copy(io.Discard, resp.Body) // so that the connection can be used again
	}
	return x
}

func classOfStatus(status int) ErrorClass {
	switch {
	case status/100 == 2:
		return ""
	case status/100 == 3:
		return ErrorRedirect
	case status == http.StatusGone:
		return ErrorGone
	case status/100 == 4:
		return ErrorClient
	}
	return ErrorServer
}

func classOfError(err error) ErrorClass {
	_, lookUp := errors.AsType[*net.DNSError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	network, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, guard.ErrRefused):
		return ErrorRefused
	case lookUp:
		return ErrorDNS
	case certificate, notTLS:
		return ErrorTLS
	case errors.Is(err, context.DeadlineExceeded), network != nil && network.Timeout():
		return ErrorTimeout
	}
	return ErrorNetwork
}

// attempt sends a job once, and decides what becomes of it.
func (s *Sender) attempt(ctx context.Context, t *target, job *outbox.Job, start time.Time) outbox.Result {
	m := message{id: job.EventID, attemptID: newID("att_", start), body: job.Body}
	if t.typeHeader != "" {
		m.headers = signature.Headers{{Name: t.typeHeader, Value: job.EventType}}
	}
	x := t.exchange(ctx, s.guard, m, start, excerptSize+tellingPrefix)
	end := time.Now()
	result := s.config.Policy.decide(job, x, start, end, rand.Float64())
	result.Attempt = &Attempt{ID: m.attemptID, Number: job.Attempts + 1, StartedAt: start, Duration: end.Sub(start),
		Status: x.answer.Status, Error: x.class, BodySHA256: sha256.Sum256(job.Body), Excerpt: t.excerpt(x, job.Body)}
	s.logAttempt(ctx, t, result)
	return result
}

func (p Policy) decide(job *outbox.Job, x exchanged, start, end time.Time, luck float64) outbox.Result {
	r := outbox.Result{Job: job, State: Dead}
	switch tries := job.Tries + 1; {
	case x.class == "":
		r.State = Delivered
	case x.class == ErrorGone:
		r.Reason, r.Disable = ReasonGone, true
	case x.class == ErrorRefused:
		r.Reason = ReasonRefused
	case !p.retries(x.class, x.answer.Status):
		r.Reason = ReasonRejected
	case tries >= p.Attempts:
		r.Reason = ReasonExhausted
	default:
		if !job.FirstTryAt.IsZero() {
			start = job.FirstTryAt
		}
		retryAfter, _ := retryafter.Parse(x.answer.Header.Get("Retry-After"), end)
		if next := end.Add(p.gap(tries, retryAfter, luck)); next.Sub(start) > p.Horizon {
			r.Reason = ReasonHorizon
		} else {
			r.State, r.NextAt = Pending, next
		}
	}
	return r
}

func (s *Sender) logAttempt(ctx context.Context, t *target, r outbox.Result) {
	level, text := slog.LevelDebug, "delivered"
	switch r.State {
	case Pending:
		level, text = slog.LevelInfo, "attempt failed"
	case Dead:
		level, text = slog.LevelWarn, "delivery is dead: "+r.Reason
	}
	if a := r.Attempt; s.config.Logger.Enabled(ctx, level) {
		s.config.Logger.Log(ctx, level, text, "event", r.Job.EventID, "endpoint", t.ID, "delivery", r.Job.ID,
			"attempt", a.Number, "status", a.Status, "error", string(a.Error), "duration", a.Duration.Round(time.Microsecond))
	}
}
