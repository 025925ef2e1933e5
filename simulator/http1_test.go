package simulator

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
)

// feed is a connection that gives some bytes, and takes a bounded answer.
type feed struct {
	net.Conn
	io.Reader
	answer bytes.Buffer
}

func (f *feed) Read(p []byte) (int, error) { return f.Reader.Read(p) }

func (f *feed) Write(p []byte) (int, error) {
	if f.answer.Len() > 1<<20 {
		return 0, io.ErrClosedPipe
	}
	return f.answer.Write(p)
}

// FuzzServe gives a connection any bytes. Each must leave an ended record, and give back all the room that it took.
func FuzzServe(f *testing.F) {
	for _, seed := range []string{
		"POST /s/503,200 HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 10\r\n\r\n{\"id\":\"1\"}GET /s/307:loop HTTP/1.0\n\n",
		"POST http://x/s/200:size=9KiB HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nA: b\r\n\r\n",
		"\r\nHEAD /s/hang HTTP/1.1\r\nPragma: no-cache\r\nHost: x\r\nA: " + strings.Repeat("a", 9000) + "\r\n\r\n",
		"PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: 60000\r\n\r\nshort", "\x16\x03\x01",
	} {
		f.Add([]byte(seed))
	}
	s := Start(f, Config{MaxBody: 64 << 10})
	f.Fuzz(func(t *testing.T, data []byte) {
		s.Clear()
		socket, other := net.Pipe()
		defer other.Close()
		s.open(s.Port, &feed{Conn: socket, Reader: bytes.NewReader(data)}).serve()
		records := s.Journal.Requests(nil)
		if free := s.budget.free.Load(); free != s.config.Limits().Open || len(records) == 0 {
			t.Fatalf("%d records, and %d of %d bytes are free", len(records), free, s.config.Limits().Open)
		}
		for _, r := range records {
			if !r.HasEnded() || !bytes.Contains(data, r.Head) || r.Problem == "" && r.Declared >= 0 && int64(len(r.Body)) != r.Declared {
				t.Fatalf("%q is recorded as %+v", data, r)
			}
		}
	})
}
