package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/webhook-conform/conform/harness/events"
)

const (
	// maxAnswer holds a framework's debug page, which is where secrets leak.
	maxAnswer = 4 << 20
	// briefAnswer is how much is kept where many are read at once. It holds the title of such a page.
	briefAnswer = 64 << 10
	// splitPause lets the receiver read the first part of a split body alone, even while it is busy with other scenarios.
	splitPause = 200 * time.Millisecond
)

var (
	errNoAnswer = errors.New("no answer")
	errEndless  = fmt.Errorf("the answer went on for over %d MiB", maxAnswer>>20)
)

// manner is how a request is put on the wire, beyond what the request itself says.
type manner struct {
	beforeLastByte  func()
	beforeHangingUp func()
	// crowd marks one of many requests that go out together, beyond the limit on those in flight.
	crowd bool
}

// admit waits for the rate limit, and counts a request against the budget.
func (r *receiverRun) admit(ctx context.Context) error {
	if r.pace.Wait(ctx) != nil {
		return errInterrupted
	}
	if r.requests.Add(1) > r.budget {
		r.requests.Add(-1)
		return fmt.Errorf("the run has used up its %d requests on retries", r.budget)
	}
	return nil
}

// send waits for its turn, and only then signs: some providers' window is five seconds.
func (r *receiverRun) send(ctx context.Context, target *url.URL, how manner, sign func() (events.Request, error)) (Answer, error) {
	if !how.crowd {
		select {
		case r.slots <- struct{}{}:
			defer func() { <-r.slots }()
		case <-ctx.Done():
			return Answer{}, errInterrupted
		}
	}
	if err := r.admit(ctx); err != nil {
		return Answer{}, err
	}
	request, err := sign()
	if err != nil {
		return Answer{}, err
	}
	answer := r.exchange(ctx, target, request, how)
	if ctx.Err() != nil {
		return answer, errInterrupted
	}
	return answer, nil
}

// exchange speaks HTTP/1.1 on a connection of its own. net/http's client would tidy away what scenarios need to send: the case
// of header names, the place where a write ends, a last byte held back.
func (r *receiverRun) exchange(ctx context.Context, target *url.URL, request events.Request, how manner) Answer {
	answer := Answer{Request: request, head: r.head(target, request)}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	if answer.Err = r.converse(ctx, target, how, &answer); answer.Err != nil && ctx.Err() != nil {
		answer.Err = fmt.Errorf("%w in %s", errNoAnswer, r.timeout.Round(100*time.Millisecond))
		if answer.Status != 0 {
			answer.Err = fmt.Errorf("its body had not ended after %s", r.timeout.Round(100*time.Millisecond))
		}
	}
	r.summarise(&answer)
	return answer
}

func (r *receiverRun) converse(ctx context.Context, target *url.URL, how manner, answer *Answer) error {
	conn, err := r.dial(ctx, target)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })()

	answer.Began = time.Now()
	if how.beforeHangingUp != nil {
		err := writeRequest(conn, answer.head, answer.Request, nil)
		how.beforeHangingUp()
		return cmp.Or(err, errors.New("conform hung up first"))
	}
	// The receiver may answer before it has read everything, so reading does not wait for writing.
	head, request, wire := answer.head, answer.Request, &meter{Writer: conn}
	go func() { _ = writeRequest(wire, head, request, how.beforeLastByte) }() // a failure shows in the answer

	limited := &io.LimitedReader{R: conn, N: maxAnswer}
	response, err := readResponse(bufio.NewReader(limited))
	answer.Took, answer.Early = time.Since(answer.Began), wire.offered.Load() < int64(len(head)+len(request.Body))+request.Padding
	if request.SplitAt > 0 && answer.Took > splitPause {
		// conform's own pause is no part of the receiver's lag.
		answer.Began, answer.Took = answer.Began.Add(splitPause), answer.Took-splitPause
	}
	if err == nil {
		answer.Status, answer.Header = response.StatusCode, response.Header
		answer.Body, err = readBody(response.Body, how.crowd)
		// Closing the body would read on; the connection is closed instead.
		defer response.Body.Close()
		defer conn.Close()
	}
	switch {
	case limited.N == 0:
		return errEndless
	case answer.Status == 0 && errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the connection was closed with no answer")
	case answer.Status >= 400 && ctx.Err() == nil:
		// A server that refuses without reading the request resets the connection. What it said until then is its answer.
		return nil
	}
	return err
}

func readBody(body io.Reader, brief bool) ([]byte, error) {
	if !brief {
		return io.ReadAll(body)
	}
	start, err := io.ReadAll(io.LimitReader(body, briefAnswer))
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	return start, err
}

