// Package loopback tells whether a host is this machine, by its name alone.
package loopback

import (
	"net/netip"
	"strings"
)

// Host reports whether a host is localhost or a loopback address. A name that only resolves to one is not, which is the safe error.
func Host(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}
