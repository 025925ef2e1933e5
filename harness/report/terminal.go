package report

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// Terminal shows a run to a person. On a terminal it keeps a line of progress, wraps and, unless NO_COLOR is set, colours.
// Anywhere else it writes plain lines. It is a harness.Observer.
type Terminal struct {
	// Verbose lists every scenario, not only each group's totals.
	Verbose bool

	w      io.Writer
	width  int // 0 unless w is a terminal
	colour bool

	mu    sync.Mutex
	plan  *harness.Plan
	began time.Time
	ended map[string]harness.Outcome
	noted []string
	tick  *time.Timer // nil unless the progress line is showing
}

// NewTerminal returns a Terminal that writes to w.
func NewTerminal(w io.Writer) *Terminal {
	t := &Terminal{w: w}
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			lipgloss.EnableLegacyWindowsANSI(file)
			t.width, t.colour = width, os.Getenv("NO_COLOR") == ""
		}
	}
	return t
}

const clearLine = "\r\x1b[K"

// Begin says what the run is about to do.
func (t *Terminal) Begin(plan harness.Plan) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.plan, t.began, t.ended, t.noted = &plan, time.Now(), map[string]harness.Outcome{}, nil
	_ = t.write(t.heading(plan.Subject, plan.Target, plan.Scenarios) + t.aside(plan.Notice))
	if t.width > 0 {
		t.tick = time.AfterFunc(time.Second, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.draw()
		})
		t.draw()
	}
}

// Progress moves the progress line on. Results are provisional until the run ends, so none is printed yet.
func (t *Terminal) Progress(r harness.Result) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tick != nil {
		t.ended[r.ID] = r.Outcome
		t.draw()
	}
}

// Note prints a remark.
func (t *Terminal) Note(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noted = append(t.noted, text)
	_ = t.write(t.aside(text))
	t.draw()
}

// Stop removes the progress line. Print does so too.
func (t *Terminal) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tick != nil {
		t.tick.Stop()
		_ = t.write("")
		t.tick = nil
	}
}

func (t *Terminal) write(text string) error {
	text = plain.Log(text)
	if t.tick != nil {
		text = clearLine + text
	}
	_, err := io.WriteString(t.w, text)
	return err
}

func (t *Terminal) draw() {
	if t.tick == nil {
		return
	}
	const cells = 24
	full := min(cells, cells*len(t.ended)/max(1, t.plan.Scenarios))
	line := fmt.Sprintf("  %s%s %d/%d  %d s", t.paint("info", strings.Repeat("━", full)), t.paint("neutral", strings.Repeat("─", cells-full)),
		len(t.ended), t.plan.Scenarios, int(time.Since(t.began).Seconds()))
	failing := 0
	for _, outcome := range t.ended {
		if outcome == harness.Fail {
			failing++
		}
	}
	if failing > 0 {
		line += t.paint("bad", fmt.Sprintf("  %d failing", failing))
	}
	// A line that wrapped could not be erased.
	_ = t.write(lipgloss.NewStyle().MaxWidth(t.width - 1).Render(line))
	t.tick.Reset(time.Second)
}

// Print writes the report, ending with the verdict.
func (t *Terminal) Print(r *harness.Report) error {
	t.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	o := outlineOf(r)
	var b strings.Builder
	if t.plan == nil {
		b.WriteString(t.heading(r.Subject, r.Target, len(r.Results)))
	}
	for _, note := range r.Notes {
		if !slices.Contains(t.noted, plain.Line(note)) {
			b.WriteString(t.aside(note))
		}
	}
	t.groups(&b, o)
	t.policy(&b, r.Policy)
	t.gaps(&b, o.Gaps)
	// The gravest come last, nearest to the verdict and the prompt.
	blocking := len(o.Findings)
	if i := slices.IndexFunc(o.Findings, func(r harness.Result) bool { return !r.Blocks }); i >= 0 {
		blocking = i
	}
	for _, result := range slices.Concat(o.Findings[blocking:], o.Findings[:blocking]) {
		t.finding(&b, result)
	}
	t.verdict(&b, o)
	t.plan, t.noted = nil, nil
	return t.write(b.String())
}

func (t *Terminal) heading(subject, target string, scenarios int) string {
	return fmt.Sprintf("%s %s   %s\n", t.paint("strong", "Checking "+plain.Line(subject)), plain.Line(target), t.paint("neutral", plain.Count(scenarios, "scenario")))
}

func (t *Terminal) aside(text string) string {
	if text == "" {
		return ""
	}
	return t.paint("neutral", t.hang("  · ", plain.Line(text))) + "\n"
}

func (t *Terminal) groups(b *strings.Builder, o *outline) {
	b.WriteByte('\n')
	for _, g := range o.Groups {
		worst := g.Counts[0]
		fmt.Fprintf(b, "%s %-13s %s\n", t.paint(worst.Tone, worst.Sign), plain.Line(g.Name), g.Counts)
		if !t.Verbose {
			continue
		}
		for _, result := range g.Results {
			l := lookOf(result.Outcome)
			fmt.Fprintf(b, "    %s %-48s %s\n", t.paint(l.Tone, l.Sign), plain.Line(result.ID), t.paint("neutral", l.Word))
		}
	}
}

