package senderservice

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/webhook-conform/conform/reference/sender"
)

// Only one whole JSON value is taken, and anything else is the caller's mistake, told briefly.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", `{"type":"t","data":{"a":[1]}}`, `{"overlap":"1h"}`, `{"since":"2027-01-01T00:00:00Z"}`, `{"types":["a"]}{}`, "\ufeff{}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		value := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
		for _, err := range []error{decode(body, new(sender.Event)), decode(body, new(sender.Registration)),
			decode(body, new(rotation)), decode(body, new(redriveOrder)), decode(body, new(tokenOrder))} {
			if err == nil && len(value) > 0 && !json.Valid(value) || err != nil && (!errors.Is(err, sender.ErrInvalid) || len(err.Error()) > 1000) {
				t.Errorf("%q gives %v", body, err)
			}
		}
	})
}
