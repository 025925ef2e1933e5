package signature_test

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/vectors"
)

func TestWhatIsSignedVerifiesUntilABitChanges(t *testing.T) {
	t.Parallel()
	testenv.Property(t, func(t *rapid.T) {
		s := rapid.SampledFrom(signature.Builtin()).Draw(t, "scheme")
		private, public := s.GenerateSecret()
		_, stranger := s.GenerateSecret()
		m := signature.Message{ID: rapid.StringMatching(`[\w-]{1,30}`).Draw(t, "id"), Time: time.Unix(rapid.Int64Range(1, 1<<34).Draw(t, "time"), 0),
			URL: address, Body: rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "body"), ContentType: "application/json"}
		signed := must(must(s.NewSigner(private)).Sign(m))
		r := signature.Request{URL: signed.URL, Header: signed.Headers.HTTP(), Body: m.Body}
		v := must(s.NewVerifier(stranger, rapid.SampledFrom([]signature.Secret{private, public}).Draw(t, "key")))
		// Where the body follows the timestamp directly, one that begins with a digit is refused whatever its signature.
		ambiguous := func() bool {
			return (s == signature.SendGrid || s == signature.Discord) && unicode.IsDigit(rune(r.Body[0]))
		}
		if ambiguous() {
			if _, err := v.Verify(r, m.Time); !errors.Is(err, signature.ErrMalformed) {
				t.Fatalf("begins with a digit: %v", err)
			}
			return
		}
		if got, err := v.Verify(r, m.Time); err != nil || got.Secret != 1 || got.Time.Equal(m.Time) != s.Facts().SignsTimestamp {
			t.Fatalf("got secret %d, time %v, error %v", got.Secret, got.Time, err)
		}
		r.Body[rapid.IntRange(0, len(r.Body)-1).Draw(t, "at")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		want := signature.ErrMismatch
		if ambiguous() {
			want = signature.ErrMalformed
		}
		if _, err := v.Verify(r, m.Time); !errors.Is(err, want) {
			t.Fatalf("changed: %v", err)
		}
	})
}

func TestOurSignaturesAreTheVectors(t *testing.T) {
	for _, s := range signature.Builtin() {
		if v := must(vectors.Signatures(s.Name()))[0]; !s.Asymmetric() {
			signed := must(must(s.NewSigner(signature.Secret(v.Secrets[0]))).Sign(signature.Message{ID: "evt_1", Time: v.Time(), URL: v.URL, Body: v.Body}))
			for _, want := range v.Headers[1:] {
				if got := signed.Headers.HTTP().Get(want.Name); got != want.Value {
					t.Errorf("%s: %s is %q, want %q", s, want.Name, got, want.Value)
				}
			}
		}
	}
}

func TestRotationSignsWithEachSecretWhereTheSchemeAllows(t *testing.T) {
	for _, s := range signature.Builtin() {
		current, _ := s.GenerateSecret()
		previous, _ := s.GenerateSecret()
		signed := must(must(s.NewSigner(current, previous)).Sign(signature.Message{ID: "a", URL: address, Time: now}))
		r := signature.Request{URL: signed.URL, Header: signed.Headers.HTTP()}
		_, withCurrent := must(s.NewVerifier(current)).Verify(r, now)
		_, withPrevious := must(s.NewVerifier(previous)).Verify(r, now)
		if withCurrent != nil || (withPrevious == nil) != s.Facts().Several.Value {
			t.Errorf("%s: current %v, previous %v", s, withCurrent, withPrevious)
		}
	}
}

