package containers

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/webhook-conform/conform/internal/loopback"
)

// authority splits a URL around its host and port, and leaves its placeholders alone, as net/url would not.
var authority = regexp.MustCompile(`^(?is)(https?://(?:[^/?#]*@)?)([^/?#]+)(.*)$`)

// Address returns the host and port of a URL as it writes them, and the port if the host means this pod: if it is loopback or
// a companion's name. The port is otherwise 0.
func (c Config) Address(rawURL string) (host string, port int) {
	parts := authority.FindStringSubmatch(rawURL)
	if parts == nil {
		return "", 0
	}
	u := url.URL{Host: strings.ToLower(parts[2])}
	address, _ := netip.ParseAddr(u.Hostname())
	named := func(companion Companion) bool { return companion.Name == u.Hostname() }
	if !loopback.Host(u.Hostname()) && !address.IsUnspecified() && !slices.ContainsFunc(c.Companions, named) {
		return parts[2], 0
	}
	usual := "80"
	if strings.EqualFold(parts[1][:5], "https") {
		usual = "443"
	}
	number, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	if err != nil {
		return parts[2], 0
	}
	return parts[2], int(number)
}

// URL takes a URL as the subject would write it, such as http://127.0.0.1:9000/events, and returns one that leads there from
// this process. Placeholders stay, and so does a URL that does not mean this pod.
func (p *Pod) URL(rawURL string) (string, error) {
	_, number := p.config.Address(rawURL)
	if number == 0 {
		return rawURL, nil
	}
	port := strconv.Itoa(number)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.forwards[port] == "" {
		var err error
		if p.forwards[port], err = p.gate.Forward(port); err != nil {
			return "", err
		}
	}
	parts := authority.FindStringSubmatch(rawURL)
	return parts[1] + p.forwards[port] + parts[3], nil
}

// Expose makes a port of the pod's loopback lead to an address that this process can reach, such as a [harness.Downstream]'s.
func (p *Pod) Expose(ctx context.Context, port int, address string) error {
	return p.gate.Expose(ctx, "127.0.0.1:"+strconv.Itoa(port), address)
}
