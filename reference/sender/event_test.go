package sender

import (
	"encoding/json"
	"errors"
	"testing"
	"time"
)

// No field of an event can break out of its place in the envelope.
func FuzzSerialise(f *testing.F) {
	f.Add("evt_1", "invoice.paid", []byte(`{"a": [1, "\u2603"]}`))
	f.Add(`a","b`, "t", []byte(`1,"type":"other"`))
	f.Fuzz(func(t *testing.T, id, kind string, data []byte) {
		row, err := Event{ID: id, Type: kind, Data: data}.serialise(time.Now())
		if errors.Is(err, ErrInvalid) {
			return
		}
		var sent struct{ ID, Type string }
		if err = errors.Join(err, json.Unmarshal(row.Body, &sent)); err != nil || sent.ID != row.ID || sent.Type != kind {
			t.Errorf("%s: %v", row.Body, err)
		}
	})
}
