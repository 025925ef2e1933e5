package harness

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/internal/shell"
)

const (
	// hookTimeout is generous, since a hook may boot a framework or restart a service.
	hookTimeout = time.Minute
	// maxHookOutput leaves room for a hook that prints a log.
	maxHookOutput = 64 << 20
)

// Values are what a hook is told, by name: "marker", "event_id" and so on. A URL takes them as {marker}, and a command as
// CONFORM_MARKER in its environment.
type Values map[string]string

// Fill replaces each {name} in a template with its escaped value.
func (v Values) Fill(template string, escape func(string) string) string {
	pairs := make([]string, 0, 2*len(v))
	for name, value := range v {
		pairs = append(pairs, "{"+name+"}", escape(value))
	}
	return strings.NewReplacer(pairs...).Replace(template)
}

// Environ returns the values as a command's environment entries.
func (v Values) Environ() []string {
	entries := make([]string, 0, len(v))
	for name, value := range v {
		entries = append(entries, "CONFORM_"+strings.ToUpper(name)+"="+value)
	}
	return entries
}

// Hook is a way to ask or tell the subject something from outside. It returns what was printed or answered.
// Its context ends when it returns or has run out of time, so a server that it starts needs another.
type Hook func(ctx context.Context, values Values) ([]byte, error)

// Command returns a hook that runs a shell command. Values reach it in the environment, never in its text.
func Command(command string) Hook {
	return func(ctx context.Context, values Values) ([]byte, error) {
		return shell.Output(ctx, command, values.Environ(), maxHookOutput)
	}
}

// LogFile returns a hook that reads a log, or the last 64 MiB of a longer one.
func LogFile(path string) Hook {
	return func(context.Context, Values) ([]byte, error) {
		return readFrom(path, func(size int64) int64 { return max(0, size-maxHookOutput) })
	}
}

func readFrom(path string, offset func(size int64) int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	from := offset(info.Size())
	if info.Size()-from > maxHookOutput {
		return nil, fmt.Errorf("%s has grown by over %d MiB", path, maxHookOutput>>20)
	}
	text := make([]byte, info.Size()-from)
	n, err := file.ReadAt(text, from)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text[:n], err
}

// Capture returns a hook that also sets values from its answer, each by a gjson path. The path "." takes the whole answer.
func Capture(hook Hook, paths map[string]string) Hook {
	return func(ctx context.Context, values Values) ([]byte, error) {
		answer, err := hook(ctx, values)
		if err != nil {
			return answer, err
		}
		for name, path := range paths {
			value := string(bytes.TrimSpace(answer))
			if path != "." {
				value = gjson.GetBytes(answer, path).String()
			}
			if value == "" {
				// The answer may hold a secret that is not yet known as one, so only its shape is shown.
				return nil, fmt.Errorf("its answer has nothing at %q to capture as %s; the keys there are %s",
					path, name, cmp.Or(gjson.GetBytes(answer, "@keys").Raw, "none"))
			}
			values[name] = value
		}
		return answer, nil
	}
}

// within returns the hook with a limit on its time, or nil for no hook.
func (h Hook) within(limit time.Duration) Hook {
	if h == nil {
		return nil
	}
	return func(ctx context.Context, values Values) ([]byte, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, limit, errHung(limit))
		defer cancel()
		return h(ctx, values)
	}
}

func errHung(limit time.Duration) error { return fmt.Errorf("it had not ended after %s", limit) }
