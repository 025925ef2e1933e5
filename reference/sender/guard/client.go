package guard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/retryafter"
)

// Client returns an http.Client that sends through the Guard, for libraries that want one.
// An http.Client adds the URL, with its query, to every error; Do does not.
func (g *Guard) Client() *http.Client {
	return &http.Client{
		Transport:     transport{g},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type transport struct{ *Guard }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t.Do(req) }

// Do sends a request if its destination is allowed. Credentials in the URL are sent as basic authentication.
// The caller closes the answer's body, which gives ErrTooLarge past the limit and is never decompressed.
// Errors name no part of the URL but its host and port.
func (g *Guard) Do(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), g.opts.Timeout)
	req = req.WithContext(ctx)
	for followed := 0; ; followed++ {
		resp, err := g.send(req)
		if err != nil {
			cancel()
			return nil, withoutQuotes(err)
		}
		if followed < g.opts.MaxRedirects {
			if next := redirected(req, resp); next != nil && waited(ctx, resp) {
				resp.Body.Close()
				req = next
				continue
			}
		}
		resp.Body = &cappedBody{body: resp.Body, left: g.opts.MaxResponseBytes, cancel: cancel}
		return resp, nil
	}
}

func (g *Guard) send(req *http.Request) (*http.Response, error) {
	if err := g.checkForm(req.URL); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	if req.URL.User != nil && req.Header.Get("Authorization") == "" {
		req = req.Clone(req.Context())
		if req.Header == nil {
			req.Header = http.Header{}
		}
		req.Header.Set("Authorization", basicAuth(req.URL.User))
	}
	t := g.secure
	if req.URL.Scheme == "http" {
		t = g.plain
	}
	resp, err := t.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols {
		resp.Body.Close() // net/http hands over the connection, which no deadline then covers
		resp.Body = http.NoBody
	}
	return resp, err
}

// redirected returns the request that follows a redirect, or nil if resp is not one that can be followed.
// Unlike a browser it keeps the method and body: a bodiless GET answered 200 would count as a delivery.
// A 303 asks for just such a GET, so it is never followed.
func redirected(req *http.Request, resp *http.Response) *http.Request {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
	default:
		return nil
	}
	to, err := resp.Location()
	if err != nil {
		return nil
	}
	next := req.Clone(req.Context())
	next.URL, next.Host = to, ""
	if to.Scheme != req.URL.Scheme || !strings.EqualFold(to.Host, req.URL.Host) {
		next.Header.Del("Authorization")
		next.Header.Del("Cookie")
	} else if to.User == nil {
		to.User = req.URL.User
	}
	if req.Body != nil && req.Body != http.NoBody {
		if req.GetBody == nil {
			return nil
		}
		if next.Body, err = req.GetBody(); err != nil {
			return nil
		}
	}
	return next
}

// waited waits for as long as a redirect's Retry-After asks, and reports false if the exchange has less time left.
func waited(ctx context.Context, resp *http.Response) bool {
	wait, _ := retryafter.Parse(resp.Header.Get("Retry-After"), time.Now())
	if deadline, _ := ctx.Deadline(); wait > time.Until(deadline) {
		return false
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done(): // the next request reports it
	}
	return true
}

// withoutQuotes drops what net/http quotes of a malformed answer, which may be the request echoed back.
func withoutQuotes(err error) error {
	if before, _, quotes := strings.Cut(err.Error(), `"`); quotes {
		return &hiddenError{strings.TrimRight(before, ": "), err}
	}
	return err
}

type hiddenError struct {
	message string
	cause   error
}

func (e *hiddenError) Error() string { return e.message }
func (e *hiddenError) Unwrap() error { return e.cause }

type cappedBody struct {
	body   io.ReadCloser
	left   int64 // negative once the limit is passed
	cancel context.CancelFunc
}

func (b *cappedBody) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, ErrTooLarge
	}
	if int64(len(p)) > b.left {
		p = p[:b.left+1] // one more byte tells a body of exactly the limit from a longer one
	}
	n, err := b.body.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return n - 1, ErrTooLarge
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = withoutQuotes(err)
	}
	return n, err
}

func (b *cappedBody) Close() error {
	defer b.cancel()
	return b.body.Close()
}
