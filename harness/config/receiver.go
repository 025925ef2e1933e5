package config

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/signature"
)

// ReceiverTemplate is the file that `conform init receiver` writes.
//
//go:embed receiver.yaml
var ReceiverTemplate string

// Receiver is the file of `conform run`. Each key is a flag's name, with _ for -.
type Receiver struct {
	Common `yaml:",inline"`

	Target    string  `yaml:"target"`
	PublicURL string  `yaml:"public_url"`
	Header    List    `yaml:"header"`
	CA        string  `yaml:"ca"`
	Rate      float64 `yaml:"rate"`

	PreviousSecret string        `yaml:"previous_secret"`
	RetiredSecret  string        `yaml:"retired_secret"`
	Tolerance      time.Duration `yaml:"tolerance"`
	Deadline       time.Duration `yaml:"deadline"`
	Event          string        `yaml:"event"`
	EventType      string        `yaml:"event_type"`

	Probe         `yaml:",inline"`
	EffectsMatch  string        `yaml:"effects_match"`
	EffectsListen string        `yaml:"effects_listen"`
	EffectsAnswer string        `yaml:"effects_answer"`
	Settle        time.Duration `yaml:"settle"`
	RetryWithin   time.Duration `yaml:"retry_within"`

	SetupCmd   Command `yaml:"setup_cmd"`
	State      `yaml:",inline"`
	Order      string  `yaml:"order"`
	RestartCmd Command `yaml:"restart_cmd"`
	Replica    List    `yaml:"replica"`
	Logs       List    `yaml:"logs"`
}

// Probe holds the ways to count effects, of which one may be given, with EffectsListen or without.
type Probe struct {
	EffectsFile string  `yaml:"effects_file"`
	EffectsURL  string  `yaml:"effects_url"`
	EffectsCmd  Command `yaml:"effects_cmd"`
}

// State holds the ways to read an object's state, of which one may be given.
type State struct {
	StateURL string  `yaml:"state_url"`
	StateCmd Command `yaml:"state_cmd"`
}

// Build returns the harness's configuration. If its Downstream is set, the caller must close it.
func (r Receiver) Build(options harness.Options) (c harness.ReceiverConfig, err error) {
	options.Credentials = slices.Concat(options.Credentials,
		redact.InText(r.StateURL, r.EffectsURL, string(r.EffectsCmd), string(r.StateCmd), string(r.SetupCmd), string(r.RestartCmd)))
	c = harness.ReceiverConfig{
		Options: options, Target: r.Target, PublicURL: r.PublicURL, Rate: r.Rate, Replicas: r.Replica,
		PreviousSecret: signature.Secret(r.PreviousSecret), RetiredSecret: signature.Secret(r.RetiredSecret),
		Tolerance: r.Tolerance, Deadline: r.Deadline, EventType: r.EventType, Settle: r.Settle, RetryWithin: r.RetryWithin,
		Order: harness.Order(strings.ToLower(r.Order)), Setup: r.SetupCmd.hook(), Restart: r.RestartCmd.hook(), State: r.StateCmd.hook(),
	}
	if !r.Scheme.is("auto") {
		if c.Scheme, err = r.Scheme.load(); err != nil {
			return c, err
		}
	}
	if c.Secret, err = r.loadSecret(); err != nil {
		return c, err
	}
	if c.Header, err = parseHeaders(r.Header); err != nil {
		return c, err
	}
	if c.RootCAs, err = userfile.Roots(r.CA); err != nil {
		return c, err
	}
	if r.Event != "" {
		if c.Event, err = userfile.Text(r.Event, events.MaxTemplate); err != nil {
			return c, err
		}
		// An empty file is a mistake, and must not pass for none.
		c.Event = append([]byte{}, c.Event...)
	}
	c.Logs = r.LogsWith(harness.LogFile)
	if r.StateURL != "" {
		if r.StateCmd != "" {
			return c, errors.New("give the state's URL or its command, not both")
		}
		c.State = harness.Get(r.StateURL, c.RootCAs)
	}
	return c, r.buildProbe(&c)
}

// LogsWith returns one hook for all the log files, given a way to read one. It is nil if there are none.
func (r Receiver) LogsWith(file func(path string) harness.Hook) harness.Hook {
	if len(r.Logs) == 0 {
		return nil
	}
	return func(ctx context.Context, values harness.Values) (all []byte, err error) {
		for _, path := range r.Logs {
			log, unread := file(path)(ctx, values)
			all, err = append(all, log...), errors.Join(err, unread)
		}
		return all, err
	}
}

func (r Receiver) buildProbe(c *harness.ReceiverConfig) (err error) {
	switch p := r.Probe; {
	case r.EffectsMatch != "" && p.EffectsFile == "":
		err = errors.New("--effects-match narrows --effects-file, which is not given")
	case r.EffectsAnswer != "" && r.EffectsListen == "":
		err = errors.New("--effects-answer is the answer of --effects-listen, which is not given")
	case p == Probe{}:
	case p == Probe{EffectsFile: p.EffectsFile}:
		c.Probe, err = harness.FileProbe(p.EffectsFile, r.EffectsMatch)
	case p == Probe{EffectsURL: p.EffectsURL}:
		c.Probe = harness.HookProbe("the answer to GET "+p.EffectsURL, harness.Get(p.EffectsURL, c.RootCAs))
	case p == Probe{EffectsCmd: p.EffectsCmd}:
		c.Probe = harness.HookProbe("the number printed by: "+string(p.EffectsCmd), p.EffectsCmd.hook())
	default:
		err = errors.New("give one effect probe, not several; only --effects-listen can go beside another")
	}
	if err == nil && r.EffectsListen != "" {
		c.Downstream, err = harness.ListenDownstream(r.EffectsListen, r.EffectsAnswer)
	}
	return err
}

func (c Command) hook() harness.Hook {
	if c == "" {
		return nil
	}
	return harness.Command(string(c))
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, fmt.Errorf(`header %d has no colon; write it as "Name: value"`, i+1)
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return header, nil
}
