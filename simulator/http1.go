package simulator

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

const readBuffer = 4 << 10

// http1 serves HTTP/1 on one connection. net/http parses each request, but its server is not used:
// that would hide the bytes as they were sent, and answer malformed requests without a trace.
type http1 struct {
	*conn
	reader *bufio.Reader
	out    []byte
	room   claim // of the current request

	date   []byte // the Date line, which is dear to format for every answer
	second int64  // that it names

	tapping bool   // copy what is read into tap
	tap     []byte // the head, and whatever came with it
	crowded bool   // there was no room for the head
	reading bool   // in the middle of a request, when silence is limited
	timed   bool   // a read deadline is set

	chunked, http10, last bool // of the current answer
	abandoned             bool // by the peer
	watching              context.Context
	unwatch               func()
}

func newHTTP1(c *conn) *http1 {
	h := &http1{conn: c, room: claim{budget: &c.sim.budget, exempt: allowance}}
	h.reader = bufio.NewReaderSize(h, readBuffer)
	return h
}

// Read feeds the buffer. Most requests come in the one read that precedes them, and pay for no deadline.
func (h *http1) Read(p []byte) (int, error) {
	if h.tapping && len(h.tap) > maxHead {
		return 0, errLongHead
	}
	if h.tapping && len(h.tap) >= readBuffer {
		if h.crowded = h.crowded || !h.room.grow(max(headCost*int64(len(h.tap)+len(p))-h.room.size, 0)); h.crowded {
			return 0, errBusy
		}
	}
	if h.reading {
		h.timed = true
		_ = h.stream.SetReadDeadline(time.Now().Add(h.sim.config.StallTimeout))
	}
	n, err := h.stream.Read(p)
	if h.tapping {
		h.tap = append(h.tap, p[:n]...)
	}
	if h.reading && errors.Is(err, os.ErrDeadlineExceeded) {
		h.reading = false // the deadline stays past, so a parser that reads again does not wait again
	}
	return n, err
}

func (h *http1) serve() {
	for !h.last {
		first, err := h.reader.Peek(1)
		if err != nil {
			return
		}
		if first[0] == '\r' || first[0] == '\n' { // HTTP allows empty lines before a request
			_, _ = h.reader.Discard(1)
			continue
		}
		record, request := h.read()
		if request == nil {
			break
		}
		h.http10 = !request.ProtoAtLeast(1, 1)
		h.last = request.Close || h.http10 || record.Problem != "" || framedTwice(request, record.Head)
		h.exchange(record, request.URL, h, &h.room)
		if h.watching != nil {
			h.unwatch()
			h.watching = nil
		}
	}
	if !h.abandoned {
		h.hangUp()
	}
}

// read returns a nil request if what came is none, and has then recorded and answered it.
func (h *http1) read() (*Request, *http.Request) {
	record := &Request{Arrived: time.Now()}
	buffered, _ := h.reader.Peek(h.reader.Buffered())
	h.tap, h.tapping, h.reading = append(h.tap[:0], buffered...), true, true
	defer func() {
		if h.timed {
			_ = h.stream.SetReadDeadline(time.Time{})
		}
		if h.reading, h.timed = false, false; cap(h.tap) > readBuffer {
			h.tap = nil
		}
	}()
	request, err := http.ReadRequest(h.reader)
	h.tapping = false
	h.room.shrink(0)
	head := h.tap
	if err == nil {
		head = head[:len(head)-h.reader.Buffered()]
	}
	record.Head = bytes.Clone(head)
	if h.crowded {
		h.refuse(record, Busy, http.StatusServiceUnavailable, errBusy)
		return nil, nil
	}
	if status, err := checkHead(request, head, err); err != nil {
		h.refuse(record, Malformed, status, err)
		return nil, nil
	}
	if request.Header["Pragma"] != nil && !hasField(head, "Cache-Control") {
		request.Header.Del("Cache-Control") // net/http makes one up from Pragma
	}
	var body io.Reader = request.Body
	if request.ProtoAtLeast(1, 1) && httpguts.HeaderValuesContainsToken(request.Header["Expect"], "100-continue") {
		body = io.MultiReader(invitation{h}, body)
	}
	h.fill(record, request, body, &h.room)
	if record.Problem == "" {
		record.Excess = h.reader.Buffered()
	}
	return record, request
}

