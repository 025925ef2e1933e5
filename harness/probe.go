package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/shell"
)

// Probe counts the business effects of one event.
type Probe struct {
	// Name says what is counted. The report prints it, since the verdict rests on it.
	Name  string
	Count func(ctx context.Context, event Values) (int, error)
	// absent, if set, returns advice for when the probe finds nothing, or "" if it has none of its own.
	absent func() string
}

// sumOf returns one probe for several. With none, its Count is nil.
func sumOf(probes []Probe) (sum Probe) {
	if len(probes) == 0 {
		return sum
	}
	var names []string
	for _, probe := range probes {
		names = append(names, probe.Name)
	}
	return Probe{Name: strings.Join(names, ", and "), absent: probes[0].absent, Count: func(ctx context.Context, event Values) (total int, _ error) {
		for _, probe := range probes {
			n, err := probe.Count(ctx, event)
			if err != nil {
				return 0, err
			}
			if n < 0 {
				return 0, fmt.Errorf("it counted %d", n)
			}
			total += n
		}
		return total, nil
	}}
}

// traces returns the texts that show an event's passage: its marker, and those of its ids that cannot hold the marker.
func (v Values) traces() []string {
	traces := []string{v["marker"], v["event_uuid"], v["object_id"], v["object_uuid"], v["object_number"]}
	// A short id from the set-up hook would be found by chance.
	return slices.DeleteFunc(traces, func(trace string) bool { return len(trace) < 12 })
}

// FileProbe counts the lines of a file that hold the event's marker or ids, and that match a regular expression, if one is given.
func FileProbe(path, match string) (Probe, error) {
	narrow := func(event Values) (*regexp.Regexp, error) { return regexp.Compile(event.Fill(match, regexp.QuoteMeta)) }
	if _, err := narrow(nil); err != nil {
		return Probe{}, fmt.Errorf("the effects pattern: %w", err)
	}
	// What a long file holds already is not about this run.
	var start int64
	if info, err := os.Stat(path); err == nil && info.Size() > 256<<10 {
		start = info.Size()
	}
	name := "lines of " + path + " that hold the event's marker"
	if match != "" {
		name += " and match " + match
	}
	absent := func() string {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return ""
		}
		full, _ := filepath.Abs(path) // at worst the advice lacks it
		return "There is no file " + full + ". Check --effects-file. If the first effect creates it: " + noEffect
	}
	return Probe{Name: name, absent: absent, Count: func(_ context.Context, event Values) (int, error) {
		text, err := readFrom(path, func(size int64) int64 {
			if size < start {
				return 0
			}
			return start
		})
		// The first effect may be what creates the file.
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		pattern, err := narrow(event)
		if err != nil {
			return 0, err
		}
		n, traces := 0, event.traces()
		for line := range strings.Lines(string(text)) {
			if slices.ContainsFunc(traces, func(trace string) bool { return strings.Contains(line, trace) }) && pattern.MatchString(strings.TrimRight(line, "\r\n")) {
				if crowded(line, event["marker"]) {
					return 0, fmt.Errorf("one line of %s holds many events, so a duplicate would not add a line: write each effect on a line of its own", path)
				}
				n++
			}
		}
		return n, nil
	}}, nil
}

// crowded reports whether a line holds the markers of more of a run's events than any one request does.
func crowded(line, marker string) bool {
	const largestBatch = 3
	series, markers := events.SeriesOf(marker), map[string]bool{}
	for _, rest := range strings.Split(line, series)[1:] {
		markers[rest[:min(len(rest), len(marker)-len(series))]] = true
	}
	return len(markers) > largestBatch
}

// HookProbe takes the count from a hook's output: a number, {"count": n}, or a JSON array, whose length it is.
func HookProbe(name string, hook Hook) Probe {
	return Probe{Name: name, Count: func(ctx context.Context, event Values) (int, error) {
		output, err := hook(ctx, event)
		// grep -c prints 0 and exits 1 when it finds nothing. A pipeline that broke says so on standard error.
		if failed, ok := errors.AsType[*shell.Error](err); ok && failed.Stderr == "" && strings.TrimSpace(failed.Stdout) == "0" {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		return parseCount(output)
	}}
}

func parseCount(output []byte) (int, error) {
	text := bytes.TrimSpace(output)
	number := string(text)
	if json.Valid(text) {
		value := gjson.ParseBytes(text)
		// A query's one row, [{"count": 0}], is an array of length 1 whatever it counts.
		if rows := value.Array(); value.IsArray() && (len(rows) != 1 || len(rows[0].Map()) != 1 || !rows[0].Get("count").Exists()) {
			return len(rows), nil
		}
		number = value.Get("count").String() + value.Get("0.count").String()
		if value.Type != gjson.JSON {
			number = value.String()
		}
	}
	n, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return 0, fmt.Errorf(`it must give a whole number, {"count": n} or a JSON array, and nothing else, but gave: %s`, cmp.Or(string(text), "nothing"))
	}
	return int(n), nil
}
