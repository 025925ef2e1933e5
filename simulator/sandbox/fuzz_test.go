package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/webhook-conform/conform/simulator"
)

// FuzzConfig reads a file and makes its endpoints and names. It opens none of the file's addresses or paths.
func FuzzConfig(f *testing.F) {
	f.Add("scheme: stripe\nsecret: ${HOME}\nendpoints:\n  a: 503x2,200\n  b: {path: /b, headers: {A: b}, body: x, steps: [hang, {step: '429:retry-after=1', body: y}]}\n")
	f.Add("targets: [x]\nnames:\n  a.test: 127.0.0.2 x2, ::1\n  b.test: &b {a: servfail, cycle: true}\n  c.test: *b\n")
	r, path := start(f, Config{}), writeFile(f, "sim.yaml", "")
	f.Fuzz(func(t *testing.T, text string) {
		var file struct {
			SecretFile yaml.Node `yaml:"secret_file"`
		}
		if _ = yaml.Unmarshal([]byte(text), &file); !file.SecretFile.IsZero() {
			t.Skip("it would read a file of the fuzzer's choosing")
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		config, _ := Load(path)
		for _, e := range config.Endpoints {
			if made, err := r.setEndpoint("fuzz", endpoint{Endpoint: e}); err == nil {
				if _, err := simulator.ParseScript(made.Config().Script.String()); err != nil {
					t.Fatalf("the script of %+v does not read back: %v", e, err)
				}
			}
		}
		for _, name := range config.Names {
			if programme, err := name.programme(); err == nil {
				if again, err := spell(programme).programme(); err != nil || spell(again) != spell(programme) {
					t.Fatalf("%+v reads back as %+v, %v", name, again, err)
				}
			}
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("status=5xx&signature=valid&cursor=3&limit=7&count=2&wait=1.5&ended=true&q=%C3%89")
	f.Add("endpoint=a&event=b&path=/c&revision=9&status=503&attempts=0&restored=f&wait=2m")
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := url.ParseQuery(text)
		q, err := parseQuery(values)
		if err != nil {
			return
		}
		if q.limit < 1 || q.limit > maxLimit || q.count < 1 || q.count > maxLimit || q.wait < 0 || q.wait > maxWait {
			t.Fatalf("%q gives %+v", text, q)
		}
		if q.match(&simulator.Request{Seq: q.cursor}) || q.match(&simulator.Request{Seq: q.cursor + 1, Status: 1000}) && q.Get("status") != "" {
			t.Fatalf("%q matches what it must not", text)
		}
	})
}

// FuzzBodyInPieces puts text across the border of two pieces, and compares what is written and found with the plain way.
func FuzzBodyInPieces(f *testing.F) {
	f.Add("é😀\"\x00<NEEDLE", "nEEdle", uint8(3))
	f.Add("İÉTÉ\xff\x80\x80\x80\x80", "été", uint8(5))
	f.Fuzz(func(t *testing.T, text, needle string, early uint8) {
		r := &simulator.Request{Body: []byte(strings.Repeat("-", piece-int(early)) + text)}
		var written bytes.Buffer
		var got requestView
		out := bufio.NewWriter(&written)
		if err := cmp.Or(writeView(out, r), out.Flush(), json.Unmarshal(written.Bytes(), &got)); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got.Body, r.Body) || (got.Text != nil) != utf8.Valid(r.Body) || got.Text != nil && *got.Text != string(r.Body) {
			t.Fatalf("%q did not come back", text)
		}
		want := bytes.Contains(bytes.ToLower(r.Body), bytes.ToLower([]byte(needle)))
		if strings.TrimSpace(needle) != "" && search(needle)(r) != want {
			t.Fatalf("%q in %q is not %t", needle, text, want)
		}
	})
}
