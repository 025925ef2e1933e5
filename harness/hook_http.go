package harness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/webhook-conform/conform/harness/events"
)

// HTTPHook is a request to the subject. Its URL, header values and the strings of its JSON take placeholders.
// It uses no proxy and follows no redirect: a login page is no answer.
type HTTPHook struct {
	// Method is POST by default if there is JSON, and otherwise GET.
	Method  string
	URL     string
	Headers map[string]string
	JSON    string
	// RootCAs replaces the system's roots.
	RootCAs *x509.CertPool
}

// Get returns a hook that fetches a URL, and gives up after 10 s. With no roots it uses the system's.
func Get(url string, roots *x509.CertPool) Hook {
	return HTTPHook{URL: url, RootCAs: roots}.Hook().within(10 * time.Second)
}

// Hook returns the hook that makes the request.
func (h HTTPHook) Hook() Hook {
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: h.RootCAs}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	method := http.MethodGet
	if h.JSON != "" {
		method = http.MethodPost
	}
	return func(ctx context.Context, values Values) ([]byte, error) {
		target := values.Fill(h.URL, func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") })
		body := values.Fill(h.JSON, events.EscapeJSON)
		request, err := http.NewRequestWithContext(ctx, strings.ToUpper(cmp.Or(h.Method, method)), target, strings.NewReader(body))
		if err != nil {
			return nil, withoutURL(err)
		}
		if body != "" {
			request.Header.Set("Content-Type", "application/json")
		}
		for name, value := range h.Headers {
			request.Header.Set(name, values.Fill(value, strings.TrimSpace))
		}
		request.Host = request.Header.Get("Host")
		return call(client, request)
	}
}

// StatusError is a hook's answer that was not 2xx.
type StatusError struct {
	Status int
	Body   []byte
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %d %s: %s", e.Status, http.StatusText(e.Status), bytes.TrimSpace(e.Body)), ": ")
}

// call makes a hook's request and returns the body of a 2xx answer.
func call(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxHookOutput+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading its answer: %w", err)
	case len(body) > maxHookOutput:
		return nil, fmt.Errorf("its answer is over %d MiB", maxHookOutput>>20)
	case response.StatusCode/100 != 2:
		return nil, &StatusError{Status: response.StatusCode, Body: body}
	}
	return body, nil
}

// withoutURL drops the URL, which may hold a token, from an error of net/http or net/url.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
