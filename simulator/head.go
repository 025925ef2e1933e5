package simulator

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	maxHead = 128 << 10
	// headCost is the memory that a byte of head can take while it is parsed, when its fields are many and short.
	headCost = 24
)

var errLongHead = fmt.Errorf("the request's head is over %d KiB", maxHead>>10)

// checkHead applies the rules of RFC 9112 that http.ReadRequest leaves to a server, and gives the status of a refusal.
// The request is nil if that function failed.
func checkHead(request *http.Request, head []byte, failed error) (int, error) {
	if len(head) > maxHead && bytes.IndexByte(head[:maxHead], '\n') < 0 {
		return http.StatusRequestURITooLong, errLongHead
	} else if len(head) > maxHead {
		return http.StatusRequestHeaderFieldsTooLarge, errLongHead
	}
	if failed != nil {
		codings, _ := field(head, "Transfer-Encoding")
		if comma := bytes.LastIndexByte(codings, ','); comma > 0 && bytes.EqualFold(bytes.TrimSpace(codings[comma+1:]), []byte("chunked")) {
			return http.StatusNotImplemented, failed
		}
		return http.StatusBadRequest, failed
	}
	host, named := field(head, "Host") // net/http has removed it, and prefers the target's
	switch http11 := request.ProtoAtLeast(1, 1); {
	case request.ProtoMajor != 1:
		return http.StatusHTTPVersionNotSupported, errors.New("only HTTP/1 is served in plain text, and HTTP/2 over TLS")
	case request.Method == http.MethodConnect:
		return http.StatusNotImplemented, errors.New("the simulator is not a proxy, and takes no CONNECT")
	case http11 && !named:
		return http.StatusBadRequest, errors.New("an HTTP/1.1 request needs a Host header")
	case !httpguts.ValidHostHeader(string(host)):
		return http.StatusBadRequest, fmt.Errorf("the Host header %.80q is not a host", host)
	case !http11 && hasField(head, "Transfer-Encoding"):
		return http.StatusBadRequest, errors.New("HTTP/1.0 has no Transfer-Encoding")
	}
	for name := range request.Header {
		if strings.IndexByte(name, ' ') >= 0 { // the one flaw in a name that net/http lets by
			return http.StatusBadRequest, fmt.Errorf("the header name %.80q holds a space", name)
		}
	}
	return 0, nil
}

// framedTwice reports whether a chunked request also has a Content-Length, after which the connection must close.
func framedTwice(request *http.Request, head []byte) bool {
	return len(request.TransferEncoding) > 0 && hasField(head, "Content-Length")
}

// field returns the value of a head's first line of that name.
func field(head []byte, name string) (value []byte, found bool) {
	for line := range bytes.Lines(head) {
		if len(line) > len(name) && line[len(name)] == ':' && bytes.EqualFold(line[:len(name)], []byte(name)) {
			return bytes.TrimSpace(line[len(name)+1:]), true
		}
	}
	return nil, false
}

func hasField(head []byte, name string) bool {
	_, found := field(head, name)
	return found
}
