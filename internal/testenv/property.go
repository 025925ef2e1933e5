package testenv

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seed = sync.OnceValue(func() error {
	if chosen := flag.Lookup("rapid.seed").Value; chosen.String() == "0" {
		return chosen.Set("1")
	}
	return nil
})

// Property checks a property on the same cases in every run. RAPID_SEED picks others, and RAPID_CHECKS says how many.
func Property(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if err := seed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, property)
}
