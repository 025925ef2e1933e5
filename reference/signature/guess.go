package signature

import (
	"bytes"
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// guess is a cause, with the test that proves it.
type guess struct {
	Explanation
	holds func() bool
}

func verifies(s *Scheme, secret Secret, r Request) func() bool {
	return func() bool {
		if headerValue(r.Header, s.headerKey) == "" {
			return false // far cheaper than deriving a key
		}
		v, err := s.NewVerifier(secret)
		if err == nil {
			_, err = v.WithTolerance(AnyTime).Verify(r, time.Time{})
		}
		return err == nil
	}
}

// guesses yields one change at a time to the secret, the scheme, the body or the URL.
func guesses(s *Scheme, secret Secret, r Request) iter.Seq[guess] {
	return func(yield func(guess) bool) {
		going := true
		try := func(cause Cause, text string, holds func() bool) {
			going = going && yield(guess{Explanation{cause, text}, holds})
		}
		for _, other := range Builtin() {
			if other != s {
				try(CauseOtherScheme, fmt.Sprintf("The signature is right for the scheme %s, not %s.", other, s), verifies(other, secret, r))
			}
		}
		if s.legacy != nil {
			try(CauseAlgorithm, "Only the older SHA-1 signature is right, and it is not trusted.", verifies(s.legacy, secret, r))
		}
		in, signatures, err := s.Parse(r)
		if err != nil {
			return
		}
		for _, m := range s.Mistakes() {
			if m.Cause != CauseTimeUnit {
				try(m.Cause, "The signature matches if "+m.Text+".", verifies(m.Scheme, secret, r))
			}
		}
		try(CauseSecretSpace, "The signature matches without the spaces, line end or quotes around the secret given here.",
			verifies(s, Secret(strings.Trim(string(secret), " \t\r\n\"'")), r))
		if !s.Asymmetric() {
			for _, end := range []Secret{"\n", "\r\n", " "} {
				try(CauseSecretSpace, "The sender's copy of the secret ends in a line end or a space.", verifies(s, secret+end, r))
			}
			if prefix := s.def.SecretPrefix; prefix != "" {
				try(CauseKeyPrefix, fmt.Sprintf("The secret given here lacks its %s prefix, which is part of the key.", prefix), verifies(s, Secret(prefix)+secret, r))
			}
			try(CauseEmptyKey, "The request was signed with an empty key, so the sender's secret is not set.",
				func() bool { return s.offers(signatures, nil, in, s.Encode) })
			if key, err := s.Key(secret); err == nil {
				try(CauseEncoding, "The signature's hex text was encoded again, in place of its raw bytes.", func() bool {
					return s.offers(signatures, key, in, func(raw []byte) string { return s.Encode(hex.AppendEncode(nil, raw)) })
				})
			}
		}
		if !going || !s.couldMatch(secret, r) {
			return
		}
		withBody := func(cause Cause, text string, body []byte) {
			if !bytes.Equal(body, r.Body) {
				try(cause, text, verifies(s, secret, Request{r.URL, r.Header, body}))
			}
		}
		withBody(CauseTrailingNewline, lineEndAdded, bytes.TrimRight(r.Body, "\r\n"))
		if len(r.Body) > maxGuessedSize {
			return
		}
		bodyGuesses(r.Body, withBody)
		if s.signsURL {
			for _, address := range otherURLs(r) {
				try(CauseURL, describeURL(address, r.URL), verifies(s, secret, Request{address, r.Header, r.Body}))
			}
		}
		for body := range reencodings(r.Body) {
			if !going {
				return
			}
			withBody(CauseReencodedJSON, "The signature matches the same JSON with other spacing, escapes or key order, so the body was parsed and encoded again.", body)
		}
	}
}

// couldMatch reports whether the secret and headers are sound enough for another body or URL to help.
func (s *Scheme) couldMatch(secret Secret, r Request) bool {
	v, err := s.NewVerifier(secret)
	if err != nil {
		return false
	}
	_, err = v.Verify(Request{Header: r.Header}, time.Time{})
	return !errors.Is(err, ErrMalformed)
}

func (s *Scheme) offers(signatures []string, key []byte, in Input, encode func([]byte) string) bool {
	raw, err := s.SignRaw(key, in)
	return err == nil && slices.ContainsFunc(signatures, func(text string) bool { return hmac.Equal([]byte(text), []byte(encode(raw))) })
}

// maxGuessedSize bounds the guesses that copy the body, some of them to twice its size.
const maxGuessedSize = 4 << 20

const (
	lineEndAdded = "The signature matches without the body's final line end, which was added after signing."
	lineEndLost  = "The signature matches with a line end after the body, which was trimmed after signing."
)

func bodyGuesses(body []byte, try func(Cause, string, []byte)) {
	unix := bytes.ReplaceAll(body, []byte("\r\n"), []byte("\n"))
	dos := bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n"))
	for _, changed := range [][]byte{unix, bytes.TrimRight(unix, "\n")} {
		try(CauseLineEndings, "The signature matches with LF line ends, which were changed to CRLF after signing.", changed)
	}
	for _, changed := range [][]byte{dos, bytes.TrimRight(dos, "\r\n")} {
		try(CauseLineEndings, "The signature matches with CRLF line ends, which were changed to LF after signing.", changed)
	}
	for _, end := range []string{"\n", "\r\n"} {
		try(CauseTrailingNewline, lineEndAdded, bytes.TrimSuffix(body, []byte(end)))
		try(CauseTrailingNewline, lineEndLost, slices.Concat(body, []byte(end)))
	}
	try(CauseCharset, "The signature matches without the body's byte order mark.", bytes.TrimPrefix(body, []byte("\ufeff")))
	if bytes.ContainsFunc(body, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var narrowed, widened []byte
		for _, r := range string(body) {
			narrowed = append(narrowed, byte(r))
		}
		for _, b := range body {
			widened = utf8.AppendRune(widened, rune(b))
		}
		for _, changed := range [][]byte{narrowed, widened} {
			try(CauseCharset, "The signature matches once the body is converted between UTF-8 and Latin-1.", changed)
		}
	}
	for _, nothing := range []string{"", "[object Object]"} {
		try(CauseSignedText, fmt.Sprintf("The signature is that of the body %q, not of the one that was sent.", nothing), []byte(nothing))
	}
}

// otherURLs returns what the request's URL may have been before a proxy.
func otherURLs(r Request) []string {
	u, err := url.Parse(r.URL)
	if err != nil {
		return nil
	}
	hosts := []string{u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), r.Header.Get("Host"), r.Header.Get("X-Original-Host")}
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	_, standard, _ := strings.Cut(strings.ToLower(r.Header.Get("Forwarded")), "host=")
	standard, _, _ = strings.Cut(strings.ReplaceAll(standard, ",", ";"), ";")
	hosts = append(hosts, forwarded, strings.Trim(standard, `"`))

	var all []string
	for _, host := range hosts {
		for _, path := range []string{u.EscapedPath(), strings.TrimSuffix(r.Header.Get("X-Forwarded-Prefix"), "/") + u.EscapedPath()} {
			bare := strings.TrimSuffix(path, "/")
			for _, tail := range []string{bare + "?" + u.RawQuery, bare + "/?" + u.RawQuery, bare, bare + "/"} {
				for _, scheme := range []string{"https://", "http://"} {
					if address := strings.TrimSuffix(scheme+host+tail, "?"); host != "" && address != r.URL && !slices.Contains(all, address) {
						all = append(all, address)
					}
				}
			}
		}
	}
	return all
}

// describeURL leaves out the query, which may hold a token.
func describeURL(signed, seen string) string {
	signed, _, kept := strings.Cut(signed, "?")
	note := ""
	if !kept && strings.Contains(seen, "?") {
		note = " with no query"
	}
	return fmt.Sprintf("The signature matches for the URL %.200q%s, so verify against the sender's URL, not the one seen behind a proxy.", signed, note)
}
