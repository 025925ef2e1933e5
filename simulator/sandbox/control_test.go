package sandbox

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

func TestOpenAPIListsTheRoutes(t *testing.T) {
	documented, served := map[string]string{}, map[string]string{"GET /healthz": ""}
	for path, item := range gjson.GetBytes(spec(), "paths").Map() {
		for method, operation := range item.Map() {
			var names []string
			for _, parameter := range operation.Get("parameters").Array() {
				if name, shared := strings.CutPrefix(parameter.Get("$ref").Str, "#/components/parameters/"); shared {
					parameter = gjson.GetBytes(spec(), "components.parameters."+name)
				}
				names = append(names, parameter.Get("name").Str)
			}
			if method != "parameters" {
				documented[strings.ToUpper(method)+" "+path] = strings.Join(names, " ")
			}
		}
	}
	for _, route := range new(Sandbox).routes() {
		served[route.pattern] = route.parameters
	}
	NewWithT(t).Expect(documented).To(Equal(served))
}

func TestEndpoints(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	made := r.ok("PUT /api/endpoints/a", `{"script":"503,200","body":"hi","scheme":"stripe","secret":"`+testSecret+`"}`)
	r.Expect(made.get("url")).To(Equal(r.Simulator.URL + "/e/a"))
	r.Expect([]answer{r.post("/e/a", "x"), r.post("/e/a", "x")}).To(Equal([]answer{{503, "hi"}, {200, "hi"}}))
	r.ok("PATCH /api/endpoints/a", `{"script":"410"}`)
	r.Expect(r.post("/e/a", "x", r.stripe(signature.Message{Body: []byte("x")})...).Status).To(Equal(410))
	r.Expect(r.ok("GET /api/requests?signature=valid", "").get("requests.#.status")).To(Equal("[410]"))
	r.Expect(made.Body + r.ok("GET /api/endpoints", "").Body + r.ok("GET /api/endpoints/a", "").Body).NotTo(ContainSubstring(testSecret))

	for body, want := range map[string]string{
		`{"script":"200,5O3"}`: `step 2 ("5O3")`, `{"scrip":"200"}`: `unknown field "scrip"`, `{"script":200}`: "script cannot be this number",
		``: "the script is empty", `[]`: "JSON object", `{"script":"200"} x`: "text follows", `{"script":"200","secret":"s"}`: "needs a scheme",
		`{"script":"200","scheme":"./openapi.yaml"}`: "scheme", `{"script":"200","headers":{"A":"b\r\nC: d"}}`: "line break",
	} {
		a := r.api("PUT /api/endpoints/a", body)
		r.Expect(fmt.Sprint(a.Status, " ", a.get("error"))).To(And(HavePrefix("400 "), ContainSubstring(want)))
	}
	r.Expect(r.api("PUT /api/endpoints/a", strings.Repeat(" ", maxControlBody+1)).Status).To(Equal(413))
	r.Expect(r.post("/e/a", "x").Status).To(Equal(410), "a refused change must leave the endpoint as it was")
	r.ok("DELETE /api/endpoints/a", "")
	r.Expect([]int{r.post("/e/a", "").Status, r.api("GET /api/endpoints/a", "").Status, r.post("/api/send", "").Status}).To(HaveEach(404))
}

