package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// savedLine is a record in format 1, which every later release must open.
const savedLine = `{"format":1,"seq":7,"event":"evt_1","attempt":1,"method":"POST","target":"/s/200","path":"/s/200","body_base64":"aGk=",` +
	`"declared_length":2,"connection":{"id":1},"step":"200","status":200,"arrived":"2027-01-02T10:00:00Z","ended":"2027-01-02T10:00:01Z"}`

func TestJournalFileOutlivesTheProcess(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "requests.jsonl")
	first := start(t, Config{Journal: path, MaxRecords: 1, Scheme: "stripe", Secret: testSecret})
	hanging, err := net.Dial("tcp", first.Simulator.Port.Addr)
	first.Expect(err).NotTo(HaveOccurred())
	defer hanging.Close()
	fmt.Fprint(hanging, "GET /s/hang HTTP/1.1\r\nHost: x\r\n\r\n")
	first.ok("GET /api/requests?wait=1m", "")
	first.post("/s/503", "\xff\x00\n", first.stripe(signature.Message{Body: []byte("\xff\x00")})...)
	first.post("/s/200", "last")
	first.Expect(first.Close()).To(Succeed())

	text, err := os.ReadFile(path)
	first.Expect(err).NotTo(HaveOccurred())
	first.Expect(text).NotTo(ContainSubstring(testSecret))
	first.Expect(os.WriteFile(path, append(text, savedLine[:50]...), 0o600)).To(Succeed())

	second := start(t, Config{Journal: path})
	second.Expect(second.ok("GET /api/requests?restored=true", "").get("requests.#.step")).To(BeElementOf(`["503","200","hang"]`, `["503","hang","200"]`), "the last two both end as the sandbox closes")
	second.Expect(second.ok("GET /api/requests/1/body", "").Body).To(Equal("\xff\x00\n"))
	second.Expect(second.ok("GET /api/requests/1", "").get("signature.explanation.cause")).To(BeEquivalentTo(signature.CauseTrailingNewline))
	second.post("/s/201", "")
	second.Expect(second.Close()).To(Succeed())

	third := start(t, Config{Journal: path})
	third.Expect(third.file.loaded).To(Equal(restored{Records: 4, Torn: 1}))
	third.Expect(start(t, Config{}).ok("POST /api/journal", third.ok("GET /api/journal?status=2xx", "").Body).get("records")).To(Equal("2"))
}

func TestJournalFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	r := start(t, Config{})
	r.Expect(r.ok("POST /api/journal", "\ufeff"+savedLine+"\r\n\r\n "+savedLine).get("records")).To(Equal("2"))
	r.Expect(r.ok("GET /api/requests/2/raw", "").Body).To(HaveSuffix("\r\n\r\nhi"))
	for text, want := range map[string]string{
		"my notes\n": "line 1 is not a record", savedLine + "\n{}\n": "line 2 is not a record", `{"format":2,"seq":"x"}`: "needs a newer conform",
	} {
		path := writeFile(t, "other.txt", text)
		r.Expect(New(Config{Journal: path})).Error().To(MatchError(ContainSubstring(want)))
		r.Expect(os.ReadFile(path)).To(BeEquivalentTo(text))
	}
}

func TestJournalFileThatCannotBeWritten(t *testing.T) {
	g := NewWithT(t)
	var warnings int
	j := newJournalFile(func(string, ...any) { warnings++ })
	g.Expect(j.open(filepath.Join(t.TempDir(), "j"), nil)).To(Succeed())
	g.Expect(j.file.Close()).To(Succeed())
	j.append(&simulator.Request{})
	j.append(&simulator.Request{})
	g.Expect(warnings).To(Equal(1))
	g.Expect(j.close()).To(MatchError(ContainSubstring("missing records")))
}

func FuzzReadJournal(f *testing.F) {
	f.Add([]byte(savedLine + "\n" + savedLine[:40]))
	f.Fuzz(func(t *testing.T, data []byte) {
		var saved bytes.Buffer
		count, _ := readJournal(iotest.HalfReader(bytes.NewReader(data)), 1<<20, func(r simulator.Request) {
			writeRaw(io.Discard, &r)
			if out := bufio.NewWriter(&saved); cmp.Or(writeLine(out, r), out.Flush()) != nil {
				t.Skip("JSON reads some times that it does not write")
			}
		})
		if again, err := readJournal(&saved, 1<<24, func(simulator.Request) {}); err != nil || again.Records != count.Records {
			t.Fatalf("%d records came back as %d: %v", count.Records, again.Records, err)
		}
	})
}

