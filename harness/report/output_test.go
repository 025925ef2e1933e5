package report_test

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/report"
)

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func inFolderWith(t *testing.T, name, text string) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestOutputWritesEveryDestination(t *testing.T) {
	inFolderWith(t, "badge", strings.Repeat("certified ", 1000))
	var stdout, stderr bytes.Buffer
	out, err := report.Open(report.Destinations{JSON: "-", JUnit: "junit", HTML: "html", Markdown: "markdown", Badge: "badge"}, &stdout, &stderr)
	if err != nil {
		t.Fatal(err)
	}
	if badge, junit := contents(t, "badge"), contents(t, "junit"); strings.Contains(badge, "certified") || !strings.Contains(junit, `failures="1"`) {
		t.Errorf("a crash now would leave %s and %s", badge, junit)
	}
	var observer harness.Observer = out
	observer.Begin(harness.Plan{Subject: "sender", Scenarios: 6, Notice: "This emits 9 events."})
	observer.Note(sample().Notes[0])
	observer.Progress(harness.Result{ID: "sender.provisional.failure", Outcome: harness.Fail})
	if err := out.Finish(sample()); err != nil {
		t.Fatal(err)
	}
	if err := out.Close(); err != nil {
		t.Errorf("closing again: %v", err)
	}
	for _, name := range []string{"junit", "html", "markdown", "badge"} {
		if contents(t, name) != render(t, formats()[name], sample()) {
			t.Errorf("the %s file is not that report", name)
		}
	}
	if stdout.String() != render(t, report.JSON, sample()) {
		t.Errorf("standard output is not the JSON alone:\n%s", &stdout)
	}
	text := stderr.String()
	if strings.Count(text, sample().Notes[0]) != 1 || !strings.Contains(text, "This emits 9 events.") ||
		strings.Contains(text, "provisional") || strings.ContainsAny(text, "\x1b\r") {
		t.Errorf("standard error:\n%s", text)
	}
}

func TestOpenRefusesBeforeChangingAnything(t *testing.T) {
	inFolderWith(t, "old", "kept")
	for want, to := range map[string]report.Destinations{
		"--html: open missing/report.html":      {HTML: "missing/report.html"},
		"--badge: open .":                       {Badge: "."},
		"--json and --html name the same file":  {HTML: "./old"},
		"--junit and --html name the same file": {HTML: "new"},
		"cannot both go to standard output":     {HTML: "-", Badge: "-"},
	} {
		to.JSON, to.JUnit = "old", "new"
		if _, err := report.Open(to, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		if _, err := os.Stat("new"); err == nil || contents(t, "old") != "kept" {
			t.Errorf("%s: files were changed", want)
		}
	}
}

func TestAFailedDestinationDoesNotStopTheOthers(t *testing.T) {
	t.Chdir(t.TempDir())
	_, broken := io.Pipe()
	broken.Close()
	out, err := report.Open(report.Destinations{JSON: "-", Badge: "badge"}, broken, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if err := out.Finish(sample()); err == nil || !strings.Contains(err.Error(), "--json") || !strings.Contains(contents(t, "badge"), "failed") {
		t.Errorf("got %v and %s", err, contents(t, "badge"))
	}
}