func TestListingRequests(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Endpoints: map[string]Endpoint{"a": {Script: "503,200"}}, MaxRecords: 4})
	r.post("/s/200", "dropped")
	r.post("/e/a", `{"id":"one"}`)
	r.post("/e/a", `{"id":"two","name":"ÉCOLE"}`, "X-Note", "NeedLe")
	r.post("/e/a", `{"id":"one"}`)
	r.post("/s/410", "\xff")
	for query, want := range map[string]string{
		"": "[2,3,4,5]", "endpoint=a": "[2,3,4]", "event=one": "[2,4]", "status=5xx": "[2,3]", "status=410": "[5]", "path=/s/410": "[5]",
		"q=nEEdle": "[3]", "q=%C3%A9cole": "[3]", "signature=invalid": "[]", "cursor=2&limit=2": "[3,4]", "event=none&wait=10ms": "[]",
	} {
		r.Expect(r.ok("GET /api/requests?"+query, "").get("requests.#.seq")).To(Equal(want), query)
	}
	for _, query := range []string{"endpont=a", "limit=0", "wait=1h", "status=ok", "signature=good", "cursor=-1", "q=%zz", "event=", "status=503&status=200"} {
		r.Expect(r.api("GET /api/requests?"+query, "").Status).To(Equal(400), query)
	}
	r.Expect(r.ok("GET /api/requests?limit=1", "").get("[cursor,more,total,journal.dropped,requests.0.body]")).To(Equal(`[2,true,4,1,"{\"id\":\"one\"}"]`))
	r.Expect(r.ok("GET /api/requests/5", "").get("[body,body_base64]")).To(Equal(`["/w=="]`))
	r.Expect(r.ok("GET /api/events", "").get("events.#.attempts.#.seq")).To(Equal("[[5],[2,4],[3]]"))
	r.Expect(r.ok("GET /api/requests/4/view", "").get("timeline.#(gap_ms>0)#.seq")).To(Equal("[4]"))
	r.Expect(r.api("GET /api/requests/1", "").Status).To(Equal(404))

	late := make(chan answer, 1)
	go func() { late <- r.ok("GET /api/requests?cursor=5&count=2&wait=1m", "") }()
	r.post("/s/200", "")
	r.Consistently(late, "50ms").ShouldNot(Receive())
	r.post("/s/200", "")
	r.Expect((<-late).get("requests.#.seq")).To(Equal("[6,7]"))

	r.ok("DELETE /api/requests", "")
	r.Expect(r.ok("GET /api/requests", "").get("total")).To(Equal("0"))
	r.Expect(r.post("/e/a", `{"id":"one"}`).Status).To(Equal(503))
}

func TestAnEarlierRunDoesNotEndAWait(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	fill(r, 2)
	r.post("/s/200", "")
	r.Expect(r.ok("GET /api/requests?path=/s/200&count=2&wait=10ms", "").get("requests.#.seq")).To(Equal("[3]"))
	r.Expect(r.ok("GET /api/requests?restored=true", "").get("requests.#.seq")).To(Equal("[1,2]"))

	late := make(chan answer, 1)
	go func() { late <- r.ok("GET /api/requests?count=2&wait=1m", "") }()
	r.Consistently(late, "50ms").ShouldNot(Receive())
	r.Simulator.Clear()
	r.post("/s/200", "")
	r.Consistently(late, "50ms").ShouldNot(Receive())
	r.post("/s/200", "")
	r.Expect((<-late).get("requests.#.seq")).To(Equal("[4,5]"))
}

func TestNamesAndTrap(t *testing.T) {
	t.Parallel()
	r := start(t, trapConfig(Config{}))
	r.ok("PUT /api/dns/A.test", `{"answers":"127.0.0.2 hold, 127.0.0.1"}`)
	r.Expect(r.DNS.Resolver().LookupHost(t.Context(), "a.test")).To(ConsistOf("127.0.0.2"))
	r.ok("POST /api/dns/a.test/flip", "")
	conn, err := (&net.Dialer{Resolver: r.DNS.Resolver()}).Dial("tcp", fmt.Sprint("a.test:", r.Trap.Addrs[0].Port()))
	r.Expect(err).NotTo(HaveOccurred())
	conn.Close()
	r.Expect(r.ok("GET /api/trap?wait=1m", "").get("total")).To(Equal("1"))
	r.Expect(r.ok("GET /api/dns/queries?name=a.test", "").get(`queries.#(type=="A")#.answer`)).To(Equal(`["127.0.0.2","127.0.0.1"]`))
	r.Expect(r.ok("GET /api/dns", "").get("names.0.answers")).To(Equal("127.0.0.2 hold, 127.0.0.1"))
	r.Expect(r.api("PUT /api/dns/example.com", `{"answers":"::1"}`).get("error")).To(ContainSubstring("ends in .test"))
	r.ok("DELETE /api/dns/a.test", "")
	r.ok("DELETE /api/dns/queries", "")
	r.Expect(r.ok("GET /api/dns/queries", "").get("total") + r.ok("GET /api/trap", "").get("total")).To(Equal("00"))
	r.Expect(r.api("POST /api/dns/a.test/flip", "").Status).To(Equal(404))
}