func TestConfigFile(t *testing.T) {
	t.Setenv("SANDBOX_SECRET", "from the environment")
	g := NewWithT(t)
	path := writeFile(t, "sim.yaml", "\ufeffsecret: ${SANDBOX_SECRET}\r\njournal: j.jsonl\r\nendpoints:\r\n  a: 200\r\n")
	g.Expect(Load(path)).To(Equal(Config{
		Secret: "from the environment", Journal: filepath.Join(filepath.Dir(path), "j.jsonl"), Endpoints: map[string]Endpoint{"a": {Script: "200"}},
	}))
	path = writeFile(t, "sim.yaml", "secret_file: secret.txt")
	g.Expect(os.WriteFile(filepath.Join(filepath.Dir(path), "secret.txt"), []byte("from a file\r\n"), 0o600)).To(Succeed())
	g.Expect(Load(path)).To(Equal(Config{Secret: "from a file"}))
	for text, want := range map[string]string{
		"secret: s\nsecret_file: s.txt":                                       "either secret or secret_file",
		"secret_file: missing.txt":                                            "missing.txt",
		"endpoints:\n  a: {steps: [" + strings.Repeat("200,", 1000) + "200]}": "at most 1000 steps",
		"endpoints:\n  a:\n    scripts: 200":                                  `line 3: unknown key "scripts"`,
		"endpoints:\n  a:\n    steps:\n      - bdy: x":                        `line 4: unknown key "bdy"`,
		"endpoints:\n  a: 200,oops":                                           `endpoint "a": step 2 ("oops")`,
		"endpoints:\n  a: {steps: [200, oops]}":                               "item 2 of steps",
		"names:\n  a.test: 127.0.0.2, oops":                                   `name "a.test": answer 2`,
		"secret: ${SANDBOX_UNSET}":                                            "${SANDBOX_UNSET} is not set",
		"secret: s":                                                           "needs a scheme",
		"targets: [localhost:3000]":                                           "whole URL",
		"endpoints:\n  a: {script: 200, headers: {x-a: b, X-A: c}}":           `"X-A" is given twice`,
		"max_body: lots":                                                      "expected a size",
		"endpoints:\n  a: {script: 200, path: /s/a}":                          "outside /s/",
		"endpoints:\n  a: {steps: [{step: hang, body: x}]}":                   "sends no answer",
	} {
		config, err := Load(writeFile(t, "sim.yaml", text))
		if err == nil {
			_, err = New(config)
		}
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

// TestDocs runs each console example, changing only the ports, and compares its output with the page's.
func TestDocs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"simulator.md", "sandbox.md"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, program := range []string{"sh", "curl", "dig"} {
				testenv.Program(t, program)
			}
			g := NewWithT(t)
			page, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
			g.Expect(err).NotTo(HaveOccurred())
			blocks := func(language string) (text string) {
				for _, block := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllSubmatch(page, -1) {
					text += strings.ReplaceAll(string(block[1]), "\r", "")
				}
				return text
			}
			config, err := Load(writeFile(t, "sim.yaml", blocks("yaml")))
			g.Expect(err).NotTo(HaveOccurred())
			r := start(t, config)
			_, dnsPort, _ := net.SplitHostPort(r.DNS.Addr)
			ports := strings.NewReplacer("http://127.0.0.1:8780", r.Simulator.URL, "http://127.0.0.1:8781", r.URL, "-p 8753", "-p "+dnsPort)
			examples := regexp.MustCompile(`(?m)^\$ `).Split(ports.Replace(blocks("console")), -1)[1:]
			g.Expect(examples).NotTo(BeEmpty())
			for _, example := range examples {
				command, want, _ := strings.Cut(example, "\n")
				output, err := exec.Command("sh", "-c", command).CombinedOutput()
				g.Expect(string(output), err).To(Equal(want), command)
			}
		})
	}
}
