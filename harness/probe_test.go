package harness

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/testenv"
)

func TestParseCount(t *testing.T) {
	for text, want := range map[string]int{
		"3": 3, " 2\r\n": 2, `"4"`: 4, `{"count": 5}`: 5, `{"count":"6"}`: 6, `[]`: 0, `[{"id":1},{"id":2}]`: 2, `[{"count":0}]`: 0, `[{"count":7,"sku":"a"}]`: 1,
	} {
		if got, err := parseCount([]byte(text)); err != nil || got != want {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "1.5", "null", "true", `{}`, `{"total":1}`, " count\n-------\n     1\n(1 row)", "<html>", "1\n2"} {
		if got, err := parseCount([]byte(text)); err == nil {
			t.Errorf("%q gives %d, and no error", text, got)
		}
	}
}

func FuzzParseCount(f *testing.F) {
	for _, seed := range []string{"1", `{"count":2}`, `[1,2]`, `[{"count":3}]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		n, err := parseCount(text)
		if err == nil && !strings.Contains(string(text), "[") && !strings.ContainsAny(string(text), "0123456789") {
			t.Fatalf("%q holds no number, but counts %d", text, n)
		}
		if again, _ := parseCount([]byte(strconv.Itoa(n))); n < 0 || again != n {
			t.Fatalf("%q counts %d", text, n)
		}
	})
}

func TestFileProbe(t *testing.T) {
	const marker = "cfmaaaaabbbbbccccc11"
	event := Values{"marker": marker, "object_number": "1234567890123", "object_id": "7"}
	path := filepath.Join(t.TempDir(), "mail.log")
	count := func(p Probe, err error) int {
		t.Helper()
		n := 0
		if err == nil {
			n, err = p.Count(t.Context(), event)
		}
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	if n := count(FileProbe(path, "")); n != 0 {
		t.Errorf("a file that is not there yet counts %d", n)
	}
	text := "sent " + marker + " " + marker + "\r\nqueued " + marker + "\n\nsent 7\nissue 1234567890123"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if all, sent := count(FileProbe(path, "")), count(FileProbe(path, "^sent .* {marker}$")); all != 3 || sent != 1 {
		t.Errorf("got %d lines, and %d that match; want 3 and 1", all, sent)
	}
	if _, err := FileProbe(path, "("); err == nil {
		t.Error("a bad pattern gives no error")
	}
}

func TestValuesStayText(t *testing.T) {
	testenv.Program(t, "sh")
	hostile := Values{"object_id": `$(exit 9); "a b"&c=/#`}
	output, err := Command(`printf %s "$CONFORM_OBJECT_ID"`)(t.Context(), hostile)
	if err != nil || string(output) != hostile["object_id"] {
		t.Errorf("the command got %q, %v", output, err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.URL.Path + "|" + r.URL.Query().Get("id")))
	}))
	defer server.Close()
	output, err = Get(server.URL+"/{object_id}?id={object_id}", nil)(t.Context(), hostile)
	if want := "/" + hostile["object_id"] + "|" + hostile["object_id"]; err != nil || string(output) != want {
		t.Errorf("the URL got %q, %v", output, err)
	}
}

func TestCommandProbeTellsNoneFromBroken(t *testing.T) {
	testenv.Program(t, "sh")
	if n, err := HookProbe("", Command("echo | grep -c x")).Count(t.Context(), nil); n != 0 || err != nil {
		t.Errorf("grep's 0 gives %d, %v", n, err)
	}
	if _, err := HookProbe("", Command("cat no-such-file | grep -c x")).Count(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "no-such-file") {
		t.Errorf("a broken pipeline gives %v", err)
	}
}
