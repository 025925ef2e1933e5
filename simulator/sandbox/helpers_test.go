package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
	"go.yaml.in/yaml/v3"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testSecret  = "whsec_sandboxTestSecret"
	fullJournal = 10_000 // the default limit on records
)

// spec is openapi.yaml as JSON.
var spec = sync.OnceValue(func() []byte {
	text, _ := files.ReadFile("openapi.yaml")
	var document any
	if err := yaml.Unmarshal(text, &document); err != nil {
		panic(err)
	}
	data, _ := json.Marshal(document)
	return data
})

// A rig is a running sandbox and a client that holds every answer of its API to openapi.yaml.
type rig struct {
	*WithT
	*Sandbox
	t       testing.TB
	client  *http.Client
	mux     *http.ServeMux
	schemas *jsonschema.Compiler
}

func start(t testing.TB, config Config) *rig {
	t.Helper()
	r := &rig{WithT: NewWithT(t), t: t, client: &http.Client{Transport: &http.Transport{}}, mux: http.NewServeMux(), schemas: jsonschema.NewCompiler()}
	var err error
	r.Sandbox, err = New(config)
	r.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		r.Expect(r.Close()).To(Succeed())
	})
	for _, route := range r.routes() {
		r.mux.Handle(route.pattern, http.NotFoundHandler())
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(spec()))
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(r.schemas.AddResource("urn:api", document)).To(Succeed())
	return r
}

type answer struct {
	Status int
	Body   string
}

func (a answer) get(path string) string { return gjson.Get(a.Body, path).String() }

func (r *rig) do(method, url, body string, header ...string) (answer, *http.Request) {
	r.t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	r.Expect(err).NotTo(HaveOccurred())
	for ; len(header) > 0; header = header[2:] {
		if request.Header.Set(header[0], header[1]); header[0] == "Host" {
			request.Host = header[1]
		}
	}
	response, err := r.client.Do(request)
	r.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.Expect(err).NotTo(HaveOccurred())
	return answer{response.StatusCode, string(data)}, request
}

// api makes a call such as "GET /api/requests".
func (r *rig) api(call, body string, header ...string) answer {
	r.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	a, request := r.do(method, r.URL+path, body, header...)
	_, pattern := r.mux.Handler(request)
	if pattern == "" {
		return a
	}
	operation := gjson.GetBytes(spec(), "paths").Map()[strings.Fields(pattern)[1]].Get(strings.ToLower(method))
	response := operation.Get(fmt.Sprint("responses.", a.Status))
	if a.Status >= 400 {
		response = operation.Get("responses.default")
	}
	r.Expect(response.Exists()).To(BeTrue(), "%s answered %d, which is not in openapi.yaml", call, a.Status)
	if ref := response.Get("$ref").Str; ref != "" && !strings.HasSuffix(ref, "/File") {
		schema, err := r.schemas.Compile("urn:api" + ref + "/content/application~1json/schema")
		r.Expect(err).NotTo(HaveOccurred())
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(a.Body))
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(fmt.Sprint(schema.Validate(value))).To(Equal("<nil>"), call)
	}
	return a
}

func (r *rig) ok(call, body string) answer {
	r.t.Helper()
	a := r.api(call, body)
	r.Expect(a.Status).To(BeNumerically("<", 300), "%s: %s", call, a.Body)
	return a
}

func (r *rig) post(path, body string, header ...string) answer {
	r.t.Helper()
	a, _ := r.do(http.MethodPost, r.Simulator.URL+path, body, header...)
	return a
}

// stripe returns the header of a body signed under Stripe's scheme.
func (r *rig) stripe(m signature.Message) []string {
	signer, err := signature.Stripe.NewSigner(testSecret)
	r.Expect(err).NotTo(HaveOccurred())
	signed, err := signer.Sign(m)
	r.Expect(err).NotTo(HaveOccurred())
	return []string{signed.Headers[0].Name, signed.Headers[0].Value, "Content-Type", "application/json"}
}

// receiver is a target that answers 401 to a bad or stale signature, and records what it gets.
func receiver(t testing.TB) *simulator.Endpoint {
	sim := simulator.Start(t, simulator.Config{Scheme: signature.Stripe, Secrets: []signature.Secret{testSecret}})
	e, err := sim.Handle(simulator.EndpointConfig{Path: "/webhook", Respond: func(_ context.Context, r *simulator.Request) simulator.Step {
		if !r.Signature.Valid {
			return simulator.Step{Status: 401, Body: "<b>refused</b>"}
		}
		return simulator.Step{Body: `{"received":true}`}
	}})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return e
}

// trapConfig puts the endpoints on a second loopback address, which is ::1 where there is no 127.0.0.2.
func trapConfig(c Config) Config {
	c.Listen, c.Trap = "[::1]:0", "127.0.0.1"
	if probe, err := net.Listen("tcp", "127.0.0.2:0"); err == nil {
		probe.Close()
		c.Listen = "127.0.0.2:0"
	}
	return c
}

func writeFile(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}
