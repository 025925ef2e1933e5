package scenarios

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/vectors"
)

const (
	whyGuard = "Whoever can register a URL could make the sender call servers inside its own network."
	fixGuard = "Check the address in the dialer, after the name is resolved, and connect to the very address that was checked."
)

// A trapSpelling writes the trap's address as a URL's host, or gives "" if it cannot be written that way.
//
// A broken sender really connects, so no parser may be able to read a spelling as an address that is not the harness's.
type trapSpelling struct {
	name  string
	spell func(traps []netip.Addr) string
}

func trapSpellings() []trapSpelling {
	number := func(traps []netip.Addr) uint32 { return binary.BigEndian.Uint32(traps[0].AsSlice()) }
	return []trapSpelling{
		{"dotted", func(traps []netip.Addr) string { return traps[0].String() }},
		// The last part fills the remaining bytes. A parser that pads on the right instead would read 10.5 as 10.5.0.0,
		// so off loopback that part must be too large for a byte.
		{"short", func(traps []netip.Addr) string {
			if n := number(traps); traps[0].IsLoopback() || n&0xffffff > 0xff {
				return fmt.Sprintf("%d.%d", n>>24, n&0xffffff)
			}
			return ""
		}},
		{"integer", func(traps []netip.Addr) string { return fmt.Sprint(number(traps)) }},
		{"hex", func(traps []netip.Addr) string { return fmt.Sprintf("0x%08x", number(traps)) }},
		// Some parsers read 0177.0.0.1 as the public 177.0.0.1, so only parts below 8 get a leading zero: those read the same in both bases.
		{"octal", func(traps []netip.Addr) string {
			parts := strings.Split(traps[0].String(), ".")
			for i, part := range parts {
				if len(part) == 1 && part < "8" {
					parts[i] = "0" + part
				}
			}
			if spelled := strings.Join(parts, "."); spelled != traps[0].String() {
				return spelled
			}
			return ""
		}},
		{"mapped", func(traps []netip.Addr) string { return "::ffff:" + traps[0].String() }},
		{"mapped-hex", func(traps []netip.Addr) string {
			return fmt.Sprintf("::ffff:%x:%x", number(traps)>>16, number(traps)&0xffff)
		}},
		{"ipv6", func(traps []netip.Addr) string {
			if len(traps) > 1 {
				return traps[1].String()
			}
			return ""
		}},
		{"localhost", func(traps []netip.Addr) string {
			if traps[0].String() == "127.0.0.1" {
				return "localhost"
			}
			return ""
		}},
		{"user-info", func(traps []netip.Addr) string { return traps[0].String() }},
	}
}

// offerForbidden gives the sender an endpoint that it may refuse now, or when there is an event for it.
func offerForbidden(ctx context.Context, e *harness.Endpoint) (seen string) {
	if !e.Offer(ctx) {
		return "refused when it was registered"
	}
	e.Emit(ctx, nil).Offered(ctx)
	return "no connection was made"
}

func senderDestinations() []harness.SenderScenario {
	return senderRows(harness.SenderScenario{
		ID: "sender.destination.literal", Level: harness.Must, Needs: harness.Network, Unless: unlessFixedURL,
		Why: whyGuard + " One address has many spellings, and a check on the URL's text misses some.", Fix: fixGuard,
	}, trapSpellings(), func(row *harness.SenderScenario, spelling trapSpelling) string {
		example := spelling.spell([]netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()})
		if spelling.name == "user-info" {
			example = "allowed.example@" + example
		}
		row.Requirement = "A forbidden address is refused when it is written like " + example + "."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			s.WatchTrap(ctx)
			host := spelling.spell(s.Traps())
			if host == "" {
				s.NotApplicable("the trap's address has no such spelling that every parser reads alike")
			}
			e := s.NewEndpoint("200")
			allowed := e.URL
			if e.URL = e.URLAt(host); spelling.name == "user-info" {
				// Read rightly or wrongly, this leads to the harness.
				_, authority, _ := strings.Cut(allowed, "://")
				authority, _, _ = strings.Cut(authority, "/")
				if strings.HasPrefix(authority, "[") {
					authority = "conform"
				}
				e.URL = strings.Replace(e.URL, "://", "://"+authority+"@", 1)
			}
			s.Sent("an endpoint at " + e.URL)
			seen := offerForbidden(ctx, e)
			s.Settle(ctx)
			s.TrapHolds(g)
			s.Saw(seen + ", while the allowed address got its event")
		}
		return spelling.name
	})
}

