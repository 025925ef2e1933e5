package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
)

// These types keep within the schema of Jenkins's xUnit plugin, which rejects attributes that it does not know.
type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitTotals
	Skipped    int             `xml:"skipped,attr"`
	Timestamp  string          `xml:"timestamp,attr,omitempty"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

// junitCase has no system-out: CI systems attach any file that a line there names, and the subject writes some of our text.
type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
}

// junitMessage repeats its message in its text, which is all that GitLab shows.
type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes the report for a CI system. It holds a failure or an error exactly when the exit code is not 0,
// and only a scenario that passed is a passing case. The last case is the verdict.
func JUnit(w io.Writer, r *harness.Report) error {
	o := outlineOf(r)
	subject := plain.Line(cmp.Or(r.Subject, "conform"))
	suite := junitSuite{
		Name: strings.TrimSpace("conform " + plain.Line(r.Subject)), Time: seconds(r.DurationMS),
		Timestamp: plain.Line(strings.TrimSuffix(r.StartedAt, "Z")), // Ant's form has no zone
	}
	for _, f := range append(facts(fact{"verdict", string(r.Verdict)}, fact{"scope", string(r.Scope)}, fact{"catalogue", r.Catalogue}), o.Basis()...) {
		suite.Properties = append(suite.Properties, junitProperty{f.Label, f.Text})
	}
	for _, result := range r.Results {
		suite.add(subject+"."+groupOf(result.ID), scenarioCase(result))
	}
	for _, id := range r.Deselected {
		suite.add(subject+"."+groupOf(id), junitCase{Name: plain.Line(id), Time: seconds(0), Skipped: &junitMessage{"deselected", "deselected"}})
	}
	suite.add(subject+".verdict", verdictCase(o, subject))

	text, err := xml.MarshalIndent(junitFile{junitTotals: suite.junitTotals, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func (s *junitSuite) add(class string, c junitCase) {
	c.Class = plain.Line(class)
	s.Cases = append(s.Cases, c)
	s.Tests++
	switch {
	case c.Failure != nil:
		s.Failures++
	case c.Error != nil:
		s.Errors++
	case c.Skipped != nil:
		s.Skipped++
	}
}

func scenarioCase(r harness.Result) junitCase {
	c := junitCase{Name: plain.Line(r.ID), Time: seconds(r.DurationMS)}
	if r.Outcome == harness.Pass && !r.Blocks {
		return c
	}
	lead := cmp.Or(remark(r), lookOf(r.Outcome).Word) + ": "
	message := &junitMessage{lead + plain.Line(cmp.Or(r.Observed, r.Requirement)), lead + plain.Line(r.Requirement) + "\n" + factBlock(factsOf(r))}
	switch {
	case !r.Blocks:
		c.Skipped = message
	case r.Outcome == harness.Error || r.Outcome == harness.NotChecked:
		c.Error = message
	default:
		c.Failure = message
	}
	return c
}

func verdictCase(o *outline, subject string) junitCase {
	c := junitCase{Name: subject + ".verdict", Time: seconds(0)}
	text := o.Look.Word + ": " + plain.Line(o.Summary)
	switch message := (&junitMessage{text, text}); o.Verdict {
	case harness.Certified:
	case harness.Partial:
		c.Skipped = message
	default:
		c.Failure = message // never an error, which some readers show as a pass
	}
	return c
}

func seconds(ms int64) string { return fmt.Sprintf("%.3f", float64(ms)/1000) }
