// Package retryafter reads the Retry-After header (RFC 9110, sections 10.2.3 and 5.6.7).
package retryafter

import (
	"math"
	"net/http"
	"strings"
	"time"
)

// Parse reads whole seconds, or a date in one of HTTP's three forms. A date that has passed gives 0, and a wait too
// long for a Duration gives the longest one. The caller applies its cap.
func Parse(value string, now time.Time) (wait time.Duration, ok bool) {
	value = strings.Trim(value, " \t")
	if value == "" || strings.Trim(value, "0123456789") != "" {
		date, ok := parseDate(value, now)
		if !ok {
			return 0, false
		}
		return max(date.Sub(now), 0), true
	}
	for _, digit := range []byte(value) {
		add := time.Duration(digit-'0') * time.Second
		if wait > (math.MaxInt64-add)/10 {
			return math.MaxInt64, true
		}
		wait = wait*10 + add
	}
	return wait, true
}

// rfc850 differs from time.RFC850, which takes any zone's name and reads most of them as GMT.
const rfc850 = "Monday, 02-Jan-06 15:04:05 GMT"

func parseDate(value string, now time.Time) (time.Time, bool) {
	var leap time.Duration
	if before, after, found := strings.Cut(value, " 23:59:60 "); found { // HTTP has leap seconds, and Go has none
		value, leap = before+" 23:59:59 "+after, time.Second
	}
	for _, layout := range []string{http.TimeFormat, rfc850, time.ANSIC} {
		date, err := time.Parse(layout, value)
		if err != nil {
			continue
		}
		// Go's two-digit years end in 2068. HTTP's end 50 years from now.
		if later := date.AddDate(100, 0, 0); layout == rfc850 && !later.After(now.AddDate(50, 0, 0)) {
			date = later
		}
		return date.Add(leap), true
	}
	return time.Time{}, false
}