func TestHostOriginAndToken(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	for header, want := range map[[2]string]int{
		{"Host", "localhost:1"}: 200, {"Host", "[::1]:1"}: 200, {"Origin", r.URL}: 200,
		{"Host", "rebound.test"}: 403, {"Host", "127.0.0.1.rebound.test"}: 403, {"Origin", "null"}: 403, {"Origin", r.Simulator.URL}: 403,
		{"Sec-Fetch-Site", "same-site"}: 403, {"Sec-Fetch-Site", "cross-site"}: 403,
	} {
		r.Expect(r.api("GET /api/sandbox", "", header[:]...).Status).To(Equal(want), "%v", header)
	}

	locked := start(t, Config{Token: "open-sesame"})
	for _, route := range locked.routes() {
		call := strings.NewReplacer("{name}", "a", "{seq}", "1").Replace(route.pattern)
		r.Expect([]int{locked.api(call, "").Status, locked.api(call, "", "Authorization", "Bearer open").Status}).To(HaveEach(401), call)
	}
	r.Expect(locked.api("GET /api/sandbox", "", "Authorization", "Bearer open-sesame").Status).To(Equal(200))
	r.Expect(locked.api("GET /healthz", "")).To(Equal(answer{200, "ok\n"}))

	// The address is only judged: nothing listens beyond loopback here.
	r.Expect(new(Sandbox).prepare(&net.TCPAddr{IP: net.IPv4zero})).To(MatchError(ContainSubstring("needs a token")))
}

func TestSendAndReplay(t *testing.T) {
	t.Parallel()
	target, elsewhere := receiver(t), simulator.Start(t)
	gone, err := elsewhere.Listen("", "")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	gone.Refuse()
	r := start(t, Config{Scheme: "stripe", Secret: testSecret, Targets: []string{
		target.URL, elsewhere.URL + "/s/307:to=%2Fs%2F200", strings.Replace(gone.URL, "//", "//user:hidden@", 1) + "/?key=hidden",
	}})
	sent := r.ok("POST /api/send", `{"type":"invoice.paid"}`)
	r.Expect(sent.get("status")).To(Equal("200"))
	r.Expect(target.Requests()).To(ConsistOf(And(HaveField("EventID", sent.get("event_id")), HaveField("Body", ContainSubstring("invoice.paid")))))

	const body = `{ "id" : "evt_old", "n": 1.0 }`
	stale := r.stripe(signature.Message{Body: []byte(body), Time: time.Now().Add(-time.Hour)})
	r.post("/s/200", body, stale...)
	r.Expect(r.ok("POST /api/requests/1/replay", "").get("status")).To(Equal("401"))
	r.Expect(r.ok("POST /api/requests/1/replay", `{"fresh":true}`).get("status")).To(Equal("200"))
	r.Expect(target.Requests()[1:]).To(HaveEach(HaveField("Body", BeEquivalentTo(body))))
	r.Expect(target.Requests()[1].Header.Get(stale[0])).To(Equal(stale[1]))

	r.Expect(r.ok("POST /api/send", `{"target":1}`).get("status")).To(Equal("307"))
	r.Expect(r.api("POST /api/send", `{"target":3}`).Status).To(Equal(403))
	r.Expect(r.api("POST /api/send", `{"target":"`+elsewhere.URL+`"}`).Status).To(Equal(400))
	r.Expect(elsewhere.Journal.Requests(nil)).To(HaveLen(1))
	refused := r.api("POST /api/send", `{"target":2}`)
	r.Expect(refused.Status).To(Equal(502))
	r.Expect(refused.Body + r.ok("GET /api/sandbox", "").Body).NotTo(ContainSubstring("hidden"))
}

