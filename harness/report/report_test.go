package report_test

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/report"
	"github.com/webhook-conform/conform/internal/testenv"
)

func TestHostileTextStaysText(t *testing.T) {
	for name, f := range formats() {
		text := render(t, f, poisoned(hostile))
		if !strings.Contains(text, "END") {
			t.Errorf("%s lost the text", name)
		}
		if name == "json" {
			continue // for programs, which need the text as it was
		}
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%s holds a control character", name)
		}
		if name == "terminal" && regexp.MustCompile(`(?m)^\s*::|##\w*\[`).MatchString(text) {
			t.Errorf("a CI system would obey this log:\n%s", text)
		}
	}
}

func TestAnyTextLeavesTheXMLFormatsTheirShape(t *testing.T) {
	elements := func(f format, r *harness.Report) (names []string) {
		for decoder := xml.NewDecoder(strings.NewReader(render(t, f, r))); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				return names
			} else if err != nil {
				return []string{err.Error()}
			}
			if start, ok := token.(xml.StartElement); ok {
				names = append(names, fmt.Sprint(start.Name.Local, len(start.Attr)))
			}
		}
	}
	testenv.Property(t, func(t *rapid.T) {
		r := poisoned(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "text") + hostile)
		for _, f := range []format{report.JUnit, report.Badge} {
			if got, want := elements(f, r), elements(f, sample()); !reflect.DeepEqual(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	})
}

func TestMarkdownKeepsHostileTextInCode(t *testing.T) {
	toHTML := exec.Command(testenv.Program(t, "cmark-gfm"), "--unsafe", "-e", "autolink", "-e", "table", "-e", "strikethrough")
	toHTML.Stdin = strings.NewReader(render(t, report.Markdown, poisoned(hostile)))
	out, err := toHTML.Output()
	if err != nil {
		t.Fatal(err)
	}
	rest := regexp.MustCompile(`(?s)<code[^>]*>.*?</code>|</?(h2|h3|p|ul|li|strong|pre)>`).ReplaceAllString(string(out), "")
	if strings.ContainsAny(rest, "<@#*`") || strings.Contains(rest, "evil") || !strings.Contains(rest, "Groups") {
		t.Errorf("outside code:\n%s", rest)
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	r := poisoned(strings.Repeat("é/ ", 5000))
	for range 8 {
		r.Results = append(r.Results, r.Results...)
	}
	text := render(t, report.Markdown, r)
	if len(text) > 65536 || !strings.Contains(text, "Cut short") || strings.Count(text, "```")%2 != 0 {
		t.Errorf("%d bytes, %d fences", len(text), strings.Count(text, "```"))
	}
}

func TestJSONReadsBack(t *testing.T) {
	var got harness.Report
	if err := json.Unmarshal([]byte(render(t, report.JSON, sample())), &got); err != nil || !reflect.DeepEqual(&got, sample()) {
		t.Errorf("got %+v, %v", got, err)
	}
	if text := render(t, report.JSON, &harness.Report{}); !strings.Contains(text, `"results": []`) {
		t.Errorf("an empty report is %s", text)
	}
}

func TestEveryJSONFieldIsDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/reports.md")
	if err != nil {
		t.Fatal(err)
	}
	var walk func(reflect.Type)
	walk = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Slice, reflect.Pointer:
			walk(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" && !strings.Contains(string(docs), "`"+name+"`") {
					t.Errorf("docs/reports.md lacks %s's `%s`", typ.Name(), name)
				}
				walk(field.Type)
			}
		}
	}
	walk(reflect.TypeFor[harness.Report]())
}

