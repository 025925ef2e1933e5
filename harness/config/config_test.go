package config

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
)

func readReceiver(t *testing.T, text string) (Receiver, error) {
	path := filepath.Join(t.TempDir(), "conform.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var r Receiver
	return r, Read(path, &r)
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	t.Setenv("HOOK_SECRET", "a: [b # c")
	r, err := readReceiver(t, "\ufeff# mine\r\n\r\nsecret: ${HOOK_SECRET}\r\nscheme: Stripe\r\nonly: receiver.*\r\nsettle: 2s\r\neffects_cmd: echo ${UNSET}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	c, err := r.Build(harness.Options{})
	if err != nil || c.Secret != "a: [b # c" || c.Scheme.Name() != "stripe" || c.Settle != 2*time.Second || r.EffectsCmd != "echo ${UNSET}" || len(r.Only) != 1 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"target: x\n\nefects_url: y":                     `line 3: unknown key "efects_url"`,
		"scheme:\n  name: mine\n  heder: X":              `line 3: unknown key "heder"`,
		"secret: a\nsecret: b":                           "line 2",
		"settle: 5":                                      "line 1: the value must be a time with its unit",
		strings.Repeat("a: 1\n", 1001):                   "over 1000 keys",
		"rate: '2'":                                      "line 1: the value must be a number",
		"target: {url}":                                  "put it in quotes",
		"only:\n\t- a":                                   "indent with spaces",
		"secret: ${CONFORM_NO_SUCH}":                     "${CONFORM_NO_SUCH} is not set",
		"target: a\n---\ntarget: b":                      "second document",
		"effects_file: a\neffects_cmd: b":                "one effect probe",
		"header: no colon":                               "header 1 has no colon",
		"secret: a\nsecret_file: b":                      "not both",
		"effects_match: x":                               "--effects-file",
		"# " + strings.Repeat("x", 1<<20) + "\nwait: 1s": "over the limit",
	} {
		r, err := readReceiver(t, text)
		if err == nil {
			_, err = r.Build(harness.Options{})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzKnownFailures(f *testing.F) {
	f.Add("# old\r\n receiver.duplicate.* # since May\r\n\r\nreceiver.replay.stale")
	f.Fuzz(func(t *testing.T, text string) {
		patterns := parseKnownFailures(text)
		// What was read, written out again with comments and blank lines, reads the same.
		if again := parseKnownFailures(strings.Join(patterns, " # why\r\n\r\n")); !slices.Equal(again, patterns) || slices.Contains(patterns, "") {
			t.Fatalf("%q gives %q, and then %q", text, patterns, again)
		}
	})
}

func FuzzSenderHooks(f *testing.F) {
	f.Add(SenderTemplate)
	f.Add("hooks: {emit: {url: 'http://a/{marker}', json: &a {b: [*a, {text}], 1: .inf}}}")
	path := filepath.Join(f.TempDir(), "conform.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		// The hooks are built and never called. The rest of Build would open the files that the text names.
		var s Sender
		if Read(path, &s) != nil || s.Hooks.build(new(harness.SenderConfig), Command.hook) != nil || s.Hooks.Emit.JSON.IsZero() {
			return
		}
		if body, err := jsonOf(&s.Hooks.Emit.JSON); err != nil || !json.Valid([]byte(body)) {
			t.Fatalf("%q gives the body %q, %v", text, body, err)
		}
	})
}

func TestBuildKeepsTheCallersCredentials(t *testing.T) {
	c, err := Receiver{SetupCmd: "seed --token=from-the-file"}.Build(harness.Options{Credentials: []string{"from-the-caller"}})
	if err != nil || !slices.Equal(c.Credentials, []string{"from-the-caller", "from-the-file"}) {
		t.Errorf("the credentials are %q, and the error %v", c.Credentials, err)
	}
}