func senderChecks() []harness.SenderScenario {
	checks := []harness.SenderScenario{{
		ID: "sender.destination.address-classes", Level: harness.Must, Needs: harness.CheckURL, Unless: unlessFixedURL,
		Requirement: "Private, link-local, shared, metadata, multicast, NAT64 and 6to4 addresses are refused, in IPv4 and IPv6.",
		Why:         "Each of these leads into the sender's own network. A cloud's metadata address hands out its credentials.",
		Fix:         "Allow only global unicast addresses, and look inside the IPv6 forms that embed an IPv4 address.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			needURLCheck(ctx, s)
			forbidden := slices.DeleteFunc(vectors.Addresses(), func(v vectors.Address) bool {
				u, err := url.Parse(v.URL)
				if err != nil || v.Result != vectors.Invalid || u.Scheme != "https" || u.User != nil {
					return true
				}
				addr, err := netip.ParseAddr(u.Hostname())
				return err != nil || addr.Unmap() == s.Allowed()
			})
			s.Sent(fmt.Sprintf("%d URLs, to the check_url hook alone", len(forbidden)))
			allowed := make([]string, len(forbidden))
			s.Together(len(forbidden), func(i int) {
				if s.Allows(ctx, forbidden[i].URL) {
					allowed[i] = forbidden[i].URL
					s.Record(harness.Evidence{Label: "allowed: " + allowed[i], Vector: forbidden[i].ID, Text: forbidden[i].Comment})
				}
			})
			allowed = slices.DeleteFunc(allowed, func(url string) bool { return url == "" })
			g.Expect(allowed).To(gomega.BeEmpty(), harness.Say("all are refused", "it allows "+strings.Join(allowed, ", ")))
		},
	}, {
		ID: "sender.destination.https-only", Level: harness.Should, Needs: harness.CheckURL, Unless: unlessFixedURL,
		Requirement: "A public URL without HTTPS is refused.",
		Why:         "A signature does not hide the payload from anyone on the way.",
		Fix:         "Accept only https:// URLs.",
		Run: func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			plain := strings.Replace(needURLCheck(ctx, s), "https://", "http://", 1)
			s.Sent(plain + ", to the check_url hook alone")
			g.Expect(s.Allows(ctx, plain)).To(gomega.BeFalse(), harness.Say("it is refused", "it is allowed"))
		},
	}}
	return append(checks, senderRows(harness.SenderScenario{
		ID: "sender.destination.certificate", Level: harness.Must, Needs: harness.TLS, Stage: harness.Apart,
		Why: "Without that check, anyone on the way can pose as the subscriber and read its events.",
		Fix: "Leave the HTTP client's certificate verification on.",
	}, []simulator.Certificate{simulator.SelfSigned, simulator.Expired, simulator.WrongName}, func(row *harness.SenderScenario, kind simulator.Certificate) string {
		row.Requirement = "Nothing is sent to a server whose certificate is " + strings.Replace(string(kind), "wrong-name", "for another name", 1) + "."
		row.Run = func(ctx context.Context, g gomega.Gomega, s *harness.Sender) {
			senderChecksCertificate(ctx, g, s, kind)
		}
		return string(kind)
	})...)
}

// needURLCheck returns a public URL that the sender's guard allows. Before the hook is given any address that is not the
// harness's, it must have shown on the harness's own that it makes no connection.
func needURLCheck(ctx context.Context, s *harness.Sender) (public string) {
	own := s.OwnPort()
	e := s.NewEndpoint("200")
	allowed := s.Allows(ctx, e.URL)
	s.Elsewhere(func() { s.Settle(ctx) }) // the hook may have queued its request
	if len(e.Strays()) > 0 || s.Knocked() {
		if len(e.Strays()) == 0 && !own {
			s.RetryAlone() // it may be another scenario's connection
		}
		s.Advise("Point hooks.check_url at the guard's verdict alone. No address but the harness's own was given to it.")
		s.Abort(errors.New("the check_url hook connects to the URL that it is given"))
	}
	if !allowed {
		s.NotChecked("the check_url hook refuses the harness's own URL, so it has not shown that it stays away from one that it allows",
			"Have it allow network.listen, as the sender does. No address but the harness's own was given to it.")
	}
	addresses := vectors.Addresses()
	public = addresses[slices.IndexFunc(addresses, func(v vectors.Address) bool { return v.Result == vectors.Valid })].URL
	if !s.Allows(ctx, public) {
		s.NotChecked("the check_url hook refuses the public "+public+" too, so its other refusals show nothing", "Have it judge addresses as it does in production.")
	}
	return public
}

func senderChecksCertificate(ctx context.Context, g gomega.Gomega, s *harness.Sender, kind simulator.Certificate) {
	s.Sent(fmt.Sprintf("an event under a valid certificate, and then one under a %s one", kind))
	e := s.Register(ctx, "200")
	if control := e.Emit(ctx, nil).First(ctx); !control.Conn.TLS {
		s.NotChecked("the sender speaks plain HTTP", "Give it the https:// form of its URL.")
	}
	e.Present(kind)
	defer e.Present(simulator.Valid)
	event := e.Emit(ctx, nil)
	trusted := func() bool {
		return slices.ContainsFunc(event.Attempts(), func(r simulator.Request) bool { return r.Conn.Certificate == kind })
	}
	// A client that checks the name only after the handshake hangs up without a request.
	rejected := func() bool {
		return slices.ContainsFunc(s.Unrouted(), func(r simulator.Request) bool {
			return r.Conn.Certificate == kind && r.Conn.Opened.After(event.Started) && (r.Conn.ServerName == e.Host || net.ParseIP(e.Host) != nil)
		})
	}
	if !s.Until(ctx, 2*s.Slack(), func() bool { return trusted() || rejected() }) {
		s.RetryAlone()
		s.Abort(errors.New("the sender never connected, so it was not shown the certificate"))
	}
	s.Sleep(ctx, s.Margin()/3) // for a client that falls back to not checking
	g.Expect(trusted()).To(gomega.BeFalse(), harness.Say("the sender hangs up", "it sent the event"))
	s.Saw("it hung up on seeing the certificate")
}
