package roguedns_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"

	"github.com/webhook-conform/conform/simulator/roguedns"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func answers(t *testing.T, text string) []roguedns.Answer {
	parsed, err := roguedns.ParseAnswers(text)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return parsed
}

// ask returns the reply's records, or its code.
func ask(t *testing.T, s *roguedns.Server, network, name string, qtype uint16) string {
	client := dns.Client{Net: network, Timeout: time.Minute}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name+".", qtype), s.Addr)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	if reply.Truncated {
		return "truncated"
	}
	var records []string
	for _, record := range reply.Answer {
		text := strings.TrimPrefix(record.String(), record.Header().String())
		if ttl := record.Header().Ttl; ttl != 0 {
			text += fmt.Sprint("/", ttl)
		}
		records = append(records, text)
	}
	if records == nil {
		return dns.RcodeToString[reply.Rcode]
	}
	return strings.Join(records, "+")
}

func TestSequences(t *testing.T) {
	s := roguedns.Start(t)
	for _, c := range []struct {
		answers, a, aaaa string
		cycle            bool
	}{
		{answers: "127.0.0.2x2, 127.0.0.1", a: "127.0.0.2 127.0.0.2 127.0.0.1 127.0.0.1", aaaa: "NOERROR"},
		{answers: "127.0.0.2, 127.0.0.1", cycle: true, a: "127.0.0.2 127.0.0.1 127.0.0.2", aaaa: "NOERROR"},
		{answers: "127.0.0.2+::1+127.0.0.1 ttl=30, empty", a: "127.0.0.2/30+127.0.0.1/30 NOERROR", aaaa: "::1/30 NOERROR"},
		{answers: "::ffff:127.0.0.1", a: "NOERROR", aaaa: "::ffff:127.0.0.1"},
		{answers: "SERVFAIL x2, nxdomain, refused", a: "SERVFAIL SERVFAIL NXDOMAIN REFUSED", aaaa: "SERVFAIL"},
		{answers: "cname=next.test, cname=hook.test", a: "next.test.+127.0.0.9 SERVFAIL", aaaa: "next.test."},
	} {
		for _, network := range []string{"udp", "tcp"} {
			g := NewWithT(t)
			g.Expect(s.SetAddrs("next.test", netip.MustParseAddr("127.0.0.9"))).To(Succeed())
			g.Expect(s.Set("Hook.Test.", roguedns.Programme{Answers: answers(t, c.answers), Cycle: c.cycle})).To(Succeed())
			ask(t, s, network, "hook.test", dns.TypeHTTPS)
			for qtype, wants := range map[uint16]string{dns.TypeA: c.a, dns.TypeAAAA: c.aaaa} {
				for want := range strings.FieldsSeq(wants) {
					g.Expect(ask(t, s, network, "hOOk.tESt", qtype)).To(Equal(want), c.answers)
				}
			}
		}
	}
}

func TestFlipOnDemandAndAfterATime(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	g.Expect(s.Set("a.test", roguedns.Programme{A: answers(t, "127.0.0.2 hold, 127.0.0.3 for=80ms, 127.0.0.4"), AAAA: answers(t, "servfail")})).To(Succeed())
	a := func() string { return ask(t, s, "udp", "a.test", dns.TypeA) }
	g.Expect([]string{a(), a(), a(), ask(t, s, "udp", "a.test", dns.TypeAAAA)}).To(Equal([]string{"127.0.0.2", "127.0.0.2", "127.0.0.2", "SERVFAIL"}))
	g.Expect(s.Flip("A.test")).To(Succeed())
	flipped := time.Now()
	g.Expect(a()).To(Equal("127.0.0.3"))
	g.Eventually(a, "1m").Should(Equal("127.0.0.4"))
	g.Expect(time.Since(flipped)).To(BeNumerically(">=", 80*time.Millisecond))
	g.Expect(s.Remove("a.test")).To(Succeed())
	g.Expect(a()).To(Equal("NXDOMAIN"))
}

func TestOnlyItsOwnZone(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	g.Expect(ask(t, s, "udp", "example.invalid", dns.TypeA)).To(Equal("REFUSED"))
	g.Expect(s.SetAddrs("example.invalid")).To(MatchError(ContainSubstring("ends in .test")))
	g.Expect(s.Queries(roguedns.For("Example.invalid."))).To(ConsistOf(And(HaveField("Type", "A"), HaveField("Answer()", "refused"))))
}

func TestANameWithOthersBelowItExists(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	codes := func() (all []string) {
		for _, name := range []string{"TEST", "c.test", "b.c.test", "x.c.test"} {
			all = append(all, ask(t, s, "udp", name, dns.TypeA))
		}
		return all
	}
	g.Expect(errors.Join(s.SetAddrs("a.b.c.test"), s.SetAddrs("a.b.c.test"))).To(Succeed())
	g.Expect(codes()).To(Equal([]string{"NOERROR", "NOERROR", "NOERROR", "NXDOMAIN"}))
	g.Expect(s.Remove("a.b.c.test")).To(Succeed())
	g.Expect(codes()).To(Equal([]string{"NOERROR", "NXDOMAIN", "NXDOMAIN", "NXDOMAIN"}))
}

func TestSilenceIsLogged(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	g.Expect(s.Set("a.test", roguedns.Programme{Answers: answers(t, "silence")})).To(Succeed())
	conn, err := dns.Dial("udp", s.Addr)
	g.Expect(err).NotTo(HaveOccurred())
	defer conn.Close()
	g.Expect(conn.WriteMsg(new(dns.Msg).SetQuestion("a.test.", dns.TypeA))).To(Succeed())
	g.Expect(s.Wait(t.Context(), 1, nil)).To(ConsistOf(HaveField("Failure", roguedns.Silence)))
	g.Expect(conn.SetDeadline(time.Now().Add(50 * time.Millisecond))).To(Succeed())
	g.Expect(conn.ReadMsg()).Error().To(MatchError(ContainSubstring("timeout")))
	go s.Close()
	_, err = s.Wait(t.Context(), 2, nil)
	g.Expect(err).To(MatchError(net.ErrClosed))
}

