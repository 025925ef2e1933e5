package config

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// SenderTemplate is what `conform init sender` writes.
//
//go:embed sender.yaml
var SenderTemplate string

// Sender is the file that `conform sender` reads. Its keys are those of [harness.SenderConfig].
type Sender struct {
	Common  `yaml:",inline"`
	Name    string        `yaml:"name"`
	Budget  time.Duration `yaml:"budget"`
	Slack   time.Duration `yaml:"slack"`
	Policy  Policy        `yaml:"policy"`
	Network Network       `yaml:"network"`
	Hooks   SenderHooks   `yaml:"hooks"`
}

// Policy is [harness.Policy] as a file has it.
type Policy struct {
	Timeout       time.Duration   `yaml:"timeout"`
	Schedule      []time.Duration `yaml:"schedule"`
	Jitter        *float64        `yaml:"jitter"`
	ClientErrors  string          `yaml:"client_errors"`
	Redirects     string          `yaml:"redirects"`
	RetryAfterMax time.Duration   `yaml:"retry_after_max"`
	Ordering      string          `yaml:"ordering"`
	Broadcast     bool            `yaml:"broadcast"`
	EventID       string          `yaml:"event_id"`
}

// Network is [harness.SenderNetwork] as a file has it. TLS is the folder of the test CA, which is made if it is not there.
type Network struct {
	Listen    string `yaml:"listen"`
	Advertise string `yaml:"advertise"`
	Trap      string `yaml:"trap"`
	DNS       string `yaml:"dns"`
	TLS       string `yaml:"tls"`
}

// SenderHooks is [harness.SenderHooks] as a file has it.
type SenderHooks struct {
	Setup        SenderHook    `yaml:"setup"`
	Register     SenderHook    `yaml:"register"`
	Verify       SenderHook    `yaml:"verify"`
	Emit         SenderHook    `yaml:"emit"`
	EmitRollback SenderHook    `yaml:"emit_rollback"`
	Remove       SenderHook    `yaml:"remove"`
	Rotate       SenderHook    `yaml:"rotate"`
	Status       SenderHook    `yaml:"status"`
	Redrive      SenderHook    `yaml:"redrive"`
	Restart      SenderHook    `yaml:"restart"`
	Logs         SenderHook    `yaml:"logs"`
	CheckURL     SenderHook    `yaml:"check_url"`
	Timeout      time.Duration `yaml:"timeout"`
}

// SenderHook is a request, a command or, for the log, a file.
type SenderHook struct {
	URL     string            `yaml:"url"`
	Method  string            `yaml:"method"`
	Headers map[string]string `yaml:"headers"`
	JSON    yaml.Node         `yaml:"json"`
	Command Command           `yaml:"command"`
	File    string            `yaml:"file"`
	// Capture names values for later hooks, each by a path into this one's answer.
	Capture map[string]string `yaml:"capture"`
}

// Build returns the harness's configuration. It makes the test CA if its folder is new.
func (s Sender) Build(options harness.Options) (harness.SenderConfig, error) {
	return s.BuildWith(options, Command.hook)
}

// BuildWith is Build with another way to run commands, such as inside a container.
func (s Sender) BuildWith(options harness.Options, run func(Command) harness.Hook) (c harness.SenderConfig, err error) {
	c = harness.SenderConfig{
		Options: options, Name: s.Name, Budget: s.Budget, Slack: s.Slack, Policy: harness.Policy(s.Policy),
		Network: harness.SenderNetwork{Listen: s.Network.Listen, Advertise: s.Network.Advertise, Trap: s.Network.Trap, DNS: s.Network.DNS},
	}
	for _, word := range []*string{&c.Policy.ClientErrors, &c.Policy.Redirects, &c.Policy.Ordering} {
		*word = strings.ToLower(*word)
	}
	if !s.Scheme.is("none") {
		if c.Scheme, err = s.Scheme.load(); err != nil {
			return c, err
		}
		c.Scheme = cmp.Or(c.Scheme, signature.Standard)
		if c.Secret, err = s.loadSecret(); err != nil {
			return c, err
		}
	}
	if err := s.Hooks.build(&c, run); err != nil {
		return c, err
	}
	if api, err := url.Parse(s.Hooks.Emit.URL); err == nil && api.Host != "" && c.Name == "" {
		c.Name = api.Scheme + "://" + api.Host
	}
	if s.Network.TLS != "" {
		c.Network.CA, err = simulator.LoadCA(s.Network.TLS)
	}
	return c, err
}

