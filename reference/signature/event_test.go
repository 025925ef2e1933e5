package signature_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/webhook-conform/conform/reference/signature"
)

// The simulator looks for an id in whatever a stranger sends.
func TestLookingForAnIDTakesLittleMemory(t *testing.T) {
	const size = 4 << 20
	for _, row := range []struct {
		scheme      *signature.Scheme
		start, unit string
		most        uint64
	}{{signature.Twilio, "", "a&", size / 2}, {signature.SendGrid, "[", "1,", 2 * size}} {
		body := append([]byte(row.start), bytes.Repeat([]byte(row.unit), size/2)...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		id := row.scheme.EventID(nil, body)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; id != "" || took > row.most {
			t.Errorf("%s: found %q with %d bytes", row.scheme, id, took)
		}
	}
}

func TestAFormsNameMayBeEscaped(t *testing.T) {
	if got := signature.Twilio.Field([]byte("T&&Tom=1&%54%6f=%2B1+5%&To=2"), "To"); got != "%2B1+5%" {
		t.Errorf("got %q", got)
	}
}