func (t *Terminal) gaps(b *strings.Builder, gaps []gap) {
	if len(gaps) > 0 {
		b.WriteByte('\n')
	}
	for _, g := range gaps {
		label := t.paint("unknown", "? not checked") + "   "
		fmt.Fprintf(b, "%s\n%s\n", t.hang(label, plain.Line(g.Advice())),
			t.paint("neutral", t.hang(strings.Repeat(" ", lipgloss.Width(label)), plain.Line(strings.Join(g.IDs, ", ")))))
	}
}

func (t *Terminal) policy(b *strings.Builder, lines []harness.PolicyLine) {
	if len(lines) == 0 {
		return
	}
	rows := [][3]string{{"policy", "declared", "observed"}}
	for _, line := range lines {
		rows = append(rows, [3]string{"  " + plain.Line(line.Name), orDash(line.Declared), orDash(line.Observed)})
	}
	var name, declared int
	for _, row := range rows {
		name, declared = max(name, lipgloss.Width(row[0])), max(declared, lipgloss.Width(row[1]))
	}
	b.WriteByte('\n')
	for i, row := range rows {
		line := t.hang(fmt.Sprintf("%-*s   %-*s   ", name, row[0], declared, row[1]), row[2])
		if i == 0 {
			line = t.paint("neutral", line)
		}
		b.WriteString(line + "\n")
	}
}

func orDash(s string) string {
	if s == "" {
		return "–"
	}
	return plain.Line(s)
}

func (t *Terminal) finding(b *strings.Builder, r harness.Result) {
	l := lookOf(r.Outcome)
	title := t.paint(l.Tone, l.Sign+" "+plain.Line(r.ID))
	if remark := remark(r); remark != "" {
		title += " (" + remark + ")"
	} else if r.Outcome == harness.Error {
		title += " (" + l.Word + ")"
	}
	requirement := plain.Line(r.Requirement)
	if t.width > 0 && lipgloss.Width(title+requirement)+3 > t.width {
		fmt.Fprintf(b, "\n%s\n%s\n", title, t.hang("    ", requirement))
	} else {
		fmt.Fprintf(b, "\n%s   %s\n", title, requirement)
	}
	t.facts(b, factsOf(r))
}

func (t *Terminal) facts(b *strings.Builder, all []fact) {
	for _, f := range all {
		label := t.paint("neutral", fmt.Sprintf("    %-10s ", f.Label))
		if f.Label == labelAgain {
			b.WriteString(label + f.Text + "\n") // unwrapped, so that it can be pasted
		} else {
			b.WriteString(t.hang(label, f.Text) + "\n")
		}
	}
}

func (t *Terminal) verdict(b *strings.Builder, o *outline) {
	left := ""
	if len(o.Deselected) > 0 {
		left = plain.Count(len(o.Deselected), "scenario")
	}
	sent := ""
	if o.Requests > 0 {
		sent = plain.Count(o.Requests, "request")
	}
	scope := ""
	if o.Verdict == harness.Certified {
		scope = string(o.Scope)
	}
	unseen := ""
	if t.Verbose || o.Verdict.ExitCode() == 0 { // it qualifies a pass, and would bury a failure
		unseen = strings.Join(o.OutOfScope, " ")
	}
	fmt.Fprintf(b, "\n%s\n", t.hang(t.paint(o.Look.Tone, t.paint("strong", o.Look.Sign+" "+o.Look.Word))+"   ", plain.Line(o.Summary)))
	t.facts(b, facts(
		fact{"results", o.Counts.String()}, fact{"scope", scope}, fact{"left out", left}, fact{"scheme", o.Scheme}, fact{"probe", o.Probe},
		fact{"unseen", unseen},
		fact{"took", strings.TrimSuffix(span(o.DurationMS)+", "+sent, ", ")}))
}

// hang puts text after a label, wrapped under itself.
func (t *Terminal) hang(label, text string) string {
	indent := lipgloss.Width(label)
	if room := min(t.width, 120) - indent; room >= 24 {
		var wrapped strings.Builder
		column := 0
		// Only at spaces: a flag or id broken at a hyphen could not be copied.
		for i, word := range strings.Split(text, " ") {
			width := lipgloss.Width(word)
			if i > 0 && column+1+width > room {
				wrapped.WriteString("\n" + strings.Repeat(" ", indent))
				column = 0
			} else if i > 0 {
				wrapped.WriteByte(' ')
				column++
			}
			wrapped.WriteString(word)
			column += width
		}
		text = wrapped.String()
	}
	return label + text
}

// paint uses the terminal's own 16 colours, which suit its background.
func (t *Terminal) paint(tone, text string) string {
	if !t.colour {
		return text
	}
	style := lipgloss.NewStyle()
	switch tone {
	case "ok":
		style = style.Foreground(lipgloss.Green)
	case "bad":
		style = style.Foreground(lipgloss.Red)
	case "warn", "unknown":
		style = style.Foreground(lipgloss.Yellow)
	case "info":
		style = style.Foreground(lipgloss.Blue)
	case "neutral":
		style = style.Faint(true)
	case "strong":
		style = style.Bold(true)
	}
	lines := strings.Split(text, "\n") // Render would pad them to one width
	for i := range lines {
		lines[i] = style.Render(lines[i])
	}
	return strings.Join(lines, "\n")
}
