package simulator_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator"
)

// signed posts a message as a sender would, with any further headers.
func (b *bench) signed(scheme *signature.Scheme, secret signature.Secret, m signature.Message, extra ...signature.Header) answer {
	b.t.Helper()
	signer, err := scheme.NewSigner(secret)
	b.Expect(err).NotTo(HaveOccurred())
	signed, err := signer.Sign(m)
	b.Expect(err).NotTo(HaveOccurred())
	var header []string
	for _, h := range append(signed.Headers, extra...) {
		header = append(header, h.Name, h.Value)
	}
	return b.post(signed.URL, string(m.Body), header...)
}

func TestVerdictAndChallengeUnderEveryScheme(t *testing.T) {
	b := start(t, simulator.Config{})
	for _, scheme := range signature.Builtin() {
		secret, verifying := scheme.GenerateSecret()
		other, _ := scheme.GenerateSecret()
		e := b.handle(simulator.EndpointConfig{Script: simulator.MustParseScript("410"), Scheme: scheme, Secrets: []signature.Secret{verifying}})
		if c, has := scheme.NewChallenge(time.Now()); has {
			a := b.signed(scheme, secret, signature.Message{ID: c.ID, URL: e.URL, Body: c.Body}, c.Headers...)
			b.Expect(c.Check(secret, signature.Answer{Status: a.Status, Header: a.Header, Body: []byte(a.Body)})).To(Succeed(), scheme.Name())
			b.Expect(b.sim.Journal.Requests(func(r *simulator.Request) bool { return r.Endpoint == e.Name })).To(ConsistOf(HaveField("Challenge", true)))
		}
		message := signature.Message{ID: "evt_1", URL: e.URL, Body: []byte(`{"id":"evt_1"}`)}
		b.signed(scheme, secret, message)
		b.signed(scheme, other, message)
		b.Expect(e.SetSecrets(scheme, secret, other)).To(Succeed())
		b.signed(scheme, other, message)
		got := e.Requests()
		b.Expect(got).To(HaveExactElements(HaveField("Signature.Valid", true), HaveField("Signature.Valid", false), HaveField("Signature.Secret", 1)), scheme.Name())
		b.Expect([]bool{got[0].Explain().Valid(), got[1].Explain().Valid(), got[2].Explain().Valid()}).To(Equal([]bool{true, false, true}))
		b.Expect(fmt.Sprintf("%#v", got)).NotTo(ContainSubstring(string(verifying)))
	}
}

func TestChallengesWithoutAScheme(t *testing.T) {
	const challenge = `{"type":"webhook.verification","verification_token":"t0ken"}`
	b := start(t, simulator.Config{})
	script := simulator.MustParseScript("503,200")
	answering, deaf := b.handle(simulator.EndpointConfig{Script: script}), b.handle(simulator.EndpointConfig{Script: script, IgnoreChallenges: true})
	b.Expect(b.post(answering.URL, challenge).Body).To(MatchJSON(`{"verification_token":"t0ken"}`))
	b.Expect(b.post(answering.URL, `{"type":"verification.done"}`).Status).To(Equal(http.StatusServiceUnavailable))
	b.Expect(answering.Requests()).To(ConsistOf(HaveField("Signature.Checked()", false)))
	b.Expect(b.post(deaf.URL, challenge)).To(And(HaveField("Status", 503), HaveField("Body", "")))
	b.Expect(deaf.Requests()).To(ConsistOf(HaveField("Challenge", true)))
}

func TestNoCauseIsLookedForInAHugeBody(t *testing.T) {
	b := start(t, simulator.Config{Scheme: signature.GitHub, Secrets: []signature.Secret{"secret"}})
	signer, err := signature.GitHub.NewSigner("secret")
	b.Expect(err).NotTo(HaveOccurred())
	for i, want := range []signature.Cause{signature.CauseTrailingNewline, signature.CauseMismatch} {
		body := strings.Repeat("a", 1<<20-1+i)
		signed, err := signer.Sign(signature.Message{Body: []byte(body)})
		b.Expect(err).NotTo(HaveOccurred())
		b.post(b.sim.URL+"/s/200", body+"\n", "X-Hub-Signature-256", signed.Headers.HTTP().Get("X-Hub-Signature-256"))
		b.Expect(b.sim.Journal.Requests(nil)[i].Explain().Cause).To(Equal(want))
	}
}

func TestHugeIDsAndChallengesAreNeither(t *testing.T) {
	b := start(t, simulator.Config{})
	b.post(b.sim.URL+"/s/200", `{"type":"url_verification","challenge":"c","id":"`+strings.Repeat("a", 1<<20)+`"}`)
	b.Expect(b.wait(nil)).To(And(HaveField("Challenge", false), HaveField("Event", HavePrefix("sha256:"))))
}
