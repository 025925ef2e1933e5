package simulator

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// ParseSize reads a size such as "512", "64KiB", "1.5MB" or "1GiB", of up to 1 PiB.
func ParseSize(text string) (int64, error) {
	units := map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	n = math.Round(n * units[strings.ToLower(text[len(number):])])
	if err != nil || !(n >= 1 && n <= 1<<50) {
		return 0, errors.New("expected a size from 1 to 1024TiB, such as 512, 64KiB or 1GiB")
	}
	return int64(n), nil
}

func formatSize(n int64) string {
	unit := ""
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n%1024 != 0 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatInt(n, 10) + unit
}
