package simulator

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A Script is the steps that the attempts of one event get, in order. The last step repeats for ever.
type Script []Step

// MaxSteps is the most steps that a script may have. A repeated step counts once.
const MaxSteps = 1000

const maxRepeat = 1_000_000_000

var errLongScript = fmt.Errorf("a script may have at most %d steps; repeat one with xN", MaxSteps)

// At returns the step for an event's nth attempt, counted from 1.
func (s Script) At(attempt int) Step {
	for i := range s {
		if attempt -= max(s[i].Times, 1); attempt <= 0 || i == len(s)-1 {
			step := s[i]
			step.Times = 0
			return step
		}
	}
	return Step{}
}

// ParseScript reads a script such as "503x2,429:retry-after=2,200". An error points at the step.
func ParseScript(text string) (Script, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New(`the script is empty; try "503x2,200"`)
	}
	if strings.Count(text, ",") >= MaxSteps {
		return nil, errLongScript
	}
	var script Script
	for part := range strings.SplitSeq(text, ",") {
		part = strings.TrimSpace(part)
		step, err := parseStep(part)
		if err != nil {
			return nil, fmt.Errorf("step %d (%.80q): %w", len(script)+1, part, err)
		}
		script = append(script, step)
	}
	return script, nil
}

// MustParseScript is ParseScript for scripts written in the source. It panics on an error.
func MustParseScript(text string) Script {
	script, err := ParseScript(text)
	if err != nil {
		panic("simulator: " + err.Error())
	}
	return script
}

func parseStep(text string) (Step, error) {
	var step Step
	parts := strings.Split(text, ":")
	name, times, repeated := strings.Cut(strings.ToLower(parts[0]), "x")
	name = strings.TrimSpace(name)
	if status, err := strconv.Atoi(name); err == nil && status != 0 {
		step.Status = status
	} else if step.Fault = Fault(name); !step.Fault.known() {
		return step, errors.New("expected a status, or hang, drip-headers, reset, close or garbage")
	}
	if repeated {
		n, err := strconv.Atoi(strings.TrimSpace(times))
		if err != nil || n < 1 || n > maxRepeat {
			return step, fmt.Errorf("x takes a count from 1 to %d, as in 503x2", maxRepeat)
		}
		step.Times = n
	}
	seen := map[string]bool{}
	for parts = parts[1:]; len(parts) > 0; parts = parts[1:] {
		name, value := splitOption(parts[0])
		// The colons of a URL do not start options.
		pieces, rooted := []string{value}, strings.HasPrefix(value, "/")
		for hosted := strings.Contains(value, "//"); name == "to" && len(parts) > 1 && !isOption(parts[1]); hosted = true {
			if !strings.HasPrefix(parts[1], "//") && (rooted || !hosted) {
				break
			}
			pieces, parts = append(pieces, parts[1]), parts[1:]
		}
		value = strings.Join(pieces, ":")
		if seen[name] {
			return step, fmt.Errorf("%s is given twice", name)
		}
		seen[name] = true
		if err := step.set(name, value); err != nil {
			return step, fmt.Errorf("%.40s: %w", name, err)
		}
	}
	return step, step.check()
}

func splitOption(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	return strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
}

var errUnknownOption = errors.New("not an option; there are retry-after, retry-after-date, retry-after-raw, delay, " +
	"size, endless, gzip, binary, drip, truncate, every, cap, to, loop and disconnect")

func isOption(text string) bool {
	return !errors.Is(new(Step).set(splitOption(text)), errUnknownOption)
}

func (s *Step) set(name, value string) (err error) {
	switch name {
	case "retry-after", "retry-after-date", "retry-after-raw":
		if s.RetryAfter != "" {
			return errors.New("a step has one Retry-After")
		}
		if _, err := strconv.ParseUint(value, 10, 31); value == "" || err != nil && name != "retry-after-raw" {
			return errors.New("expected whole seconds, such as 2 (retry-after-raw takes other text)")
		}
		s.RetryAfter, s.RetryAfterDate = value, name == "retry-after-date"
	case "delay":
		s.Delay, err = parseDuration(value)
	case "every":
		s.Every, err = parseDuration(value)
	case "cap":
		s.Cap, err = ParseSize(value)
	case "size", "gzip":
		if s.Size != 0 {
			return errors.New("a step has one size")
		}
		if s.Size, err = ParseSize(value); err == nil && name == "gzip" {
			err = s.setPayload(Gzip)
		}
	case "to":
		if s.To = value; !strings.Contains(value, "/") {
			s.To, err = url.PathUnescape(value)
		}
		if value == "" {
			err = errors.New("expected a path or URL, such as to=/s/200")
		}
	case "endless", "binary", "drip", "truncate", "loop", "disconnect":
		if value != "" {
			return errors.New("takes no value")
		}
		switch name {
		case "loop":
			s.Loop = true
		case "disconnect":
			s.Disconnect = true
		default:
			err = s.setPayload(Payload(name))
		}
	default:
		return errUnknownOption
	}
	return err
}

func (s *Step) setPayload(payload Payload) error {
	if s.Payload != "" {
		return fmt.Errorf("the body is already %s", s.Payload)
	}
	s.Payload = payload
	return nil
}

func (s Script) check() error {
	if len(s) > MaxSteps {
		return errLongScript
	}
	for i := range s {
		if err := s[i].check(); err != nil {
			return fmt.Errorf("step %d (%.80q): %w", i+1, s[i], err)
		}
	}
	return nil
}

// String spells the script as ParseScript reads it. Headers and given bodies have no spelling, and are left out.
func (s Script) String() string {
	parts := make([]string, len(s))
	for i, step := range s {
		parts[i] = step.String()
	}
	return strings.Join(parts, ",")
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d < 0 {
		return 0, errors.New("expected a time with its unit, such as 3s or 250ms")
	}
	return d, nil
}

// scriptInPath reads the script from what follows /s/ in an escaped path. Further segments are the user's own.
func scriptInPath(path string) (Script, error) {
	text, _, _ := strings.Cut(path, "/")
	if lower := strings.ToLower(text); strings.Contains(lower, ":to=") && (strings.HasSuffix(lower, "=") || strings.HasSuffix(lower, ":")) {
		text = path // a target that was left unescaped
	}
	if !strings.Contains(strings.ToLower(text), ":to=") {
		// Some clients escape the commas and colons. The path has been parsed, so its escapes are valid.
		text, _ = url.PathUnescape(text)
	}
	script, err := ParseScript(text)
	for i, step := range script {
		// Clients read a backslash as a slash, and "//" starts a host.
		if to := step.To; to != "" && (to[0] != '/' || strings.HasPrefix(to, "//") || strings.Contains(to, `\`)) {
			return nil, fmt.Errorf("step %d (%.80q): a script in a URL redirects only to a path of the simulator, such as to=%%2Fs%%2F200", i+1, step)
		}
	}
	return script, err
}
