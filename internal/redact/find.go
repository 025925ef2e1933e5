package redact

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// InURL returns the password and the query values of a URL, where people keep tokens.
func InURL(raw string) (secrets []string) {
	u, err := url.Parse(raw)
	if err != nil {
		return nil
	}
	if u.User != nil {
		// With no password, the name is the token. The pair is what the Authorization header encodes.
		password, _ := u.User.Password()
		secrets = append(secrets, cmp.Or(password, u.User.Username()), u.User.String(), u.User.Username()+":"+password)
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		// A value with a brace is a placeholder, and a short one is a switch.
		if _, written, _ := strings.Cut(pair, "="); len(written) >= 8 && !strings.Contains(written, "{") {
			decoded, _ := url.QueryUnescape(written) // if it has a stray %, it is hidden as written
			secrets = append(secrets, written, decoded)
		}
	}
	return secrets
}

// credential matches a password or token as people write one in a URL or a command. One that starts with $ or { is a variable.
var credential = regexp.MustCompile(`(?i)://[^/\s:@]*:([^/\s@${][^/\s@]*)@|(?:(?:-u|--user) +['"]?[^\s:]+:|(?:bearer|basic) +|\bmysql\b.* -p|(?:pass|password|pwd|token|key|secret|sig|auth)(?:=|: *)['"]?)([^\s'"@&;${][^\s'"@&;]*)`)

// InText returns the credentials that commands, URL templates or assignments hold.
func InText(texts ...string) (secrets []string) {
	for _, text := range texts {
		for _, match := range credential.FindAllStringSubmatch(text, -1) {
			secrets = append(secrets, cmp.Or(match[1:]...))
		}
	}
	return secrets
}

// InHeader returns a header's value, unless the header is one that never holds a credential.
func InHeader(name, value string) []string {
	if slices.Contains([]string{"host", "accept", "content-type", "user-agent"}, strings.ToLower(name)) {
		return nil
	}
	return []string{value}
}

var secretName = regexp.MustCompile(`(?i)secret|token|pass|pwd|key|credential|auth|dsn|private|salt`)

// InVariable returns what looks secret in an environment variable: all of it if its name says so, and the password of a URL.
func InVariable(name, value string) (secrets []string) {
	if secretName.MatchString(name) {
		secrets = append(secrets, value)
	}
	if u, err := url.Parse(value); err == nil {
		if password, ok := u.User.Password(); ok {
			secrets = append(secrets, password)
		}
	}
	return secrets
}