// meter counts bytes before they are written. Counted afterwards, a prompt answer to the whole body could seem early.
type meter struct {
	io.Writer
	offered atomic.Int64
}

func (m *meter) Write(p []byte) (int, error) {
	const piece = 64 << 10
	written := 0
	for part := range slices.Chunk(p, piece) {
		m.offered.Add(int64(len(part)))
		n, err := m.Writer.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// readResponse passes over interim answers, such as 100 Continue.
func readResponse(reader *bufio.Reader) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(reader, nil)
		if err != nil || response.StatusCode >= 200 {
			return response, err
		}
	}
}

func (r *receiverRun) dial(ctx context.Context, target *url.URL) (net.Conn, error) {
	if target.Scheme == "https" {
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: r.config.RootCAs, NextProtos: []string{"http/1.1"}}}
		return dialer.DialContext(ctx, "tcp", hostPort(target))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", hostPort(target))
}

func hostPort(target *url.URL) string {
	port := "80"
	if target.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port))
}

// awaitPort waits for the target to take connections.
func (r *receiverRun) awaitPort(ctx context.Context, patience time.Duration) error {
	for began := time.Now(); ; {
		conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", hostPort(r.primary))
		if err == nil {
			return conn.Close()
		}
		if time.Since(began) > patience {
			if cause, ok := errors.AsType[*os.SyscallError](err); ok {
				err = cause.Err
			}
			return fmt.Errorf("could not connect to %s in %s: %w", hostPort(r.primary), patience, err)
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// publicURL is the URL to sign for an instance. Providers leave credentials out of it.
func (r *receiverRun) publicURL(target *url.URL) string {
	bare := *target
	bare.User, bare.Fragment, bare.Path = nil, "", cmp.Or(target.Path, "/")
	return cmp.Or(r.config.PublicURL, bare.String())
}

func (r *receiverRun) head(target *url.URL, request events.Request) string {
	// What the scheme added to the public URL's query belongs in the target's too.
	uri := target.RequestURI()
	if added := strings.TrimPrefix(request.URL, r.publicURL(target)); added != "" && added != request.URL {
		extended := *target
		extended.RawQuery = strings.TrimPrefix(target.RawQuery+"&"+added[1:], "&")
		uri = extended.RequestURI()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "POST %s HTTP/1.1\r\nHost: %s\r\n", uri, cmp.Or(r.config.Header.Get("Host"), target.Host))
	extra := http.Header{"User-Agent": {"conform"}, "Accept": {"*/*"}}
	if password, _ := target.User.Password(); target.User != nil {
		extra.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(target.User.Username()+":"+password)))
	}
	for _, header := range request.Headers {
		extra.Del(header.Name)
		if r.config.Header.Get(header.Name) == "" {
			fmt.Fprintf(&b, "%s: %s\r\n", header.Name, header.Value)
		}
	}
	maps.Copy(extra, r.config.Header)
	_ = extra.WriteSubset(&b, map[string]bool{"Host": true, "Content-Length": true, "Transfer-Encoding": true}) // a Builder never fails
	if request.Chunked {
		b.WriteString("Transfer-Encoding: chunked\r\n")
	} else {
		fmt.Fprintf(&b, "Content-Length: %d\r\n", int64(len(request.Body))+request.Padding)
	}
	b.WriteString("\r\n")
	return b.String()
}

func writeRequest(conn io.Writer, head string, request events.Request, beforeLastByte func()) error {
	buffered := bufio.NewWriter(conn)
	// A bufio.Writer keeps its first error, and Flush returns it.
	_, _ = buffered.WriteString(head)
	body := io.Writer(buffered)
	if request.Chunked {
		body = httputil.NewChunkedWriter(buffered)
	}
	at, pause := request.SplitAt, func() { time.Sleep(splitPause) }
	if beforeLastByte != nil {
		at, pause = len(request.Body)-1, beforeLastByte
	}
	if at > 0 {
		_, _ = body.Write(request.Body[:at])
		_ = buffered.Flush()
		pause()
	}
	_, _ = body.Write(request.Body[at:])
	spaces := bytes.Repeat([]byte(" "), int(min(request.Padding, 64<<10)))
	for left := request.Padding; left > 0; left -= int64(len(spaces)) {
		if _, err := body.Write(spaces[:min(left, int64(len(spaces)))]); err != nil {
			return err
		}
	}
	if request.Chunked {
		_, _ = buffered.WriteString("0\r\n\r\n")
	}
	return buffered.Flush()
}
