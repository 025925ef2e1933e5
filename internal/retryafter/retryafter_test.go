package retryafter

import (
	"testing"
	"time"

	"github.com/webhook-conform/conform/vectors"
)

func TestVectors(t *testing.T) {
	for _, v := range vectors.RetryAfters() {
		wait, ok := Parse(v.Value, time.Unix(v.Now, 0))
		if seconds := min(int64(wait/time.Second), v.Cap); !v.Allows(seconds, ok) {
			t.Errorf("%q: got %d s, honoured: %v", v.Value, seconds, ok)
		}
	}
}

// The vectors leave these open, as common date libraries differ on them.
func TestRareDates(t *testing.T) {
	now := time.Date(2026, 12, 31, 23, 59, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"Thu, 31 Dec 2026 23:59:60 GMT":    time.Minute,
		"Thursday, 31-Dec-26 23:59:60 GMT": time.Minute,
		"Thu Dec 31 23:59:60 2026":         time.Minute,
		"Thursday, 31-Dec-76 23:59:00 GMT": now.AddDate(50, 0, 0).Sub(now),
		"Saturday, 01-Jan-77 00:00:00 GMT": 0,
		"Thu, 01 Jan 1970 00:00:00 GMT":    0,
		"Thursday, 31-Dec-26 23:59:30 PST": -1,
		"Thu, 31 Dec 2026 12:00:60 GMT":    -1,
	} {
		if wait, ok := Parse(value, now); ok != (want >= 0) || wait != max(want, 0) {
			t.Errorf("%q: got %v, honoured: %v", value, wait, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, v := range vectors.RetryAfters() {
		f.Add(v.Value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if wait, ok := Parse(value, time.Unix(1_700_000_000, 0)); wait < 0 || !ok && wait != 0 {
			t.Errorf("%q gives %v, %v", value, wait, ok)
		}
	})
}
