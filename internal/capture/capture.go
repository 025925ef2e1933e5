// Package capture reads webhook requests as people save them, and says whether they verify.
package capture

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/signature"
)

// maxSize is the limit on a capture. GitHub's payloads, the largest, reach 25 MB.
const maxSize = 32 << 20

const maxHead = 1 << 20

// Capture is a saved request.
type Capture struct {
	signature.Request
	// Notes are what a user should know about how it was read.
	Notes []string

	schemeAssumed bool // the URL begins with https only because most do
}

var (
	requestLine = regexp.MustCompile(`^[A-Za-z]+ +(\S+)(?: +(?i:HTTP)/[\d.]+)?$`)
	headerLine  = regexp.MustCompile("^(:?[\\w!#$%&'*+.^`|~-]+)[ \t]*:(.*)$")
)

// Parse reads a raw HTTP request. Unlike net/http it takes what logs, proxies and editors leave: no request line, an
// HTTP/2 one, a Content-Length that is no longer true, or a chunked body that is decoded already.
func Parse(data []byte) (Capture, error) {
	c, rest, err := readHead(data, true)
	if err != nil {
		return c, err
	}
	c.Body = rest
	if strings.EqualFold(c.Header.Get("Transfer-Encoding"), "chunked") {
		if body, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(rest))); err == nil {
			c.Body = body
		} else {
			c.Notes = append(c.Notes, "Transfer-Encoding is chunked, but the body is not in whole chunks with CRLF; it was taken as it is.")
		}
		return c, nil
	}
	// Editors add a final line end, and Content-Length shows that it was never sent.
	if length, err := strconv.Atoi(c.Header.Get("Content-Length")); err == nil && length >= 0 && length < len(rest) &&
		len(bytes.Trim(rest[length:], " \t\r\n")) == 0 {
		c.Body = rest[:length]
	}
	c.checkLength()
	return c, nil
}

// Join makes a capture from a list of headers, which may begin with a request line, and the body's exact bytes.
func Join(head, body []byte) (Capture, error) {
	c, _, err := readHead(head, false)
	c.Body = body
	c.checkLength()
	return c, err
}

func (c *Capture) checkLength() {
	if length, err := strconv.Atoi(c.Header.Get("Content-Length")); err == nil && length != len(c.Body) {
		c.Notes = append(c.Notes, fmt.Sprintf("Content-Length is %d, but the body has %s: it was changed or cut when it was saved.", length, plain.Count(len(c.Body), "byte")))
	}
}

func readHead(data []byte, blankEnds bool) (c Capture, rest []byte, err error) {
	c.Header = http.Header{}
	target, started := "", false
	rest = bytes.TrimPrefix(data, []byte("\ufeff"))
	for number := 1; len(rest) > 0; number++ {
		var raw []byte
		if raw, rest, _ = bytes.Cut(rest, []byte("\n")); len(data)-len(rest) > maxHead {
			return c, nil, fmt.Errorf("line %d: the headers are over the limit of 1 MiB; a blank line must precede the body", number)
		}
		line := strings.TrimSpace(string(raw))
		if line == "" {
			if started && blankEnds {
				break
			}
			continue
		}
		if strings.Contains(line, "\r") {
			return c, nil, fmt.Errorf("line %d holds a lone CR; lines must end in LF or CRLF", number)
		}
		if m := requestLine.FindStringSubmatch(line); m != nil && !started && !strings.HasPrefix(m[1], ":") {
			target = m[1]
		} else if m := headerLine.FindStringSubmatch(line); m != nil {
			c.Header.Add(m[1], strings.TrimSpace(m[2]))
		} else {
			return c, nil, fmt.Errorf(`line %d is not a header such as "Name: value"; a blank line must precede the body`, number)
		}
		started = true
	}
	if len(c.Header) == 0 {
		return c, nil, errors.New("there are no headers")
	}
	c.URL = cmp.Or(target, c.Header.Get(":path"))
	if host := cmp.Or(c.Header.Get("Host"), c.Header.Get(":authority")); strings.HasPrefix(c.URL, "/") {
		if c.URL, c.schemeAssumed = "https://"+host+c.URL, true; host == "" {
			c.URL = ""
		}
	}
	return c, rest, nil
}
