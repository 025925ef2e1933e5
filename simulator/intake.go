package simulator

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// streamCost is about what an HTTP/2 stream holds besides its request, chiefly a goroutine.
const streamCost = 8 << 10

var errOversize = errors.New("the body is over the limit")

// fill copies a parsed request into its record, and reads the body if there is room for it.
func (c *conn) fill(r *Request, request *http.Request, body io.Reader, room *claim) {
	r.Method, r.Host, r.Target, r.Path, r.Proto = request.Method, request.Host, request.RequestURI, request.URL.Path, request.Proto
	r.Header, r.Declared, r.Conn = request.Header, request.ContentLength, c.info
	if request.URL.IsAbs() {
		r.Target = request.URL.RequestURI()
	}
	cost := r.size()
	if request.ProtoMajor == 2 {
		cost += streamCost
	}
	var err error
	switch limit := c.sim.config.MaxBody; {
	case r.Declared > limit:
		err = errOversize
	case !room.grow(cost):
		err = errBusy
	case r.Declared >= 0 && r.Declared <= defaultMaxBody: // past that, memory is taken only as bytes really come
		r.Body, err = readDeclared(body, r.Declared, room)
	default:
		r.Body, err = readUpTo(body, limit, room)
	}
	switch {
	case err == nil:
	case errors.Is(err, errOversize):
		r.Problem, r.Detail = Oversize, "the body is over the limit of "+formatSize(c.sim.config.MaxBody)
	case errors.Is(err, errBusy):
		r.Problem, r.Detail = Busy, err.Error()
	default:
		r.Problem, r.Detail = CutShort, fmt.Sprintf("the body broke off after %d bytes: %.200s", len(r.Body), err)
	}
}

func readDeclared(body io.Reader, length int64, room *claim) ([]byte, error) {
	if !room.grow(length) {
		return nil, errBusy
	}
	whole := make([]byte, length)
	if n, err := io.ReadFull(body, whole); err != nil {
		return bytes.Clone(whole[:n]), err // or the journal would pay for what never came
	}
	return whole, nil
}

// readUpTo reads a body in pieces, and joins them only if it is within the limit, so a longer one costs no more
// than the limit. Of a body that it refuses, it returns the start.
func readUpTo(body io.Reader, limit int64, room *claim) ([]byte, error) {
	var pieces [][]byte
	var total int64
	start := func() []byte { return bytes.Join(pieces[:min(len(pieces), 2)], nil) }
	for size := int64(readBuffer / 2); ; size = pieceSize {
		size = min(size, limit+1-total)
		if !room.grow(size) {
			return start(), errBusy
		}
		piece := make([]byte, size)
		var err error
		var filled, n int
		for ; filled < len(piece) && err == nil; filled += n { // io.ReadFull would hide whether the body ended or broke off
			n, err = body.Read(piece[filled:])
		}
		pieces, total = append(pieces, piece[:filled]), total+int64(filled)
		switch {
		case total > limit:
			return start(), errOversize
		case err == nil:
			continue
		case !room.grow(total): // for the joined copy
			return start(), errBusy
		case errors.Is(err, io.EOF):
			err = nil
		}
		whole := bytes.Join(pieces, nil)
		room.shrink(room.size - total)
		return whole, err
	}
}
