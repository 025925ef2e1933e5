package bodies

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"

	"golang.org/x/sync/semaphore"
)

// maxSpooled is the disk that the bodies of one intake may take.
const maxSpooled = 1 << 30

// Intake reads requests' bodies. A large one goes straight into memory if there is room, and otherwise arrives in a temporary
// file. Those have a budget of their own, which only whole bodies take, so an upload that stalls can keep no other out.
type Intake struct {
	direct, spooled Budget
	disk            *semaphore.Weighted
}

// NewIntake returns an intake with all its room free.
func NewIntake() Intake { return Intake{NewBudget(), NewBudget(), semaphore.NewWeighted(maxSpooled)} }

// Read reads a request's body. One over the limit gives an *http.MaxBytesError. Whatever the outcome, call release
// once the body is no longer in use.
func (in Intake) Read(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, release func(), err error) {
	if r.ContentLength > limit {
		return nil, func() {}, &http.MaxBytesError{Limit: limit}
	}
	// A claimed length costs its sender nothing, so the start must arrive before the rest is given room.
	limited := http.MaxBytesReader(w, r.Body, limit)
	buffer := bytes.NewBuffer(make([]byte, 0, min(max(r.ContentLength, 0), Small)+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(limited, Small+1)); err != nil || buffer.Len() <= Small {
		return buffer.Bytes(), func() {}, err
	}
	size := limit
	if r.ContentLength > Small {
		size = r.ContentLength
	}
	reserved := min(size, Total)
	if !in.direct.free.TryAcquire(reserved) {
		return in.spool(r.Context(), io.MultiReader(buffer, limited))
	}
	if r.ContentLength > Small {
		buffer = bytes.NewBuffer(append(make([]byte, 0, min(size, 2*Total)+bytes.MinRead), buffer.Bytes()...))
	}
	_, err = buffer.ReadFrom(limited)
	// A body of unknown length had room for the limit. Others must not go without that while this one is handled.
	kept := min(reserved, int64(buffer.Cap()))
	in.direct.free.Release(reserved - kept)
	return buffer.Bytes(), func() { in.direct.free.Release(kept) }, err
}

func (in Intake) spool(ctx context.Context, from io.Reader) (body []byte, release func(), err error) {
	release = func() {}
	file, err := os.CreateTemp("", "conform-body-")
	if err != nil {
		return nil, release, ErrBusy
	}
	// Once now, so that a killed process leaves nothing, and again for Windows, which keeps a file that is open.
	_ = os.Remove(file.Name())
	defer os.Remove(file.Name())
	defer file.Close()
	spool := &metered{file: file, disk: in.disk}
	defer func() { in.disk.Release(spool.size) }()
	if _, err := io.Copy(spool, from); err != nil {
		return nil, release, err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	loaded, err := in.spooled.Reserve(ctx, spool.size)
	if err != nil {
		return nil, release, err
	}
	body = make([]byte, spool.size)
	if _, err := file.ReadAt(body, 0); err != nil {
		return nil, loaded, ErrBusy
	}
	return body, loaded, nil
}

// metered takes disk for the bytes that have really come. A full disk is ErrBusy too: the request can be sent again.
type metered struct {
	file *os.File
	disk *semaphore.Weighted
	size int64
}

func (m *metered) Write(p []byte) (int, error) {
	if !m.disk.TryAcquire(int64(len(p))) {
		return 0, ErrBusy
	}
	m.size += int64(len(p))
	if n, err := m.file.Write(p); err != nil {
		return n, ErrBusy
	}
	return len(p), nil
}