// invitation is an empty reader that sends 100 Continue, so a body that is refused unread is never asked for.
type invitation struct{ to *http1 }

func (i invitation) Read([]byte) (int, error) {
	return 0, cmp.Or(i.to.raw("HTTP/1.1 100 Continue\r\n\r\n"), io.EOF)
}

// refuse records and answers what never became a request.
func (h *http1) refuse(record *Request, problem Problem, status int, cause error) {
	step := refusal(status, fmt.Sprintf("%.300s", cause))
	h.head(status, step.Header, int64(len(step.Body)), true)
	if !bytes.HasPrefix(record.Head, []byte("HEAD ")) {
		h.out = append(h.out, step.Body...)
	}
	record.Status = status
	h.fail(record, problem, cause)
	_ = h.flush()
}

// watch reads ahead, which is the only way to learn that the peer has left.
func (h *http1) watch() context.Context {
	if h.watching != nil {
		return h.watching
	}
	ctx, cancel := context.WithCancel(h.sim.ctx)
	done, spoilt := make(chan struct{}), false
	go func() {
		defer close(done)
		defer cancel()
		for {
			_, err := h.reader.Peek(h.reader.Buffered() + 1)
			if errors.Is(err, bufio.ErrBufferFull) {
				_, err = h.reader.Discard(h.reader.Buffered())
				spoilt = true
			}
			if err != nil {
				return
			}
		}
	}()
	h.watching, h.unwatch = ctx, func() {
		_ = h.stream.SetReadDeadline(time.Unix(1, 0))
		<-done
		_ = h.stream.SetReadDeadline(time.Time{})
		h.last = h.last || spoilt
	}
	return ctx
}

// hang needs no second goroutine, which matters when thousands hang.
func (h *http1) hang() {
	if h.watching != nil {
		<-h.watching.Done()
		return
	}
	for h.tap = nil; ; {
		if _, err := h.reader.Discard(readBuffer); err != nil {
			return
		}
	}
}

func (h *http1) head(status int, header http.Header, length int64, disconnect bool) {
	h.last, h.chunked = h.last || disconnect, length < 0 && !h.http10
	out := strconv.AppendInt(append(h.out[:0], "HTTP/1.1 "...), int64(status), 10)
	out = append(append(append(out, ' '), http.StatusText(status)...), "\r\n"...)
	if header["Date"] == nil {
		if now := time.Now(); now.Unix() != h.second {
			h.date, h.second = now.UTC().AppendFormat(h.date[:0], "Date: "+http.TimeFormat+"\r\n"), now.Unix()
		}
		out = append(out, h.date...)
	}
	if h.chunked {
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	} else if length >= 0 && !endsAtHead(status) {
		out = append(strconv.AppendInt(append(out, "Content-Length: "...), length, 10), "\r\n"...)
	}
	if h.last {
		out = append(out, "Connection: close\r\n"...)
	}
	if header != nil {
		buffer := bytes.NewBuffer(out)
		_ = header.Write(buffer)
		out = buffer.Bytes()
	}
	h.out = append(out, "\r\n"...)
}

func (h *http1) write(p []byte) (int, error) {
	if h.chunked {
		h.out = append(strconv.AppendInt(h.out, int64(len(p)), 16), "\r\n"...)
	}
	if len(p) <= readBuffer { // with the head, in one packet
		if h.out = append(h.out, p...); h.chunked {
			h.out = append(h.out, "\r\n"...)
		}
		if err := h.flush(); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	if err := h.flush(); err != nil {
		return 0, err
	}
	n, err := h.stream.Write(p)
	if h.chunked {
		h.out = append(h.out, "\r\n"...)
	}
	return n, err
}

func (h *http1) flush() (err error) {
	if len(h.out) > 0 {
		_, err = h.stream.Write(h.out)
		h.out = h.out[:0]
	}
	return err
}

func (h *http1) raw(text string) error {
	_, err := io.WriteString(h.stream, text)
	return err
}

func (h *http1) abort(fault Fault) {
	if h.last, h.abandoned = true, fault == Hang; fault == Reset {
		h.reset()
	}
}