func TestCurlAndRawGiveTheSameRequest(t *testing.T) {
	t.Parallel()
	bash := testenv.Program(t, "bash")
	testenv.Program(t, "curl")
	r := start(t, Config{})
	for _, body := range []string{`{"a":"it's $(echo x) é"}`, "@file", "two\r\nlines \x1b[2J \xff'\\!\n"} {
		r.Simulator.Clear()
		r.post("/s/200?a[]={1,2}", body, "X-Odd", "`echo x` '", "X-Empty", "")
		first := r.Simulator.Journal.Requests(nil)[0]
		command := r.ok(fmt.Sprintf("GET /api/requests/%d/view", first.Seq), "").get("curl")
		r.Expect(command).NotTo(ContainSubstring("\x1b"))
		r.Expect(exec.Command(bash, "-c", command).Run()).To(Succeed(), command)
		again := r.Simulator.Journal.Requests(nil)[1]
		again.Header.Del("Accept")
		r.Expect([]any{again.Target, again.Header, again.Body}).To(Equal([]any{first.Target, first.Header, first.Body}))
	}
	for _, record := range []*simulator.Request{
		{Method: "POST", Target: "/a", Host: "h", Header: http.Header{}, Body: []byte("body"), Declared: -1},
		{Method: "POST", Head: []byte("POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"), Body: []byte("body"), Declared: -1},
	} {
		parsed, err := http.ReadRequest(bufio.NewReader(strings.NewReader(string(rawText(record)))))
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(io.ReadAll(parsed.Body)).To(BeEquivalentTo("body"))
	}
}

func TestTerminal(t *testing.T) {
	t.Parallel()
	log := gbytes.NewBuffer()
	r := start(t, Config{Log: log, Scheme: "stripe", Secret: testSecret})
	r.SetDefaultEventuallyTimeout(time.Minute)
	r.Expect(log).To(gbytes.Say(`(?s)page, API +%s.*curl -i`, r.URL))
	body := `{"id":"evt\u001b[2J\n"}`
	r.post("/s/503/%1b%5b31m?token=hidden", body, r.stripe(signature.Message{Body: []byte(body)})...)
	r.Eventually(log).Should(gbytes.Say(`#1 POST /s/503/\\x1b\[31m → 503  evt\\x1b\[2J\\n attempt 1  ✓ signature\n`))
	conn, err := net.Dial("tcp", r.Simulator.Port.Addr)
	r.Expect(err).NotTo(HaveOccurred())
	fmt.Fprint(conn, "GET /s/hang HTTP/1.1\r\nHost: x\r\nWebhook-Id: ##[error]\r\n\r\n")
	r.Eventually(log).Should(gbytes.Say(`#2 GET /s/hang → hang .* ✗ `))
	conn.Close()
	r.Eventually(log).Should(gbytes.Say(`#2 the sender hung up after`))
	_, _ = r.DNS.Resolver().LookupIP(t.Context(), "ip4", "none.test.")
	r.Eventually(log).Should(gbytes.Say(`DNS A none.test → nxdomain`))
	r.Expect(log.Contents()).NotTo(Or(ContainSubstring("\x1b"), ContainSubstring(testSecret), ContainSubstring("hidden"), ContainSubstring("##[")))
}

func rawText(r *simulator.Request) []byte {
	var b bytes.Buffer
	writeRaw(&b, r)
	return b.Bytes()
}
