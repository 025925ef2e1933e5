package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

// maxHeaders limits the headers of an endpoint, and those of one of its steps.
const maxHeaders = 100

// An Endpoint is a scripted endpoint, in YAML or in the control API. In YAML its script alone will do.
type Endpoint struct {
	Script string `yaml:"script" json:"script,omitempty"`
	// Steps, in place of Script, gives steps their own headers and bodies.
	Steps []Step `yaml:"steps" json:"steps,omitempty"`
	// Headers and Body go with every step that can carry them, and has none of its own.
	Headers map[string]string `yaml:"headers" json:"headers,omitempty"`
	Body    string            `yaml:"body" json:"body,omitempty"`

	Path             string           `yaml:"path" json:"path,omitempty"`
	Scheme           string           `yaml:"scheme" json:"scheme,omitempty"`
	Secret           signature.Secret `yaml:"secret" json:"secret,omitempty"`
	IgnoreChallenges bool             `yaml:"ignore_challenges" json:"ignore_challenges,omitempty"`
	Disconnect       bool             `yaml:"disconnect" json:"disconnect,omitempty"`
}

// A Step is a part of a script with headers and a body. In YAML the step alone will do.
type Step struct {
	Step    string            `yaml:"step" json:"step"`
	Headers map[string]string `yaml:"headers" json:"headers,omitempty"`
	Body    string            `yaml:"body" json:"body,omitempty"`
}

// A Name is a DNS name's programme, spelt as roguedns.ParseAnswers reads it. In YAML its answers alone will do.
type Name struct {
	Answers string `yaml:"answers" json:"answers,omitempty"`
	A       string `yaml:"a" json:"a,omitempty"`
	AAAA    string `yaml:"aaaa" json:"aaaa,omitempty"`
	Cycle   bool   `yaml:"cycle" json:"cycle,omitempty"`
}

// This form of UnmarshalYAML keeps the decoder's refusal of unknown keys.
func shortOrFull[T any](unmarshal func(any) error, short *string, full *T) error {
	if unmarshal(short) == nil {
		return nil
	}
	return unmarshal(full)
}

// UnmarshalYAML accepts a script in place of the whole.
func (e *Endpoint) UnmarshalYAML(unmarshal func(any) error) error {
	type endpoint Endpoint
	return shortOrFull(unmarshal, &e.Script, (*endpoint)(e))
}

// UnmarshalYAML accepts a step in place of the whole.
func (s *Step) UnmarshalYAML(unmarshal func(any) error) error {
	type step Step
	return shortOrFull(unmarshal, &s.Step, (*step)(s))
}

// UnmarshalYAML accepts answers in place of the whole.
func (n *Name) UnmarshalYAML(unmarshal func(any) error) error {
	type name Name
	return shortOrFull(unmarshal, &n.Answers, (*name)(n))
}

func (e Endpoint) script() (simulator.Script, error) {
	parts := e.Steps
	if len(parts) == 0 {
		parts = []Step{{Step: e.Script}}
	} else if e.Script != "" {
		return nil, errors.New("give either script or steps")
	}
	shared, err := headerOf(e.Headers)
	if err != nil {
		return nil, err
	}
	var script simulator.Script
	for i, part := range parts {
		steps, err := part.parse(shared, e.Body)
		if err != nil && len(e.Steps) > 0 {
			return nil, fmt.Errorf("item %d of steps: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
		if script = append(script, steps...); len(script) > simulator.MaxSteps {
			break // the simulator refuses it
		}
	}
	return script, nil
}

// parse gives the steps their own headers and body, and the endpoint's where they can carry them.
func (s Step) parse(shared http.Header, body string) (simulator.Script, error) {
	own, err := headerOf(s.Headers)
	if err != nil {
		return nil, err
	}
	both := maps.Clone(shared)
	maps.Copy(both, own)
	script, err := simulator.ParseScript(s.Step)
	for i := range script {
		step := &script[i]
		if step.Body, step.Header = s.Body, both; step.Fault != "" {
			step.Header = own
		} else if step.TakesBody() {
			step.Body = cmp.Or(s.Body, body)
		}
	}
	return script, err
}

func headerOf(fields map[string]string) (http.Header, error) {
	if len(fields) > maxHeaders {
		return nil, fmt.Errorf("there may be at most %d headers", maxHeaders)
	}
	header := http.Header{}
	for name, value := range fields {
		if header.Values(name) != nil {
			return nil, fmt.Errorf("the header %.80q is given twice", http.CanonicalHeaderKey(name))
		}
		header.Set(name, value)
	}
	return header, nil
}

func (n Name) programme() (roguedns.Programme, error) {
	p := roguedns.Programme{Cycle: n.Cycle}
	if n.Answers+n.A+n.AAAA == "" {
		return p, errors.New(`give answers, such as "127.0.0.2, 127.0.0.1"`)
	}
	var err error
	parse := func(text string) (answers []roguedns.Answer) {
		if text != "" && err == nil {
			answers, err = roguedns.ParseAnswers(text)
		}
		return answers
	}
	p.Answers, p.A, p.AAAA = parse(n.Answers), parse(n.A), parse(n.AAAA)
	return p, err
}

func spell(p roguedns.Programme) Name {
	join := func(answers []roguedns.Answer) string {
		parts := make([]string, len(answers))
		for i, answer := range answers {
			parts[i] = answer.String()
		}
		return strings.Join(parts, ", ")
	}
	return Name{Answers: join(p.Answers), A: join(p.A), AAAA: join(p.AAAA), Cycle: p.Cycle}
}
