package senders

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/webhook-conform/conform/reference/signature"
)

type answer struct {
	status int
	header http.Header
	body   []byte
	err    error
}

func (s *Sender) attempt(d *delivery, n int) answer {
	if s.has(OneWorker) {
		s.worker.Lock()
		defer s.worker.Unlock()
	}
	if s.has(LosesAnAttempt) && d.nth == 5 && n == 1 {
		return answer{err: context.DeadlineExceeded}
	}
	if s.Before != nil {
		if err := s.Before(n); err != nil {
			return answer{err: err}
		}
	}
	header, body, err := s.compose(d, n)
	if err != nil {
		return answer{err: err}
	}
	checked := !s.has(ChecksAtRegistration) && (n == 0 || !s.has(ChecksFirstAttempt))
	a := s.post(s.ctx, http.MethodPost, d.endpoint.url, header, body, checked)
	if to := a.header.Get("Location"); a.status/100 == 3 && s.has(RevalidatesRedirects, FollowsAgainstPolicy, FollowsAsGet, RedirectSkipsGuard) {
		if s.has(FollowsAsGet) && a.status <= http.StatusSeeOther {
			return s.post(s.ctx, http.MethodGet, to, header, nil, true)
		}
		return s.post(s.ctx, http.MethodPost, to, header, body, !s.has(RedirectSkipsGuard))
	}
	return a
}

// compose builds and signs attempt n, from 0.
func (s *Sender) compose(d *delivery, n int) (http.Header, []byte, error) {
	s.mu.Lock()
	secret, restarted := d.endpoint.secret, d.restarts != s.restarts
	switch d.endpoint.signed++; {
	case s.has(OneSecretForAll):
		secret = s.endpoints[0].secret
	case s.has(OneWorkerHears) && d.endpoint.signed%2 == 0:
		secret = d.endpoint.first
	case s.has(KeepsSecretInJob):
		secret = d.secret
	}
	s.mu.Unlock()

	id, text := d.event.id, d.event.text
	if s.has(NewIDEachAttempt) || s.has(NewIDOnRestart) && restarted {
		id = "evt_" + rand.Text()
	}
	if s.has(NarrowsText) {
		text = strings.Map(func(r rune) rune { return min(r, '~') }, text)
	}
	quoted, _ := json.Marshal(text)
	body := fmt.Appendf(nil, `{"marker":%q,"text":%s}`, d.event.marker, quoted)
	if s.has(IDLikeAMarker) {
		body = fmt.Appendf(nil, `{"id":"06hf2wcfm%017d","data":%s}`, d.nth, body)
	}
	if !s.has(NoEnvelope) {
		body = fmt.Appendf(nil, `{"type":"test","data":%s}`, body)
	}
	if s.has(RetriesEmpty) && n > 0 {
		body, id = nil, "evt_lost"
	}
	if d.signedAt.IsZero() || !s.has(SignsOnce) {
		d.signedAt = time.Now()
	}
	header, err := s.sign(secret, signature.Message{ID: id, Time: d.signedAt, Body: body})
	if err != nil {
		return nil, nil, err
	}
	header.Set("Content-Type", "application/json")
	header.Set("X-Attempt-Id", rand.Text())
	switch {
	case s.has(Unsigned), s.has(RetriesUnsigned) && n > 0:
		header.Del("Webhook-Signature")
	case s.has(SendsSecret):
		header.Set("X-Webhook-Key", string(secret))
	case s.has(OneAttemptID):
		header.Set("X-Attempt-Id", id)
	case s.has(SignsOtherBytes):
		body = append(body, '\n')
	case s.has(LengthInCharacters):
		body = body[:utf8.RuneCount(body)]
	}
	return header, body, nil
}

func (s *Sender) sign(secret signature.Secret, message signature.Message) (_ http.Header, err error) {
	scheme := signature.Standard
	if s.has(KeyNotDecoded) {
		scheme, err = signature.New(signature.Definition{Name: "wrong", Base: "standard", Key: "text"})
	} else if s.has(Milliseconds) {
		scheme, err = signature.New(signature.Definition{Name: "wrong", Base: "standard", TimeUnit: "ms"})
	}
	if err != nil {
		return nil, err
	}
	signer, err := scheme.NewSigner(secret)
	if err != nil {
		return nil, err
	}
	signed, err := signer.Sign(message)
	return signed.Headers.HTTP(), err
}

func (s *Sender) challenge(ctx context.Context, url string, secret signature.Secret) error {
	challenge, _ := signature.Standard.NewChallenge(time.Now())
	header, err := s.sign(secret, signature.Message{ID: challenge.ID, Body: challenge.Body})
	if err != nil {
		return err
	}
	challenge.Headers.Apply(header)
	a := s.postWithin(ctx, challengeTimeout, http.MethodPost, url, header, challenge.Body, true)
	if a.err != nil {
		return a.err
	}
	return challenge.Check(secret, signature.Answer{Status: a.status, Header: a.header, Body: a.body})
}

// post makes one request, on a connection of its own.
func (s *Sender) post(ctx context.Context, method, url string, header http.Header, body []byte, checked bool) answer {
	limit := timeout
	if s.has(TimesOutLate) {
		limit = 3500 * time.Millisecond
	}
	return s.postWithin(ctx, limit, method, url, header, body, checked)
}

func (s *Sender) postWithin(ctx context.Context, limit time.Duration, method, url string, header http.Header, body []byte, checked bool) answer {
	if !s.has(NoTimeout, TimeoutPerRead) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return answer{err: err}
	}
	request.Header = header
	transport := &http.Transport{
		DisableKeepAlives: !s.has(LeaksConnections), DisableCompression: true, TLSClientConfig: s.tlsConfig(),
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := s.guard.dial(ctx, request.URL, checked)
			if err == nil && s.has(TimeoutPerRead) {
				conn = idleConn{conn}
			}
			return conn, err
		},
	}
	client := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	return answer{status: response.StatusCode, header: response.Header, body: s.read(ctx, response)}
}

// read returns the start of an answer. One that breaks off still has its status.
func (s *Sender) read(ctx context.Context, response *http.Response) []byte {
	switch {
	case s.has(NeverReadsAnswers) && response.Request.Header.Get("X-Attempt-Id") != "":
		return nil
	case s.has(ReadsWholeAnswer):
		_, _ = io.Copy(io.Discard, response.Body)
	case s.has(InflatesAnswer) && response.Header.Get("Content-Encoding") == "gzip":
		// The pauses stand for the growing buffer of a real sender, at less cost to the tests beside this one.
		inflated, err := gzip.NewReader(io.LimitReader(response.Body, 2<<20))
		for err == nil && ctx.Err() == nil {
			_, err = io.CopyN(io.Discard, inflated, 1<<20)
			time.Sleep(10 * time.Millisecond)
		}
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	return body
}

func (s *Sender) tlsConfig() *tls.Config {
	config := &tls.Config{RootCAs: s.ca.Pool(), InsecureSkipVerify: s.has(TrustsAnyCertificate, SkipsNameCheck)}
	if s.has(SkipsNameCheck) {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: config.RootCAs})
			return err
		}
	}
	return config
}

// idleConn times out only when nothing at all comes.
type idleConn struct{ net.Conn }

func (c idleConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
