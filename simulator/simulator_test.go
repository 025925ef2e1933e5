package simulator_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/simulator"
)

func TestPositionIsKeptPerEvent(t *testing.T) {
	b := start(t, simulator.Config{})
	e := b.sim.Endpoint("500,502,200")
	var senders sync.WaitGroup
	got := make([][]int, 30)
	for i := range got {
		senders.Go(func() {
			for attempt := range 3 {
				body, header := fmt.Sprint("plain ", i), []string(nil)
				switch i % 3 {
				case 0:
					body, header = fmt.Sprint(attempt), []string{"Webhook-Id", fmt.Sprint("msg_", i)}
				case 1:
					body = fmt.Sprintf(`{"try":%d,"id":"evt_%d"}`, attempt, i)
				}
				a, _ := b.try(e.URL, body, header...)
				got[i] = append(got[i], a.Status)
			}
		})
	}
	senders.Wait()
	b.Expect(got).To(HaveEach(Equal([]int{500, 502, 200})))

	b.Expect(e.SetScript(simulator.MustParseScript("410,201"))).To(Succeed())
	b.Expect(b.post(e.URL, "plain 2").Status).To(Equal(410))
	b.sim.Clear()
	b.Expect(e.Requests()).To(BeEmpty())
	b.Expect(b.post(e.URL, "plain 2").Status).To(Equal(410))
}

func TestRouting(t *testing.T) {
	b := start(t, simulator.Config{})
	e := b.handle(simulator.EndpointConfig{Name: "a", Path: "/hook", Script: simulator.MustParseScript("201")})
	for path, want := range map[string]int{"/hook": 201, "/hook/": 201, "/hook/below?q": 201, "/hook" + strings.Repeat("/", 100_000): 201, "/hooks": 404, "/s/oops": 400} {
		b.Expect(b.post(b.sim.URL+path, "").Status).To(Equal(want), path)
	}
	for want, config := range map[string]simulator.EndpointConfig{
		"already has the path": {Path: "/hook/"}, "outside /s/": {Path: "/s"}, "is not 1 to 100 letters": {Name: "<b>"},
		"limit of 1000 bytes": {Path: strings.Repeat("/a", 501)}, "step 2": {Script: simulator.Script{{}, {Status: 99}}},
	} {
		b.Expect(b.sim.Handle(config)).Error().To(MatchError(ContainSubstring(want)))
	}
	e.Remove()
	b.Expect(b.post(e.URL, "").Status).To(Equal(404))
}

func TestListenerAndAdvertisedHost(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	b := start(t, simulator.Config{Listener: listener, Advertise: "hook.test"})
	b.Expect(b.sim.URL).To(Equal(fmt.Sprint("http://hook.test:", listener.Addr().(*net.TCPAddr).Port)))
	b.Expect(b.sim.Listen("", "")).To(HaveField("URL", HavePrefix("http://hook.test:")))
}

func TestDisconnect(t *testing.T) {
	eachProtocol(t, func(b *bench) {
		e := b.handle(simulator.EndpointConfig{Disconnect: true})
		b.post(e.URL, "")
		first := b.wait(closed)
		b.post(e.URL, "")
		b.Expect(first.Conn.ClosedByPeer).To(BeFalse())
		b.Expect(e.Requests()[1].Conn.ID).NotTo(Equal(first.Conn.ID))
	})
}

func TestRefuseAndResume(t *testing.T) {
	b := start(t, simulator.Config{})
	port, err := b.sim.Listen("", "")
	b.Expect(err).NotTo(HaveOccurred())
	b.post(port.URL+"/s/200", "")
	port.Refuse()
	b.Expect(b.wait(closed).Conn.ClosedByPeer).To(BeFalse())
	b.Expect(net.Dial("tcp", port.Addr)).Error().To(MatchError(syscall.ECONNREFUSED))
	b.Expect(b.post(b.sim.URL+"/s/200", "").Status).To(Equal(200))
	b.client.CloseIdleConnections()
	b.Expect(port.Resume()).To(Succeed())
	b.Expect(b.post(port.URL+"/s/200", "").Status).To(Equal(200))
}

func TestCloseEndsHangingRequests(t *testing.T) {
	eachProtocol(t, func(b *bench) {
		var senders sync.WaitGroup
		closed := make(chan struct{})
		scripts := []string{"hang", "drip-headers", "200:delay=1h", "200:drip", "200:endless"}
		for _, script := range scripts {
			senders.Go(func() { _ = b.open(b.ctx, b.sim.URL+"/s/"+script, "", func(*http.Response) { <-closed }) })
		}
		b.dial("POST /s/200 HTTP/1.1\r\n")
		b.Expect(b.sim.Journal.Wait(b.ctx, len(scripts), (*simulator.Request).IsAttempt)).Error().NotTo(HaveOccurred())
		b.Expect(b.sim.Close()).To(Succeed())
		b.Expect(b.sim.Journal.Requests(nil)).To(HaveEach(And(HaveField("Ended", Not(BeZero())), HaveField("HungUp", BeZero()))))
		close(closed)
		senders.Wait()
		b.Expect(b.ctx.Err()).NotTo(HaveOccurred())
	})
}

func TestCertificates(t *testing.T) {
	ca := newCA(t)
	b := start(t, simulator.Config{CA: ca})
	shake := func(addr, name string) error {
		conn, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: ca.Pool(), ServerName: name})
		if err == nil {
			conn.Close()
		}
		return err
	}
	b.Expect(shake(b.sim.Port.Addr, "any.test")).To(Succeed())
	for kind, want := range map[simulator.Certificate]string{
		simulator.Expired: "has expired", simulator.SelfSigned: "unknown authority", simulator.WrongName: "x509: c",
	} {
		port, err := b.sim.Listen("", kind)
		b.Expect(err).NotTo(HaveOccurred())
		b.Expect(b.sim.SetCertificate("Chosen.test", kind)).To(Succeed())
		b.Expect([]error{shake(port.Addr, ""), shake(b.sim.Port.Addr, "chosen.test"), shake(b.sim.Port.Addr, string(kind)+".hook.test")}).
			To(HaveEach(MatchError(ContainSubstring(want))))
		b.wait(func(r *simulator.Request) bool {
			return r.Problem == simulator.BadTLS && r.Conn.Certificate == kind && r.Conn.ServerName == "chosen.test"
		})
	}
	b.Expect(b.post("http://"+b.sim.Port.Addr+"/s/201", "").Status).To(Equal(201))
}

func TestCAKeptInAFolder(t *testing.T) {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "ca")
	first, err := simulator.LoadCA(dir)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(simulator.LoadCA(dir)).To(HaveField("PEM()", first.PEM()))
	g.Expect(os.Remove(filepath.Join(dir, "ca-key.pem"))).To(Succeed())
	g.Expect(simulator.LoadCA(dir)).Error().To(MatchError(ContainSubstring("ca-key.pem")))
	g.Expect(os.ReadFile(first.File)).To(Equal(first.PEM()), "half a CA must not be overwritten")
}