// junitStates reads a file as CI systems do, by each case's child, and checks its totals.
func junitStates(t *testing.T, r *harness.Report) map[string]string {
	t.Helper()
	var file struct {
		Suite struct {
			Tests    int `xml:"tests,attr"`
			Failures int `xml:"failures,attr"`
			Errors   int `xml:"errors,attr"`
			Skipped  int `xml:"skipped,attr"`
			Cases    []struct {
				Name  string                     `xml:"name,attr"`
				Child struct{ XMLName xml.Name } `xml:",any"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(render(t, report.JUnit, r)), &file); err != nil {
		t.Fatal(err)
	}
	states, n := map[string]string{}, map[string]int{}
	for _, c := range file.Suite.Cases {
		states[c.Name] = c.Child.XMLName.Local
		n[c.Child.XMLName.Local]++
	}
	if s := file.Suite; s.Tests != len(states) || s.Failures != n["failure"] || s.Errors != n["error"] || s.Skipped != n["skipped"] {
		t.Errorf("the totals do not match the cases: %+v", s)
	}
	return states
}

func TestJUnitPassesOnlyWhatPassed(t *testing.T) {
	for _, c := range []struct {
		outcome harness.Outcome
		blocks  bool
		want    string
	}{
		{harness.Pass, false, ""}, {harness.Pass, true, "failure"},
		{harness.Fail, true, "failure"}, {harness.Fail, false, "skipped"},
		{harness.Warn, true, "failure"}, {harness.Warn, false, "skipped"},
		{harness.Error, true, "error"}, {harness.Error, false, "skipped"},
		{harness.NotChecked, true, "error"}, {harness.NotChecked, false, "skipped"},
		{harness.NotApplicable, false, "skipped"},
	} {
		states := junitStates(t, &harness.Report{Results: []harness.Result{{ID: "a.b.c", Outcome: c.outcome, Blocks: c.blocks}}, Deselected: []string{"a.b.d"}})
		if got, ok := states["a.b.c"]; !ok || got != c.want || states["a.b.d"] != "skipped" {
			t.Errorf("%+v: got %q", c, states)
		}
	}
}

// GitLab shows an element's text, and not its message.
func TestJUnitTextSaysWhyACaseWasSkipped(t *testing.T) {
	text := render(t, report.JUnit, &harness.Report{
		Results: []harness.Result{{ID: "a.b.c", Outcome: harness.Fail, KnownFailure: true, Requirement: "A rule."}}, Deselected: []string{"a.b.d"},
	})
	for _, want := range []string{">known failure: A rule.", ">deselected<"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %s", want, text)
		}
	}
}

func TestNoFormatSaysMoreThanTheVerdict(t *testing.T) {
	for _, c := range []struct {
		verdict      harness.Verdict
		scope        harness.Scope
		badge, junit string
	}{
		{harness.Certified, harness.ScopeFull, "certified", ""},
		{harness.Certified, harness.ScopeCore, "certified (core)", ""},
		{harness.Partial, harness.ScopeCore, "partial", "skipped"},
		{harness.Incomplete, harness.ScopeCore, "incomplete", "failure"},
		{harness.Failed, harness.ScopeFull, "failed", "failure"},
		{harness.Errored, harness.ScopeCore, "error", "failure"},
		{"", "", "error", "failure"},
	} {
		// Every result passed, as when a run is interrupted.
		r := &harness.Report{Subject: "sender", Verdict: c.verdict, Scope: c.scope, Results: sample().Results[:1]}
		if got, ok := junitStates(t, r)["sender.verdict"]; !ok || got != c.junit {
			t.Errorf("%+v: JUnit says %q", c, got)
		}
		if badge := render(t, report.Badge, r); !strings.Contains(badge, ">"+c.badge+"<") {
			t.Errorf("%+v: the badge is %s", c, badge)
		}
		for name, f := range formats() {
			if text := render(t, f, r); c.verdict != harness.Certified && strings.Contains(text, "certified") {
				t.Errorf("%+v: %s says certified", c, name)
			}
		}
	}
}

func TestPeopleAreToldWhatToFixAndWhatWasNotChecked(t *testing.T) {
	for _, name := range []string{"terminal", "html", "markdown"} {
		text := render(t, formats()[name], sample())
		for _, want := range []string{
			"1 connection", "Check the address in the dialer.", "--only sender.destination.rebind", "Add jitter.", "the emit hook timed out",
			"needs restart", "Add a restart hook.", "effects.log", "How secrets are stored.", "One event arrived", "1.0 s", "left out",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", name, want)
			}
		}
	}
}

func BenchmarkFormats(b *testing.B) {
	for _, size := range []int{120, 12000} {
		r := sample()
		for i := 0; len(r.Results) < size; i++ {
			r.Results = append(r.Results, r.Results[i])
		}
		for _, name := range []string{"terminal", "json", "junit", "html", "markdown", "badge"} {
			b.Run(fmt.Sprintf("%s/%d-results", name, size), func(b *testing.B) {
				for b.Loop() {
					render(b, formats()[name], r)
				}
			})
		}
	}
}

func ExampleTerminal() {
	_ = report.NewTerminal(os.Stdout).Print(&harness.Report{
		Subject: "receiver", Target: "http://127.0.0.1:8080/hook", DurationMS: 1840,
		Verdict: harness.Failed, Summary: "1 must failed: receiver.duplicate.concurrent.",
		Results: []harness.Result{
			{ID: "receiver.accept.valid", Outcome: harness.Pass},
			{ID: "receiver.duplicate.concurrent", Outcome: harness.Fail, Blocks: true,
				Requirement: "Simultaneous copies have one effect.", Expected: "1 effect", Observed: "3 effects"},
		},
	})
	// Output:
	// Checking receiver http://127.0.0.1:8080/hook   2 scenarios
	//
	// ✓ accept        1 passed
	// ✗ duplicate     1 failed
	//
	// ✗ receiver.duplicate.concurrent   Simultaneous copies have one effect.
	//     expected   1 effect
	//     observed   3 effects
	//
	// ✗ failed   1 must failed: receiver.duplicate.concurrent.
	//     results    1 failed, 1 passed
	//     took       1.8 s
}