func (h SenderHooks) build(c *harness.SenderConfig, run func(Command) harness.Hook) error {
	to := &c.Hooks
	to.Timeout = h.Timeout
	hooks := []struct {
		name string
		from SenderHook
		to   *harness.Hook
	}{
		{"setup", h.Setup, &to.Setup}, {"register", h.Register, &to.Register}, {"verify", h.Verify, &to.Verify},
		{"emit", h.Emit, &to.Emit}, {"emit_rollback", h.EmitRollback, &to.EmitRollback}, {"remove", h.Remove, &to.Remove},
		{"rotate", h.Rotate, &to.Rotate}, {"status", h.Status, &to.Status}, {"redrive", h.Redrive, &to.Redrive},
		{"restart", h.Restart, &to.Restart}, {"logs", h.Logs, &to.Logs}, {"check_url", h.CheckURL, &to.CheckURL},
	}
	known := strings.Fields("url secret group endpoint ordering marker text resource event_id body")
	for _, hook := range hooks {
		known = slices.AppendSeq(known, maps.Keys(hook.from.Capture))
	}
	for _, hook := range hooks {
		var err error
		if *hook.to, err = hook.from.build(known, run); err != nil {
			return fmt.Errorf("hooks.%s: %w", hook.name, err)
		}
		texts := append(assignments(&hook.from.JSON), hook.from.URL, string(hook.from.Command))
		c.Credentials = append(c.Credentials, redact.InText(texts...)...)
		for name, value := range hook.from.Headers {
			c.Credentials = append(c.Credentials, redact.InHeader(name, value)...)
		}
	}
	return nil
}

var placeholder = regexp.MustCompile(`\{([a-z_][a-z0-9_]*)\}`)

func (h SenderHook) build(known []string, run func(Command) harness.Hook) (hook harness.Hook, err error) {
	request := h.Method != "" || h.Headers != nil || !h.JSON.IsZero()
	given := slices.DeleteFunc([]string{h.URL, string(h.Command), h.File}, func(s string) bool { return s == "" })
	switch {
	case len(given) == 0 && !request && h.Capture == nil:
		return nil, nil
	case len(given) != 1:
		return nil, errors.New("give one of url, command and file")
	case h.URL != "":
		if hook, err = h.request(known); err != nil {
			return nil, err
		}
	case request:
		return nil, errors.New("method, headers and json go with url")
	case h.File != "":
		hook = harness.LogFile(h.File)
	default:
		if strings.Contains(strings.ReplaceAll(string(h.Command), "${", ""), "{marker}") {
			return nil, errors.New(`a command gets its values in the environment: write "$CONFORM_MARKER", not {marker}`)
		}
		hook = run(h.Command)
	}
	if h.Capture != nil {
		hook = harness.Capture(hook, h.Capture)
	}
	return hook, nil
}

func (h SenderHook) request(known []string) (harness.Hook, error) {
	if !strings.HasPrefix(strings.ToLower(h.URL), "http://") && !strings.HasPrefix(strings.ToLower(h.URL), "https://") {
		return nil, errors.New("url must start with http:// or https://")
	}
	var body string
	if !h.JSON.IsZero() {
		var err error
		if body, err = jsonOf(&h.JSON); err != nil {
			return nil, fmt.Errorf("json: %w", err)
		}
	}
	for _, text := range slices.AppendSeq([]string{h.URL, body}, maps.Values(h.Headers)) {
		for _, name := range placeholder.FindAllStringSubmatch(text, -1) {
			if !slices.Contains(known, name[1]) {
				return nil, fmt.Errorf("%s is not a value; there are %s", name[0], strings.Join(known, ", "))
			}
		}
	}
	return harness.HTTPHook{Method: h.Method, URL: h.URL, Headers: h.Headers, JSON: body}.Hook(), nil
}

// jsonOf writes YAML as JSON.
func jsonOf(node *yaml.Node) (string, error) {
	if bare := barePlaceholder(node); bare != nil {
		return "", fmt.Errorf(`line %d: put the placeholder in quotes, as in "{%s}"`, bare.Line, bare.Value)
	}
	var value any // whatever the sender's API takes
	if err := node.Decode(&value); err != nil {
		return "", err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return "", fmt.Errorf("line %d: JSON cannot hold this; its keys must be text", node.Line)
	}
	return string(text), nil
}

// assignments returns the fields of a body as name=value, among which to look for credentials: an API may repeat a
// body that it rejects. A short value would be found everywhere, and is left out.
func assignments(node *yaml.Node) (fields []string) {
	for i, child := range node.Content {
		if value := cmp.Or(child.Alias, child).Value; node.Kind == yaml.MappingNode && i%2 == 1 && len(value) >= 8 {
			fields = append(fields, node.Content[i-1].Value+"="+value)
		}
		fields = append(fields, assignments(child)...)
	}
	return fields
}

// barePlaceholder finds a {name} without quotes, which YAML reads as a mapping.
func barePlaceholder(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.MappingNode && node.Style == yaml.FlowStyle && len(node.Content) == 2 && node.Content[1].Tag == "!!null" && node.Content[1].Value == "" {
		return node.Content[0]
	}
	for _, child := range node.Content {
		if bare := barePlaceholder(child); bare != nil {
			return bare
		}
	}
	return nil
}
