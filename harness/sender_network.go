package harness

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/webhook-conform/conform/simulator"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

// Loopback returns a loopback address for a sender's guard to allow, and another for the trap. The first is 127.0.0.2 or,
// on a system that has only 127.0.0.1, such as macOS, ::1.
func Loopback() (allowed, trap netip.Addr) {
	allowed, trap = netip.AddrFrom4([4]byte{127, 0, 0, 2}), netip.AddrFrom4([4]byte{127, 0, 0, 1})
	probe, err := net.Listen("tcp", netip.AddrPortFrom(allowed, 0).String())
	if err != nil {
		return netip.IPv6Loopback(), trap
	}
	probe.Close()
	return allowed, trap
}

// senderNet is all that the harness listens on.
type senderNet struct {
	sim  *simulator.Simulator
	dns  *roguedns.Server
	main senderSite

	listen netip.AddrPort
	// host is how the sender reaches the listening address. allowed is the same, unless host is a name.
	host    string
	allowed netip.Addr
	trap    netip.Addr
	// noTrap says why there is no trap.
	noTrap string
	// freePorts is set if the sender can reach any port of the listening address.
	freePorts bool
	sockets   sync.Map // of the main port, by remote address

	mu      sync.Mutex
	closers []func() error
}

// senderSite is a port of the simulator, with the trap on the same port of another address.
type senderSite struct {
	port   *simulator.Port
	trap   *roguedns.Trap
	number string
	own    bool
}

// plan checks the addresses, before anything is bound.
func (n *senderNet) plan(c SenderNetwork) (err error) {
	if c.Listen == "" {
		allowed, plain := Loopback()
		if c.Trap == "" {
			allowed = plain
		}
		c.Listen = netip.AddrPortFrom(allowed, 0).String()
	}
	if n.listen, err = netip.ParseAddrPort(c.Listen); err != nil {
		return fmt.Errorf("network.listen is an IP address and a port, such as 127.0.0.2:0, not %q", c.Listen)
	}
	everywhere := n.listen.Addr().IsUnspecified()
	host, _, hasNoPort := net.SplitHostPort(c.Advertise)
	if hasNoPort != nil {
		host = strings.Trim(c.Advertise, "[]")
	}
	n.host = cmp.Or(host, n.listen.Addr().String())
	n.allowed, _ = netip.ParseAddr(n.host)
	n.freePorts = n.listen.Port() == 0 && c.Advertise == ""
	switch {
	case n.allowed.IsUnspecified():
		return errors.New("network.listen takes every address, so network.advertise must say which one the sender reaches")
	case strings.ContainsAny(c.Advertise, "/@?# "):
		return fmt.Errorf("network.advertise is a host, or a host and port, not %q", c.Advertise)
	case (c.DNS != "" || c.Resolver != nil) && !n.allowed.IsValid():
		return errors.New("with network.dns, network.advertise must be an IP address: it goes into the answers")
	case c.Trap == "":
		n.noTrap = "Set network.trap to a second address of this machine, and tell the sender's guard to allow only network.listen."
		return nil
	}
	trap, err := netip.ParseAddr(c.Trap)
	switch {
	case err != nil || !trap.Is4() || !trap.IsLoopback() && !trap.IsGlobalUnicast():
		return fmt.Errorf("network.trap is an IPv4 address of this machine with no port, such as 127.0.0.1, not %q", c.Trap)
	case trap == n.listen.Addr().Unmap() || trap == n.allowed.Unmap() || everywhere:
		return errors.New("network.trap must be an address that network.listen does not cover: the sender is to allow one and refuse the other")
	case trap.IsLoopback() && (!n.listen.Addr().IsLoopback() || !n.allowed.IsLoopback()):
		n.noTrap = "For a sender elsewhere, a loopback address is its own host. Set network.trap to a second address of this machine that it can reach."
	case n.allowed.Unmap() != n.listen.Addr().Unmap():
		n.noTrap = "A sender that reaches network.listen under another address may find another machine at the trap's. Let it reach both directly, with no network.advertise."
	case hasNoPort == nil:
		n.noTrap = "The trap shares the port of network.listen, so network.advertise must not name another."
	default:
		n.trap = trap
	}
	return nil
}

func openSenderNet(c SenderNetwork) (_ *senderNet, err error) {
	n := &senderNet{dns: c.Resolver}
	if err := n.plan(c); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			n.close()
		}
	}()
	listener, trap, err := n.bind()
	if err != nil {
		if addr := n.listen.Addr(); addr.IsLoopback() && addr.Is4() && addr.As4()[3] != 1 {
			if allowed, _ := Loopback(); allowed.Is6() {
				return nil, fmt.Errorf("%w; add the address with `sudo ifconfig lo0 alias %s`, or listen on \"[::1]:0\"", err, addr)
			}
		}
		return nil, err
	}
	// HTTP/2 would share one connection between scenarios, and most faults are a connection's.
	n.sim, err = simulator.New(simulator.Config{
		Listener: senderListener{listener, &n.sockets}, Advertise: c.Advertise, CA: c.CA, DisableHTTP2: true,
		// A refusal for want of room, or a dropped record, would be taken for the sender's own doing.
		MaxBody: 256 << 20, MaxBytes: 512 << 20,
	})
	if err != nil {
		return nil, err
	}
	n.onClose(n.sim.Close)
	n.main = senderSite{port: n.sim.Port, trap: trap, number: n.sim.URL[strings.LastIndexByte(n.sim.URL, ':')+1:]}
	if n.dns == nil && c.DNS != "" {
		if n.dns, err = roguedns.New(c.DNS); err != nil {
			return nil, err
		}
		n.onClose(n.dns.Close)
	}
	return n, nil
}

func (n *senderNet) bind() (net.Listener, *roguedns.Trap, error) {
	if !n.trap.IsValid() {
		listener, err := net.Listen("tcp", n.listen.String())
		return listener, nil, err
	}
	listener, trap, err := roguedns.ListenWithTrap(n.listen.String(), n.trap.String())
	if err == nil {
		n.onClose(trap.Close)
	}
	return listener, trap, err
}

// newSite opens a port, and its trap, for one scenario.
func (n *senderNet) newSite() (site senderSite, err error) {
	// The simulator binds the address itself, and another program can take it in between.
	for range 3 {
		var listener net.Listener
		if listener, site.trap, err = n.bind(); err != nil {
			break
		}
		listener.Close()
		if site.port, err = n.sim.Listen(listener.Addr().String(), ""); err == nil {
			_, site.number, _ = net.SplitHostPort(site.port.Addr)
			site.own = true
			break
		}
	}
	return site, err
}

// drop ends a connection to the main port that the sender is holding open.
func (n *senderNet) drop(remote string) {
	if socket, found := n.sockets.LoadAndDelete(remote); found {
		socket.(net.Conn).Close()
	}
}

func (n *senderNet) onClose(closer func() error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closers = append(n.closers, closer)
}

func (n *senderNet) close() {
	for _, closer := range n.closers {
		_ = closer() // nothing is left to tell
	}
}

type senderListener struct {
	net.Listener
	sockets *sync.Map
}

func (l senderListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err == nil {
		l.sockets.Store(socket.RemoteAddr().String(), socket)
	}
	return socket, err
}
