// Package redact finds secrets, and keeps them out of what conform prints.
package redact

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/webhook-conform/conform/internal/plain"
)

// Mark stands in for a secret.
const Mark = "[redacted]"

// minSecret is the shortest value that is hidden or searched for. Anything shorter is in every text by chance.
const minSecret = 4

// Spellings returns the ways in which a program is likely to write a value: as it is, in hex, in base64, and escaped for
// a URL, JSON or HTML. One that is not text is also spelt as languages print bytes.
func Spellings(value []byte) []string {
	if len(value) < minSecret {
		return nil
	}
	text := string(value)
	forms := []string{text}
	// PHP's json_encode escapes the slashes of base64, and URLs and pages escape its other signs.
	for _, form := range []string{text, base64.RawStdEncoding.EncodeToString(value)} {
		quoted, _ := json.Marshal(form)
		inner := string(quoted[1 : len(quoted)-1])
		forms = append(forms, form, inner, strings.ReplaceAll(inner, "/", `\/`), url.QueryEscape(form), html.EscapeString(form))
	}
	forms = append(forms, base64.RawURLEncoding.EncodeToString(value), hex.EncodeToString(value), strings.ToUpper(hex.EncodeToString(value)))
	if !utf8.Valid(value) {
		forms = append(forms, printedBytes(value)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(forms)))
}

// printedBytes returns what Python, Node and Go print for bytes, and a JSON array of them, without the brackets.
func printedBytes(value []byte) []string {
	var python strings.Builder
	escapes := map[byte]string{'\t': `\t`, '\n': `\n`, '\r': `\r`, '\\': `\\`}
	if bytes.IndexByte(value, '"') >= 0 {
		escapes['\''] = `\'`
	}
	for _, b := range value {
		switch {
		case escapes[b] != "":
			python.WriteString(escapes[b])
		case b < ' ' || b > '~':
			fmt.Fprintf(&python, `\x%02x`, b)
		default:
			python.WriteByte(b)
		}
	}
	decimal := strings.Trim(fmt.Sprintf("%d", value), "[]")
	// Node shows only the first 50.
	return []string{python.String(), fmt.Sprintf("% x", value[:min(len(value), 50)]), decimal, strings.ReplaceAll(decimal, " ", ","), strings.ReplaceAll(decimal, " ", ", ")}
}

// Text hides secrets in one text.
func Text(text string, secrets []string) string {
	var r Redactor
	r.AddTokens(secrets...)
	return r.Text(text)
}

// Redactor hides secrets, in all their [Spellings]. Its zero value is ready, and secrets may be added while it is in use.
type Redactor struct {
	mu       sync.Mutex
	forms    []string
	replacer *strings.Replacer
}

// Add hides values.
func (r *Redactor) Add(values ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range values {
		r.forms = append(r.forms, Spellings([]byte(value))...)
	}
	r.replacer = nil
}

// AddTokens is Add for values such as "Bearer token", whose last word is hidden alone too.
func (r *Redactor) AddTokens(values ...string) {
	for _, value := range values {
		r.Add(value, value[strings.LastIndexByte(value, ' ')+1:])
	}
}

// Text returns s with no secret in it.
func (r *Redactor) Text(s string) string {
	r.mu.Lock()
	if r.replacer == nil {
		// Longest first, so that a secret that starts with another is hidden whole.
		slices.SortFunc(r.forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
		r.forms = slices.Compact(r.forms)
		pairs := make([]string, 0, 2*len(r.forms))
		for _, form := range r.forms {
			pairs = append(pairs, form, Mark)
		}
		r.replacer = strings.NewReplacer(pairs...)
	}
	replacer := r.replacer
	r.mu.Unlock()
	return replacer.Replace(s)
}

// Excerpt returns the start of s. It redacts before it cuts, because half a secret no longer matches.
func (r *Redactor) Excerpt(s string, limit int) string {
	// The margin holds any secret that straddles the limit, even after those before it have shrunk.
	return plain.Cut(r.Text(s[:min(len(s), limit+64<<10)]), limit)
}
