package simulator_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/simulator"
)

// reserve declares a body, and returns the first line of the answer: 100 if the simulator has made room for it.
func (b *bench) reserve(length int64) (*net.TCPConn, string) {
	b.t.Helper()
	conn := b.dial(fmt.Sprintf("POST /s/200 HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", length))
	line, err := bufio.NewReader(conn).ReadString('\n')
	b.Expect(err).NotTo(HaveOccurred())
	return conn, strings.TrimSpace(line)
}

func TestOpenRequestsShareOneLimit(t *testing.T) {
	eachProtocol(t, func(b *bench) {
		limits := simulator.Config{}.Limits()
		var holders []*net.TCPConn
		for _, length := range []int64{limits.Body, limits.Body, limits.Open - 2*limits.Body} {
			conn, line := b.reserve(length)
			b.Expect(line).To(Equal("HTTP/1.1 100 Continue"))
			holders = append(holders, conn)
		}
		_, line := b.reserve(1 << 20)
		b.Expect(line).To(Equal("HTTP/1.1 503 Service Unavailable"))

		large := strings.Repeat("a", 100<<10)
		e := b.sim.Endpoint("201,500")
		b.Expect(b.post(e.URL, large, "Webhook-Id", "1")).To(And(HaveField("Status", 503), HaveField("Body", ContainSubstring("is full"))))
		for _, rest := range []string{"A: " + large + "\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\n19000\r\n" + large + "\r\n0\r\n\r\n"} {
			b.Expect(io.ReadAll(b.dial("POST /s/200 HTTP/1.1\r\nHost: x\r\n" + rest))).To(HavePrefix("HTTP/1.1 503"))
		}
		b.Expect(b.sim.Journal.Requests(nil)).To(And(HaveLen(4), HaveEach(HaveField("Problem", simulator.Busy))))
		b.Expect(b.post(e.URL, large[:4<<10]).Status).To(Equal(201), "an ordinary request is not crowded out")

		for _, conn := range holders {
			conn.Close()
		}
		b.Expect(b.sim.Journal.Wait(b.ctx, 3, func(r *simulator.Request) bool { return r.Problem == simulator.CutShort && closed(r) })).To(HaveLen(3))
		b.Expect(b.sim.Journal.Stats().Bytes).To(BeNumerically("<", 1<<20), "only what came is kept")
		b.Expect(b.post(e.URL, large, "Webhook-Id", "1").Status).To(Equal(201), "the refusal used up no step")
	})
}

func TestTheLargestBodyFitsWithoutALength(t *testing.T) {
	b := start(t, simulator.Config{})
	response, err := b.client.Post(b.sim.URL+"/s/200", "", io.LimitReader(zeros{}, simulator.Config{}.Limits().Body))
	b.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	b.Expect(response.StatusCode).To(Equal(200))
}

func TestHeadLimitIsExact(t *testing.T) {
	b := start(t, simulator.Config{})
	const head = "GET /s/200:disconnect HTTP/1.1\r\nHost: x\r\nA: %s\r\n\r\n"
	for extra, status := range []int{200, 431} {
		b.Expect(io.ReadAll(b.dial(fmt.Sprintf(head, strings.Repeat("a", 128<<10-len(head)+2+extra))))).To(HavePrefix("HTTP/1.1 %d", status))
	}
}

func TestRoomThatIsAboutToBeFreeIsWaitedFor(t *testing.T) {
	ending, release := make(chan struct{}, 3), make(chan struct{})
	b := start(t, simulator.Config{OnEnd: func(*simulator.Request) {
		ending <- struct{}{}
		<-release
	}})
	body := strings.Repeat("a", 30<<20)
	for range 2 {
		b.Expect(b.post(b.sim.URL+"/s/200:disconnect", body).Status).To(Equal(200))
		<-ending
	}
	time.AfterFunc(50*time.Millisecond, func() { close(release) })
	b.Expect(b.post(b.sim.URL+"/s/200", body).Status).To(Equal(200))
}
