package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestVerify(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/verify"})
}

func FuzzParseClock(f *testing.F) {
	for _, seed := range []string{"1800000000", "68719476736", "2027-01-31T12:00:00+01:00", "-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if now, err := parseClock(text); err == nil && (now.Year() < 0 || now.Year() > 9999) {
			t.Errorf("%q overflows to %v", text, now)
		}
	})
}