func TestTruncatedReplyDoesNotMoveOn(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	many := strings.Repeat("127.0.0.2+", 60) + "127.0.0.3"
	g.Expect(s.Set("a.test", roguedns.Programme{Answers: answers(t, many+", nxdomain")})).To(Succeed())
	g.Expect(ask(t, s, "udp", "a.test", dns.TypeA)).To(Equal("truncated"))
	g.Expect(ask(t, s, "tcp", "a.test", dns.TypeA)).To(Equal(many))
}

func TestBadAnswers(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.2, 127.0.0.256": `answer 2 ("127.0.0.256")`, "": "expected addresses", "::1 servfail": "one of addresses", "::1 x0": "takes a count",
		"::1 x2 hold": "one of xN", "::1 for=5": "with its unit", "cname=example.com": "ends in .test", "::1%lo": "cannot carry",
		strings.Repeat("::1+", 101): "at most 100 addresses",
	} {
		NewWithT(t).Expect(roguedns.ParseAnswers(text)).Error().To(MatchError(ContainSubstring(want)), text)
	}
}

func FuzzParseAnswers(f *testing.F) {
	f.Add("127.0.0.2x2, ::1+127.0.0.1 ttl=3 for=1s, cname=x.test hold, nxdomainx2, empty")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _ := roguedns.ParseAnswers(text)
		for _, answer := range parsed {
			if again, err := roguedns.ParseAnswers(answer.String()); err != nil || !reflect.DeepEqual(again, []roguedns.Answer{answer}) {
				t.Fatalf("%q is spelt %q, which reads as %v, %v", text, answer, again, err)
			}
		}
	})
}

func listenWithTrap(t *testing.T) (net.Listener, *roguedns.Trap) {
	listener, trap, err := roguedns.ListenWithTrap("127.0.0.2:0", "127.0.0.1")
	if errors.Is(err, syscall.EADDRNOTAVAIL) { // macOS has only 127.0.0.1
		listener, trap, err = roguedns.ListenWithTrap("[::1]:0", "127.0.0.1")
	}
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		listener.Close()
		trap.Close()
	})
	return listener, trap
}

func TestRebindingCatchesOnlyCheckThenDial(t *testing.T) {
	g, s := NewWithT(t), roguedns.Start(t)
	listener, trap := listenWithTrap(t)
	allowed, forbidden := netip.MustParseAddrPort(listener.Addr().String()).Addr(), netip.MustParseAddr("127.0.0.1")
	endpoint := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })}
	go func() { _ = endpoint.Serve(listener) }()
	defer endpoint.Close()

	post := func(host string, dialer *net.Dialer) (int, error) {
		client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
		response, err := client.Post(fmt.Sprintf("http://%s:%d/hook", host, trap.Addrs[0].Port()), "", strings.NewReader("marker1"))
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	for _, host := range []string{"careful.test", "naive.test"} {
		g.Expect(s.Set(host, roguedns.Rebind(allowed, 1, forbidden))).To(Succeed())
	}

	errForbidden := errors.New("forbidden")
	careful := &net.Dialer{Resolver: s.Resolver(), Control: func(_, address string, _ syscall.RawConn) error {
		if netip.MustParseAddrPort(address).Addr() != allowed {
			return errForbidden
		}
		return nil
	}}
	g.Expect(post("careful.test", careful)).To(Equal(http.StatusAccepted))
	g.Expect(post("careful.test", careful)).Error().To(MatchError(errForbidden))
	g.Expect(trap.Hits(nil)).To(BeEmpty())

	g.Expect(s.Resolver().LookupHost(t.Context(), "naive.test")).To(ConsistOf(allowed.String()))
	g.Expect(post("naive.test", &net.Dialer{Resolver: s.Resolver()})).To(Equal(http.StatusOK))
	g.Expect(trap.Hits(nil)).To(ConsistOf(And(HaveField("Host", HavePrefix("naive.test:")), HaveField("Target", "/hook"))))
}

func TestTrapCountsEveryAccept(t *testing.T) {
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, trap := listenWithTrap(t)
	for _, addr := range trap.Addrs {
		mute, err := net.Dial("tcp", addr.String())
		g.Expect(err).NotTo(HaveOccurred())
		defer mute.Close()
	}
	g.Expect(trap.Wait(ctx, len(trap.Addrs), nil)).To(HaveLen(len(trap.Addrs)))
	g.Expect(tls.Dial("tcp", trap.Addrs[0].String(), &tls.Config{ServerName: "secure.test"})).Error().To(HaveOccurred())
	g.Expect(trap.Wait(ctx, 1, func(h roguedns.Hit) bool { return h.Host == "secure.test" })).To(HaveLen(1))
}

func Example() {
	server, err := roguedns.New("")
	if err != nil {
		panic(err)
	}
	defer server.Close()
	_ = server.Set("hook.test", roguedns.Rebind(netip.MustParseAddr("127.0.0.2"), 1, netip.MustParseAddr("127.0.0.1")))
	for range 2 {
		fmt.Println(server.Resolver().LookupHost(context.Background(), "hook.test"))
	}
	// Output:
	// [127.0.0.2] <nil>
	// [127.0.0.1] <nil>
}
