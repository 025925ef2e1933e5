//go:build unix

package shell

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/testenv"
)

func TestAFloodEndsWithAShortError(t *testing.T) {
	_, err := Output(t.Context(), "yes", nil, 8<<20)
	if err == nil || !strings.Contains(err.Error(), "printed over 8192 KiB") || len(err.Error()) > 256<<10 {
		t.Errorf("got %.80v", err)
	}
}

func TestQuotedWordsReachTheCommandUnchanged(t *testing.T) {
	testenv.Property(t, func(rt *rapid.T) {
		word := rapid.StringMatching(`[ -~\né]{0,12}`).Draw(rt, "word")
		if got, err := Output(t.Context(), "printf %s "+Quote(word), nil, 100); err != nil || string(got) != word {
			rt.Fatalf("got %q, %v", got, err)
		}
	})
}
