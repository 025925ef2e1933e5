package bodies

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
)

func TestABodyOfUnknownLengthKeepsOnlyItsOwnRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intake := NewIntake()
		for i := range 20 {
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", 2*Small)))
			r.ContentLength = -1
			_, release, err := intake.Read(httptest.NewRecorder(), r, Total/4)
			if err != nil || !intake.spooled.free.TryAcquire(Total) {
				t.Fatalf("with %d in use: %v", i, err)
			}
			intake.spooled.free.Release(Total)
			defer release()
		}
	})
}

func TestOnlyLargeBodiesWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 4 * Small
		intake := NewIntake()
		read := func(size int, chunked bool) error {
			sent := strings.Repeat("x", size)
			r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(sent))
			if chunked {
				r.ContentLength = -1
			}
			body, release, err := intake.Read(httptest.NewRecorder(), r, limit)
			if release(); err == nil && string(body) != sent {
				t.Errorf("%d bytes were read as %d", size, len(body))
			}
			return err
		}
		for _, chunked := range []bool{false, true} {
			for _, size := range []int{0, Small, Small + 1, limit} {
				if err := read(size, chunked); err != nil {
					t.Errorf("%d bytes: %v", size, err)
				}
			}
			if _, ok := errors.AsType[*http.MaxBytesError](read(limit+1, chunked)); !ok {
				t.Error("a body over the limit was not refused")
			}
			// These would wait for ever if a read had kept its room. The first stands for an upload that stalls.
			stalled, _ := intake.direct.Reserve(context.Background(), 2*Total)
			for _, size := range []int{Small + 1, limit} {
				if err := read(size, chunked); err != nil {
					t.Errorf("%d bytes, beside a stalled upload: %v", size, err)
				}
			}
			if _, ok := errors.AsType[*http.MaxBytesError](read(limit+1, chunked)); !ok {
				t.Error("a body over the limit was not refused, beside a stalled upload")
			}
			handled, _ := intake.spooled.Reserve(context.Background(), 2*Total)
			if small, large := read(Small, chunked), read(Small+1, chunked); small != nil || !errors.Is(large, ErrBusy) {
				t.Errorf("with no room, a small body gives %v and a large one %v", small, large)
			}
			handled()
			_ = intake.disk.Acquire(context.Background(), maxSpooled)
			if err := read(Small+1, chunked); !errors.Is(err, ErrBusy) {
				t.Errorf("with no disk, a large body gives %v", err)
			}
			intake.disk.Release(maxSpooled)
			stalled()
		}
	})
}
