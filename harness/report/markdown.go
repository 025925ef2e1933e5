package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// GitHub refuses a comment of more than 65,536 characters.
const (
	markdownLimit = 60_000
	// markdownInFull is how many findings get their facts; the rest get a line.
	markdownInFull = 15
)

// Markdown writes a summary that fits a pull request's comment.
func Markdown(w io.Writer, r *harness.Report) error {
	o := outlineOf(r)
	var m markdown
	m.add("## %s %s: %s\n\n%s\n\n", o.Look.Sign, prose(subjectOf(r)), o.Look.Word, prose(r.Summary))
	if len(o.Counts) > 0 {
		m.add("%s in %s.\n\n", o.Counts, span(r.DurationMS))
	}
	for _, f := range o.Basis() {
		m.add("- **%s** %s\n", f.Label, prose(f.Text))
	}

	m.heading(len(o.Findings), "What to fix")
	for i, result := range o.Findings {
		l := lookOf(result.Outcome)
		title := fmt.Sprintf("%s %s **%s** %s", l.Sign, codeSpan(result.ID), strings.TrimSuffix(l.Word+", "+remark(result), ", "), prose(result.Requirement))
		if i >= markdownInFull {
			m.add("- %s\n", title)
			continue
		}
		all := factsOf(result)
		for i := range all {
			all[i].Text = plain.Cut(all[i].Text, 1000)
		}
		block := factBlock(all)
		fence := ticks(block, 3)
		m.add("%s\n\n%stext\n%s%[2]s\n\n", title, fence, block)
	}

	m.heading(len(o.Gaps)+len(r.Deselected), "Not checked")
	for _, g := range o.Gaps {
		m.add("- %s: %s\n", prose(strings.Join(g.IDs, ", ")), prose(g.Advice()))
	}
	if len(r.Deselected) > 0 {
		m.add("- %s left out by selection.\n", plain.Count(len(r.Deselected), "scenario"))
	}
	m.heading(len(r.OutOfScope), "Out of scope")
	for _, text := range r.OutOfScope {
		m.add("- %s\n", prose(text))
	}

	m.heading(len(r.Policy), "Policy")
	for _, line := range r.Policy {
		m.add("- **%s** declared %s; observed %s\n", prose(line.Name), prose(orDash(line.Declared)), prose(orDash(line.Observed)))
	}
	m.heading(len(o.Groups), "Groups")
	for _, g := range o.Groups {
		m.add("- %s **%s** %s\n", g.Counts[0].Sign, prose(g.Name), g.Counts)
	}
	m.heading(len(r.Notes), "Notes")
	for _, note := range r.Notes {
		m.add("- %s\n", prose(note))
	}
	if m.cut {
		m.WriteString("\nCut short to fit a comment. The HTML and JSON reports have the rest.\n")
	}
	_, err := io.WriteString(w, m.String())
	return err
}

func subjectOf(r *harness.Report) string {
	return strings.TrimSpace("webhook " + plain.Line(r.Subject))
}

// markdown takes whole blocks until it is full, so that no fence is left open.
type markdown struct {
	strings.Builder
	cut bool
}

func (m *markdown) add(format string, args ...any) {
	block := fmt.Sprintf(format, args...)
	if m.cut = m.cut || m.Len()+len(block) > markdownLimit; !m.cut {
		m.WriteString(block)
	}
}

func (m *markdown) heading(items int, title string) {
	if items == 0 {
		return
	}
	if !strings.HasSuffix(m.String(), "\n\n") {
		m.add("\n")
	}
	m.add("### %s\n\n", title)
}

var ordinaryWord = regexp.MustCompile(`^\(?(\pL[\pL\pN]*([-']\pL+)*|\pN+(\.\pN+)?\pL*|–)\)?[,.;:?]?$`)

// prose puts every word that is not plainly a word in a code span. Backslashes would not do:
// GitHub finds links, mentions and issue numbers after it has removed them.
func prose(text string) string {
	words := strings.Fields(plain.Cut(plain.Line(text), 2000))
	for i, word := range words {
		if ordinaryWord.MatchString(word) {
			continue
		}
		if core := strings.TrimRight(word, ",.;"); core != "" {
			words[i] = codeSpan(core) + word[len(core):]
		}
	}
	return strings.Join(words, " ")
}

func codeSpan(text string) string {
	text = plain.Line(text)
	if !strings.Contains(text, "`") {
		return "`" + text + "`"
	}
	mark := ticks(text, 1)
	return mark + " " + text + " " + mark
}

// ticks returns a run of at least n backticks that is longer than any in text.
func ticks(text string, n int) string {
	run := 0
	for i := range len(text) {
		if run++; text[i] != '`' {
			run = 0
		}
		n = max(n, run+1)
	}
	return strings.Repeat("`", n)
}
