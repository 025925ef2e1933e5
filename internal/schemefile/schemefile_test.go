package schemefile

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
)

func load(t *testing.T, text string) (*signature.Scheme, error) {
	path := filepath.Join(t.TempDir(), "scheme.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	s, err := load(t, "\ufeffbase: Stripe\r\n\r\nencoding: BASE64\r\ntolerance: 1m\r\n")
	if err != nil || s.Definition().Encoding != "base64" || s.Facts().Past.Value != time.Minute {
		t.Fatalf("got %v, %v", s, err)
	}
}

func TestErrorsSayWhatToChange(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nheadr: S\n":                                             `line 2: unknown key "headr"`,
		"header: S\nsigned: {body}\n":                                     "in quotes",
		"base: stripe\ntolerance: 300\n":                                  "line 2",
		strings.Repeat("\n", maxSize+1):                                   "limit of 64 KiB",
		"base: discord\npublic_prefix: a\n":                               "must end in",
		"base: stripe\nsigned: '{body}" + strings.Repeat("x", 1024) + "'": "limit of 1024",
		"": "scheme.yaml: signed:",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for _, name := range []string{"strype", "standard.", "absent.yaml"} {
		if _, err := Load(name); !errors.Is(err, os.ErrNotExist) || !strings.Contains(err.Error(), name+`"; the built-in ones are`) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheExamplesInTheDocsLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/schemes.md")
	examples := regexp.MustCompile("(?s)```yaml(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(examples) == 0 {
		t.Fatal("no examples:", err)
	}
	for _, example := range examples {
		if _, err := load(t, string(example[1])); err != nil {
			t.Error(err)
		}
	}
}

// A file is refused, or gives a scheme that verifies what it signs and nothing else.
func FuzzLoad(f *testing.F) {
	f.Add("header: S\nformat: \"t={timestamp};sig={signatures}\"\nsigned: \"{timestamp}:{body}\"\nencoding: base64\ntime_unit: ms\n")
	f.Add("base: standard-ed25519\nid_header: svix-id\nlenient: [id]\nevent: {batch: true, headers: [{name: A, value: b}]}\n")
	f.Add("base: twilio\nkey: hex\nsecret_prefix: k_\nsha1_header: Old\nhandshake: token\n")
	f.Add("base: discord\nsecret_prefix: k\npublic_prefix: kp\n")
	f.Fuzz(func(t *testing.T, text string) {
		scheme, err := load(t, text)
		if err != nil {
			return
		}
		private, public := scheme.GenerateSecret()
		signer, signerErr := scheme.NewSigner(private)
		verifier, verifierErr := scheme.NewVerifier(public)
		if err := errors.Join(signerErr, verifierErr); err != nil {
			t.Fatal(err)
		}
		now := time.Unix(1_800_000_000, 0)
		signed, err := signer.Sign(signature.Message{ID: "evt_1", Time: now, URL: "https://shop.example/", Body: []byte("{}")})
		if err != nil {
			t.Fatal(err)
		}
		for body, genuine := range map[string]bool{"{}": true, "{ }": false} {
			if _, err := verifier.Verify(signature.Request{URL: signed.URL, Header: signed.Headers.HTTP(), Body: []byte(body)}, now); (err == nil) != genuine {
				t.Errorf("the body %s gives %v", body, err)
			}
		}
	})
}
