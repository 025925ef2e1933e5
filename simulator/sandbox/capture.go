package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/shell"
	"github.com/webhook-conform/conform/simulator"
)

// maxInline is the longest body that goes into a command line.
const maxInline = 32 << 10

// head returns a request's head as it was sent. HTTP/2 has none in text, so that is spelt as HTTP/1.1.
func head(r *simulator.Request) []byte {
	if r.Head != nil || r.Method == "" {
		return r.Head
	}
	b := bytes.NewBufferString(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, r.Target, r.Host))
	_ = r.Header.WriteSubset(b, map[string]bool{"Content-Length": true})
	fmt.Fprintf(b, "Content-Length: %d\r\n\r\n", len(r.Body))
	return b.Bytes()
}

// writeRaw writes a request that parses again. The journal keeps no chunk framing, so a chunked body becomes one chunk.
func writeRaw(w io.Writer, r *simulator.Request) {
	var before, after string
	if r.Head != nil && r.Declared < 0 {
		if after = "0\r\n\r\n"; len(r.Body) > 0 {
			before, after = fmt.Sprintf("%x\r\n", len(r.Body)), "\r\n"+after
		}
	}
	_, _ = (&net.Buffers{head(r), []byte(before), r.Body, []byte(after)}).WriteTo(w) // the caller has left
}

func eventFile(r *simulator.Request) string {
	if json.Valid(r.Body) {
		return fmt.Sprintf("event-%d.json", r.Seq)
	}
	return fmt.Sprintf("event-%d.txt", r.Seq)
}

// endToEnd returns the headers that belong to the request, and not to the connection that carried it.
func endToEnd(r *simulator.Request) http.Header {
	header := http.Header{}
	maps.Copy(header, r.Header.Clone())
	for _, name := range []string{"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		header.Del(name)
	}
	return header
}

func (s *Sandbox) curlCommand() string {
	if s.ca != nil {
		return "curl -i --cacert " + quote(s.ca.File)
	}
	return "curl -i"
}

func (s *Sandbox) firstCommand() string {
	return fmt.Sprintf(`%s %s -d '{"id":"evt_1"}'`, s.curlCommand(), quote(s.Simulator.URL+"/s/503x2,200"))
}

// curl returns a command that sends the request to this sandbox again. The sender's own Host is never used.
func (s *Sandbox) curl(r *simulator.Request) string {
	if r.Method == "" {
		return ""
	}
	method := " -X " + quote(r.Method)
	if r.Method == http.MethodHead {
		method = " --head"
	}
	lines := []string{s.curlCommand() + " --globoff" + method + " " + quote(s.Simulator.URL+"/"+strings.TrimPrefix(r.Target, "/"))}
	header := endToEnd(r)
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			line := name + ": " + value
			if value == "" {
				line = name + ";" // curl's spelling of an empty header
			}
			lines = append(lines, "-H "+quote(strings.TrimLeft(line, "@"))) // @ would read a file
		}
	}
	if len(r.Body) > 0 && header["Content-Type"] == nil {
		lines = append(lines, "-H Content-Type:") // or curl adds one
	}
	if len(r.Body) > maxInline || bytes.IndexByte(r.Body, 0) >= 0 {
		lines = append(lines, "--data-binary @"+eventFile(r))
	} else if len(r.Body) > 0 {
		lines = append(lines, "--data-raw "+quote(string(r.Body)))
	}
	return strings.Join(lines, " \\\n  ")
}

// quote makes a word safe to paste. Control characters would act on the terminal even inside quotes, so they are spelt out.
func quote(word string) string {
	if plain.Line(word) == word {
		return shell.Quote(word)
	}
	var b strings.Builder
	for _, c := range []byte(word) {
		switch {
		case c == '\n':
			b.WriteString(`\n`)
		case c < ' ' || c > '~' || c == '\'' || c == '\\' || c == '!':
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}
