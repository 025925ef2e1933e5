// Package vectorcheck checks a program against the vectors, over JSON lines, and exports them.
package vectorcheck

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/shell"
	"github.com/webhook-conform/conform/vectors"
)

// Options says what to check.
type Options struct {
	Command string
	// Suites must each be answered in full. If there are none, every scheme is offered and may be skipped whole.
	Suites  []string
	Timeout time.Duration
}

// question is one vector, and the line that asks it without giving its answer away.
type question struct {
	vectors.Case
	// Seconds is set for Retry-After.
	Seconds *float64 `json:"seconds"`

	suite, advice string
	line          []byte
}

type answer struct {
	ID      string   `json:"id"`
	Valid   *bool    `json:"valid"`
	Skip    bool     `json:"skip"`
	Seconds *float64 `json:"seconds"`
	Reason  string   `json:"reason"`
}

// Run checks a command. An error means that it could not be judged.
func Run(ctx context.Context, o Options) (Report, error) {
	if o.Timeout <= 0 {
		return Report{}, errors.New("--timeout must be positive")
	}
	var suites []string
	for _, name := range o.Suites {
		if name = strings.ToLower(strings.TrimSpace(name)); !slices.Contains(suites, name) {
			suites = append(suites, name)
		}
	}
	chosen := len(suites) > 0
	if !chosen {
		suites = vectors.Schemes()
	}
	var questions []question
	for _, name := range suites {
		more, err := load(name)
		if err != nil {
			return Report{}, err
		}
		questions = append(questions, more...)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("it took over %s", o.Timeout))
	defer cancel()
	answers, err := ask(ctx, o.Command, questions)
	if err != nil {
		return Report{}, err
	}
	return judge(questions, answers, chosen)
}

func load(name string) ([]question, error) {
	suite, err := vectors.Load[json.RawMessage](name)
	if err != nil {
		return nil, err
	}
	questions := make([]question, len(suite.Tests))
	for i, raw := range suite.Tests {
		q := &questions[i]
		var members map[string]json.RawMessage
		if err := errors.Join(json.Unmarshal(raw, q), json.Unmarshal(raw, &members)); err != nil {
			return nil, err
		}
		for _, giveaway := range []string{"comment", "result", "bug", "error", "seconds", "signed_base64"} {
			delete(members, giveaway)
		}
		members["suite"] = json.RawMessage(`"` + name + `"`)
		q.suite, q.advice = name, suite.Bugs[q.Bug]
		if q.line, err = json.Marshal(members); err != nil {
			return nil, err
		}
	}
	return questions, nil
}

// ask writes every question without waiting, so an adapter need not flush its answers.
func ask(ctx context.Context, command string, questions []question) ([]answer, error) {
	var input bytes.Buffer
	for _, q := range questions {
		input.Write(append(q.line, '\n'))
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var stderr tail
	cmd := shell.Command(running, command, nil)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = &input, &stderr, 500*time.Millisecond
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer context.AfterFunc(running, func() { _ = stdout.Close() })()

	answers, problem := readAnswers(stdout, questions)
	if problem != nil {
		// A program that is crashing needs a moment to say why.
		defer time.AfterFunc(time.Second, stop).Stop()
	}
	exit := cmd.Wait()
	switch {
	case ctx.Err() != nil:
		problem = fmt.Errorf("was stopped after %s: %w", plain.Count(len(answers), "answer"), context.Cause(ctx))
	case problem == nil && exit != nil:
		problem = fmt.Errorf("answered, but then failed: %w", exit)
	case problem == nil:
		return answers, nil
	}
	if said := bytes.TrimSpace(stderr.last); len(said) > 0 {
		return nil, fmt.Errorf("the command %w\n%s", problem, said)
	}
	return nil, fmt.Errorf("the command %w", problem)
}

func readAnswers(r io.Reader, questions []question) ([]answer, error) {
	var answers []answer
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		line := bytes.Trim(lines.Bytes(), " \t\r\ufeff")
		if len(line) == 0 {
			continue
		}
		if len(answers) == len(questions) {
			return answers, fmt.Errorf("printed more answers than there are vectors: %.200q", line)
		}
		var a answer
		switch id := questions[len(answers)].ID; {
		case json.Unmarshal(line, &a) != nil || a.Valid == nil && !a.Skip:
			return answers, fmt.Errorf(`answered %s with %.200q, not {"valid": true or false}; log to standard error`, id, line)
		case a.ID != "" && a.ID != id:
			return answers, fmt.Errorf("answered %.80q when %s was next; answer each vector, in order", a.ID, id)
		}
		answers = append(answers, a)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return answers, errors.New("printed a line over the limit of 64 KiB")
	}
	if len(answers) < len(questions) {
		return answers, errors.Join(fmt.Errorf("ended without answering %s", questions[len(answers)].ID), lines.Err())
	}
	return answers, lines.Err()
}

// wrong says what is wrong with an answer, or returns "".
func (q question) wrong(a answer) string {
	yes, no := "accepted", "refused"
	if q.Seconds != nil {
		yes, no = "honoured", "ignored"
	}
	switch right := q.Result.Allows(*a.Valid); {
	case !right && *a.Valid:
		return yes + ", but must be " + no
	case !right:
		return no + ", but must be " + yes
	case q.Seconds == nil || !*a.Valid:
		return ""
	case a.Seconds == nil:
		return `honoured, but the answer has no "seconds"`
	case math.Abs(*a.Seconds-*q.Seconds) >= 1:
		return fmt.Sprintf("waits %g s, but must wait %g s", *a.Seconds, *q.Seconds)
	}
	return ""
}

// tail keeps the end of what is written to it.
type tail struct{ last []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.last = append(t.last, p...)
	t.last = t.last[max(0, len(t.last)-2048):]
	return len(p), nil
}