func TestTolerance(t *testing.T) {
	v := must(signature.Stripe.NewVerifier(secret))
	for _, c := range []struct {
		tolerance, age time.Duration
		want           error
	}{
		{0, 300 * time.Second, nil}, {0, 301 * time.Second, signature.ErrTooOld}, {-1, -301 * time.Second, signature.ErrTooNew},
		{time.Hour, 59 * time.Minute, nil}, {time.Second, 2 * time.Second, signature.ErrTooOld}, {signature.AnyTime, 1e5 * time.Hour, nil},
	} {
		if _, err := v.WithTolerance(c.tolerance).Verify(sign(signature.Stripe, secret, event, now.Add(-c.age)), now); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestHostileHeaders(t *testing.T) {
	s := signature.Stripe
	lay := func(timestamp, extra string) http.Header {
		in := signature.Input{Timestamp: timestamp}
		return http.Header{"stripe-signature": {s.Layout(in, "", s.Encode(must(s.SignRaw([]byte(secret), in))))[0].Value + extra}}
	}
	for name, c := range map[string]struct {
		header http.Header
		want   error
	}{
		"control":         {lay("1800000000", ""), nil},
		"wraps in ns":     {lay("20246744074", ""), signature.ErrTooNew},
		"wraps in int64":  {lay("18446744075509551616", ""), signature.ErrMalformed},
		"sign":            {lay("+1800000000", ""), signature.ErrMalformed},
		"a second time":   {lay("1000", ",t=1800000000"), signature.ErrMalformed},
		"many signatures": {lay("1800000000", strings.Repeat(",v1=00", signature.MaxSignatures)), signature.ErrMalformed},
	} {
		if _, err := must(s.NewVerifier(secret)).Verify(signature.Request{Header: c.header}, now); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSignRefusesWhatCannotBeSent(t *testing.T) {
	for _, id := range []string{"", "a.b", "a\r\nX: y", " a"} {
		if _, err := must(signature.Standard.NewSigner(secret)).Sign(signature.Message{ID: id}); err == nil {
			t.Errorf("signed the id %q", id)
		}
	}
	if _, err := must(signature.Square.NewSigner(secret)).Sign(signature.Message{}); err == nil {
		t.Error("signed no URL")
	}
}

func TestTwilioTakesAURLWithOrWithoutItsPort(t *testing.T) {
	r := sign(signature.Twilio, secret, "a=1", now)
	r.URL = strings.Replace(r.URL, ".com", ".com:8443", 1)
	if _, err := must(signature.Twilio.NewVerifier(secret)).Verify(r, now); err != nil {
		t.Error(err)
	}
}

func TestConcurrentUse(t *testing.T) {
	signer, verifier := must(signature.Standard.NewSigner(secret)), must(signature.Standard.NewVerifier(secret))
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			for i := range 200 {
				m := signature.Message{ID: strings.Repeat("x", worker+1), Time: now, Body: bytes.Repeat([]byte{byte(worker)}, i)}
				if got, err := verifier.Verify(signature.Request{Header: must(signer.Sign(m)).Headers.HTTP(), Body: m.Body}, now); err != nil || got.EventID() != m.ID {
					t.Error(err, got.EventID())
				}
			}
		})
	}
	group.Wait()
}

func TestVerifyDoesNotAllocate(t *testing.T) {
	for _, s := range signature.Builtin() {
		if s.Asymmetric() || s == signature.Twilio {
			continue
		}
		v, r, least := must(s.NewVerifier(secret)), sign(s, secret, event, now), 1.0
		for range 20 { // under the race detector a pool drops items at random
			least = min(least, testing.AllocsPerRun(1, func() { must(v.Verify(r, now)) }))
		}
		if least > 0 {
			t.Errorf("%s allocates", s)
		}
	}
}

// No header or body verifies, or crashes anything, under a secret that the fuzzer does not have.
func FuzzVerify(f *testing.F) {
	schemes, secrets := signature.Builtin(), map[*signature.Scheme]signature.Secret{}
	for i, s := range schemes {
		secrets[s], _ = s.GenerateSecret()
		v := must(vectors.Signatures(s.Name()))[1]
		f.Add(uint(i), v.Headers[len(v.Headers)-1].Value, "1767225600", v.URL, v.Body)
	}
	f.Fuzz(func(t *testing.T, which uint, value, timestamp, url string, body []byte) {
		s := schemes[which%uint(len(schemes))]
		r := signature.Request{URL: url, Header: s.Layout(signature.Input{ID: "a", Timestamp: timestamp}, "").HTTP(), Body: body}
		r.Header.Set(s.Definition().Header, value)
		if got := signature.Explain(s, secrets[s], r, now); got.Valid() || got.Text == "" {
			t.Errorf("%s: %+v", s, got)
		}
		s.EventID(r.Header, body)
		s.Echo(r.Header, body)
	})
}

// Any format that is accepted can read what it writes.
func FuzzFormat(f *testing.F) {
	f.Add("t={timestamp},v1={signatures}", "")
	f.Add("v=1;{timestamp};{signature}", ";")
	f.Add("{timestamp}a{signature}", "")
	f.Add("s{timestamp},s{signature}", "")
	f.Fuzz(func(t *testing.T, format, separator string) {
		s, err := signature.New(signature.Definition{Header: "S", Signed: "{timestamp}{body}", Format: format, Separator: separator})
		if err != nil {
			return
		}
		if _, err := must(s.NewVerifier(secret)).Verify(sign(s, secret, event, now), now); err != nil {
			t.Error(err)
		}
	})
}

func TestTheSignedTextCannotBeDividedAgain(t *testing.T) {
	for _, s := range []*signature.Scheme{signature.Standard, signature.StandardEd25519, signature.Svix} {
		private, public := s.GenerateSecret()
		key, v := must(s.Key(private)), must(s.NewVerifier(public))
		present := func(signed, sent signature.Input) error {
			headers := s.Layout(sent, "", s.Encode(must(s.SignRaw(key, signed))))
			_, err := v.Verify(signature.Request{Header: headers.HTTP(), Body: sent.Body}, time.Unix(1900000000, 0))
			return err
		}
		genuine := signature.Input{ID: "evt_1", Timestamp: "1800000000", Body: []byte("note=x.1900000000.refund=all")}
		forged := signature.Input{ID: "evt_1.1800000000.note=x", Timestamp: "1900000000", Body: []byte("refund=all")}
		if err := present(genuine, forged); !errors.Is(err, signature.ErrMalformed) {
			t.Errorf("%s: the forgery: %v", s, err)
		}
		dotted := signature.Input{ID: "order.7.1900000000", Timestamp: "1900000000", Body: []byte("{}")}
		if err := present(dotted, dotted); err != nil {
			t.Errorf("%s: a genuine id with dots: %v", s, err)
		}
	}
}

func TestATimestampsDigitsCannotBeMovedIntoTheBody(t *testing.T) {
	for _, s := range []*signature.Scheme{signature.Discord, signature.SendGrid} {
		private, public := s.GenerateSecret()
		r, name := sign(s, private, event, now), s.Definition().TimestampHeader
		stamp := r.Header.Get(name)
		r.Header.Set(name, stamp[:9])
		r.Body = []byte(stamp[9:] + event)
		if _, err := must(s.NewVerifier(public)).Verify(r, now); !errors.Is(err, signature.ErrMalformed) {
			t.Errorf("%s: got %v", s, err)
		}
	}
}

func TestAFormHasALimitOfFields(t *testing.T) {
	for fields, want := range map[int]error{10_000: nil, 10_001: signature.ErrMalformed} {
		r := sign(signature.Twilio, secret, strings.Repeat("a=1&", fields-1)+"b=2", now)
		if _, err := must(signature.Twilio.NewVerifier(secret)).Verify(r, now); !errors.Is(err, want) {
			t.Errorf("%d fields: got %v", fields, err)
		}
	}
}

// A secret is refused as unusable, or else what it signs verifies under its public half.
func FuzzSecret(f *testing.F) {
	schemes := signature.Builtin()
	for i, s := range schemes {
		private, public := s.GenerateSecret()
		f.Add(uint(i), string(private))
		f.Add(uint(i), string(public)+"\n")
	}
	f.Fuzz(func(t *testing.T, which uint, text string) {
		s, given := schemes[which%uint(len(schemes))], signature.Secret(text)
		public, publicErr := s.PublicKey(given)
		_, err := s.NewSigner(given)
		if err != nil {
			if !errors.Is(err, signature.ErrSecret) {
				t.Errorf("%s: %v", s, err)
			}
			return
		}
		if publicErr != nil {
			t.Fatalf("%s: it can sign, but %v", s, publicErr)
		}
		if _, err := must(s.NewVerifier(public)).Verify(sign(s, given, event, now), now); err != nil {
			t.Errorf("%s: %v", s, err)
		}
	})
}
