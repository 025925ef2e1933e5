package receiver

import (
	"net/http"
	"testing"

	"github.com/webhook-conform/conform/reference/signature"
)

// Whatever a provider signs, each event in it gets an identity, and the same one each time.
func FuzzEvents(f *testing.F) {
	schemes := signature.Builtin()
	for i, scheme := range schemes {
		f.Add(uint(i), "evt_1", []byte(scheme.Definition().Event.Body))
	}
	f.Fuzz(func(t *testing.T, which uint, id string, body []byte) {
		scheme := schemes[which%uint(len(schemes))]
		d := delivery{URL: "https://shop.example/", Header: http.Header{scheme.Definition().IDHeader: {id}}, Body: body}
		again := newReader(scheme).events(d)
		for i, event := range newReader(scheme).events(d) {
			if event.ID == "" || event.ID != again[i].ID || event.Fingerprint != again[i].Fingerprint {
				t.Errorf("%s: %+v, and then %+v", scheme, event, again[i])
			}
		}
	})
}
