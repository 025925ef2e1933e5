package plain

import (
	"strings"
	"time"
)

// Approx rounds a time to what a reader cares about.
func Approx(d time.Duration) time.Duration {
	switch {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(10 * time.Millisecond)
	}
	return d.Round(time.Millisecond)
}

// Durations lists times for a reader.
func Durations(times []time.Duration) string {
	texts := make([]string, len(times))
	for i, d := range times {
		texts[i] = Approx(d).String()
	}
	return strings.Join(texts, ", ")
}
