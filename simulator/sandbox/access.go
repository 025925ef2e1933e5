package sandbox

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/webhook-conform/conform/internal/loopback"
)

// checkOrigin keeps other sites out. Host stops one that rebinds its name to loopback; beyond loopback the host may have
// any name, and the token does that job. Origin stops one that calls from the user's browser.
func (s *Sandbox) checkOrigin(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if s.loopback && !loopback.Host(host) {
		return refuse(http.StatusForbidden, "the control side answers only to localhost and loopback addresses; use %s", s.URL)
	}
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	if origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host ||
		strings.HasPrefix(r.URL.Path, "/api/") && (site == "cross-site" || site == "same-site") {
		return refuse(http.StatusForbidden, "the control side takes no calls from other sites")
	}
	return nil
}

func (s *Sandbox) authorise(r *http.Request) error {
	kind, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if s.config.Token != "" && (!strings.EqualFold(kind, "Bearer") || subtle.ConstantTimeCompare([]byte(token), []byte(s.config.Token)) != 1) {
		return refuse(http.StatusUnauthorized, "send the sandbox's token as Authorization: Bearer TOKEN")
	}
	return nil
}
