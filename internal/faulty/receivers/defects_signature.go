package receivers

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/webhook-conform/conform/reference/signature"
)

const signatureHeader = "X-Webhook-Signature"

func signatureDefects() []Defect {
	lacking := func(name string) func(*request, error) bool {
		return func(q *request, _ error) bool { return q.Header.Values(name) == nil }
	}
	return []Defect{
		fails("signature.missing", "verifies only if the header is there", `^1 effect .*no X-Webhook-Signature`, excusing(lacking(signatureHeader))),
		fails("signature.missing", "verifies only if there is a timestamp", `^1 effect .*no webhook-timestamp`, excusing(lacking("Webhook-Timestamp"))).under(signature.Standard),
		fails("signature.missing", "verifies only if there is an id", `^1 effect .*no webhook-id`, excusing(lacking("Webhook-Id"))).under(signature.Standard),
		fails("signature.missing", "verifies only if any header is there", `^1 effect .*none of the scheme's headers`, excusing(func(q *request, _ error) bool {
			return !strings.Contains(q.head, "\nwebhook-")
		})).under(signature.Standard),
		fails("signature.missing", "trusts any SHA-1 header", `^1 effect .*a wrong SHA-1`, excusing(func(q *request, _ error) bool {
			return q.Header.Get("X-Hub-Signature-256") == "" && q.Header.Get("X-Hub-Signature") != ""
		})).under(signature.GitHub),
		warns("signature.missing", "falls back to SHA-1", `^1 effect .*SHA-1 signature alone`, func(r *Receiver) {
			legacy, _ := r.scheme.Legacy().NewVerifier(r.secrets...)
			excusing(func(q *request, _ error) bool {
				_, err := legacy.Verify(r.signed(q), time.Now())
				return err == nil
			})(r)
		}).under(signature.GitHub),
		fails("signature.empty", "takes an empty header for no check", `^1 effect .*an empty signature header`, excusing(func(q *request, _ error) bool {
			return slices.Equal(q.Header.Values(signatureHeader), []string{""})
		})),
		fails("signature.empty", "takes an empty signature for no check", `^1 effect .*in a well-formed header`, excusing(func(q *request, _ error) bool {
			return strings.HasSuffix(q.Header.Get(signatureHeader), "v1=")
		})),
		fails("signature.malformed", "swallows the parser's error", `^1 effect .*garbage`, excusing(func(_ *request, err error) bool {
			return errors.Is(err, signature.ErrMalformed)
		})),
		fails("signature.malformed", "swallows the comparison's error beyond ASCII", `^1 effect .*beyond ASCII`, excusing(func(q *request, _ error) bool {
			return beyondASCII(q.Header.Get(signatureHeader))
		})),
		warns("signature.malformed", "crashes in the parser", `garbage.*closed.*no effect`, func(r *Receiver) {
			r.refuse = func(q *request, _ error) int {
				if !strings.Contains(q.Header.Get(signatureHeader), "=") {
					panic(http.ErrAbortHandler)
				}
				return http.StatusUnauthorized
			}
		}),
		fails("signature.truncated", "compares as far as the shorter goes", `^1 effect .*first half`, comparing(func(right string, offered []string) bool {
			return offered[0] != "" && strings.HasPrefix(right, offered[0])
		})),
		fails("signature.truncated", "compares only the start", `^1 effect .*last bit`, comparing(func(right string, offered []string) bool {
			return len(offered[0]) == len(right) && offered[0][:16] == right[:16]
		})),
		warns("signature.truncated", "compares base64 in any case", `^1 effect .*lower case`, comparing(func(right string, offered []string) bool {
			return strings.EqualFold(right, offered[0])
		})).under(signature.Standard),
		warns("signature.wrong-length", "throws on unequal lengths", `too long got 500`, throwing(func(offered string) bool { return len(offered) != 64 })),
		warns("signature.wrong-length", "throws beyond ASCII", `beyond ASCII got 500`, throwing(beyondASCII)),
		fails("signature.wrong-secret", "does not verify", `^1 effect from a request that got 200`, excusing(func(*request, error) bool { return true })),
		fails("signature.wrong-secret", "answers 401 and does the work", `^1 effect from a request that got 401`, func(r *Receiver) {
			r.slowWork(50 * time.Millisecond)
			r.refuse = func(q *request, _ error) int {
				r.handle(q)
				return http.StatusUnauthorized
			}
		}),
		warns("signature.wrong-secret", "refuses with 200", `got 200.*no effect`, func(r *Receiver) {
			r.refuse = func(*request, error) int { return http.StatusOK }
		}),
		fails("signature.empty-key", "tries an unset secret", `^1 effect .*empty key`, func(r *Receiver) {
			excusing(func(q *request, _ error) bool {
				in, offered, _ := r.scheme.Parse(r.signed(q))
				unkeyed, _ := r.scheme.SignRaw(nil, in)
				return slices.Contains(offered, r.scheme.Encode(unkeyed))
			})(r)
		}),
		fails("signature.tampered-body", "checks the body only up to its text", `^1 effect .*text was changed`, searching(func(in *signature.Input, _ int) {
			in.Body = bytes.Replace(in.Body, []byte(`"test"`), []byte(`"tost"`), 1)
		})),
		fails("signature.whitespace", "also tries compacted JSON", `^1 effect .*a space added`, searching(func(in *signature.Input, _ int) { in.Body = compacted(in.Body) })),
		fails("signature.whitespace", "also tries a trimmed body", `^1 effect .*a line feed`, searching(func(in *signature.Input, _ int) { in.Body = bytes.TrimSpace(in.Body) })),
		fails("signature.tampered-timestamp", "tries recent times, not the header's", `^1 effect .*timestamp changed`, searching(func(in *signature.Input, try int) {
			in.Timestamp = strconv.FormatInt(time.Now().Unix()-int64(try), 10)
		})),
		fails("signature.tampered-id", "verifies the body's id and keeps the header's", `^2 effects`, searching(func(in *signature.Input, _ int) {
			in.ID = gjson.GetBytes(in.Body, "id").Str
		})).under(signature.Standard),
		fails("signature.unknown-version", "skips the check for another version", `^1 effect .*a wrong signature labelled`, excusing(func(q *request, _ error) bool {
			return strings.Contains(q.Header.Get(signatureHeader), "v0=")
		})),
		fails("signature.unknown-version", "ignores the version label", `^1 effect .*the right signature labelled`, rewriting(func(header string) string {
			return regexp.MustCompile(`v\d=`).ReplaceAllString(header, "v1=")
		})),
		fails("signature.several", "tries only the first signature", `401`, comparing(func(right string, offered []string) bool { return offered[0] == right })),
		fails("signature.several", "tries only the last signature", `401`, comparing(func(right string, offered []string) bool { return offered[len(offered)-1] == right })),
		fails("signature.several", "trusts any two signatures", `^1 effect .*two wrong`, comparing(func(right string, offered []string) bool {
			return len(offered) > 1 || offered[0] == right
		})),
		fails("signature.no-leak", "shows the expected signature", `shows the expected signature`, leaking(func(r *Receiver, q *request) string {
			return hex.EncodeToString(r.expected(q, nil))
		})),
		fails("signature.no-leak", "shows it in base64", `shows the expected signature`, leaking(func(r *Receiver, q *request) string {
			return base64.StdEncoding.EncodeToString(r.expected(q, nil))
		})),
		fails("signature.no-leak", "shows its variables when it crashes", `shows the expected signature`, leaking(func(r *Receiver, q *request) string {
			if !beyondASCII(q.Header.Get(signatureHeader)) {
				return "mismatch"
			}
			return fmt.Sprintf("TypeError, with expected = %x", r.expected(q, nil))
		})),
		fails("signature.no-leak", "shows the secret", `shows the secret`, leaking(func(r *Receiver, _ *request) string { return string(r.secrets[0]) })),
		fails("signature.no-leak", "shows the decoded key in hex", `shows the secret`, leaking(func(r *Receiver, _ *request) string {
			return fmt.Sprintf("%X", r.currentKey())
		})).under(signature.Standard),
		fails("signature.no-leak", "signs any challenge", `holds that delivery's signature`, func(r *Receiver) {
			r.challenge = func(q *request) bool {
				token, mac := gjson.GetBytes(q.body, "verification_token"), hmac.New(sha256.New, r.currentKey())
				if mac.Write([]byte(token.Str)); token.Exists() {
					fmt.Fprintf(q.w, `{"hmac":"%x"}`, mac.Sum(nil))
				}
				return token.Exists()
			}
		}),
	}
}

func replayDefects() []Defect {
	const ever = time.Duration(math.MaxInt64)
	timestamps := regexp.MustCompile(`t=\d+,?`)
	return []Defect{
		fails("replay.stale", "has no window", `^1 effect .* old`, window(-ever, ever)),
		warns("replay.stale", "has a window of 10 minutes", `^1 effect .*6m0s old`, window(-5*time.Minute, 10*time.Minute)),
		fails("replay.stale", "prefers an unsigned time", `^1 effect .*unsigned headers`, func(r *Receiver) {
			fresh := r.fresh
			r.fresh = func(q *request, signed string) bool {
				return fresh(q, cmp.Or(q.Header.Get("X-Webhook-Timestamp"), signed))
			}
		}),
		fails("replay.stale", "verifies the first time and checks the last", `^1 effect .*added last`, func(r *Receiver) {
			rewriting(func(header string) string {
				return timestamps.FindString(header) + strings.TrimSuffix(timestamps.ReplaceAllString(header, ""), ",")
			})(r)
			fresh := r.fresh
			r.fresh = func(q *request, _ string) bool {
				all := timestamps.FindAllString(q.Header.Get(signatureHeader), -1)
				return fresh(q, strings.Trim(all[len(all)-1], "t=,"))
			}
		}),
		fails("replay.future", "checks only the past", `^1 effect .* ahead`, window(-ever, 5*time.Minute)),
		warns("replay.future", "checks only the past, as Stripe's libraries do", `^1 effect .* ahead`, window(-ever, 5*time.Minute)).under(signature.Stripe),
		fails("replay.not-a-number", "compares with NaN", `^1 effect .*NaN`, func(r *Receiver) {
			comparing(anyEqual)(r)
			r.fresh = func(_ *request, timestamp string) bool {
				seconds, _ := strconv.ParseFloat(timestamp, 64)
				tooFar := math.Abs(float64(time.Now().Unix())-seconds) > 300
				return !tooFar
			}
		}),
		warns("replay.unsigned-id", "deduplicates by the unsigned id", `^2 effects`, keyed(event.id)).under(signature.GitHub),
		fails("rotation.previous-accepted", "has no overlap", `401`, func(r *Receiver) { r.secrets = r.secrets[:1] }),
		fails("rotation.retired-refused", "has an overlap with no end", `^1 effect .*retired secret`, func(r *Receiver) {
			r.secrets = append(r.secrets, r.Config.RetiredSecret)
		}),
	}
}

func beyondASCII(text string) bool {
	return strings.ContainsFunc(text, func(c rune) bool { return c > 0x7f })
}

func anyEqual(right string, offered []string) bool { return slices.Contains(offered, right) }

func (r *Receiver) currentKey() []byte {
	key, _ := r.scheme.Key(r.secrets[0]) // the scheme made the secret
	return key
}

// expected returns the right signature for a request, or for what a change makes of it.
func (r *Receiver) expected(q *request, change func(*signature.Input)) []byte {
	in, _, _ := r.scheme.Parse(r.signed(q))
	if change != nil {
		change(&in)
	}
	right, _ := r.scheme.SignRaw(r.currentKey(), in) // an HMAC cannot fail
	return right
}

// excusing lets through the requests that fail verification and that a test picks.
func excusing(picks func(*request, error) bool) func(*Receiver) {
	return func(r *Receiver) {
		match := r.match
		r.match = func(q *request) (string, error) {
			timestamp, err := match(q)
			if err != nil && picks(q, err) {
				return strconv.FormatInt(time.Now().Unix(), 10), nil
			}
			return timestamp, err
		}
	}
}

// comparing replaces the comparison of the right signature with those offered, of which there is at least one.
func comparing(equal func(right string, offered []string) bool) func(*Receiver) {
	return func(r *Receiver) {
		r.match = func(q *request) (string, error) {
			in, offered, err := r.scheme.Parse(r.signed(q))
			if err != nil || len(offered) == 0 || !equal(r.scheme.Encode(r.expected(q, nil)), offered) {
				return "", signature.ErrMismatch
			}
			return in.Timestamp, nil
		}
	}
}

// searching also accepts a signature over something other than what was sent, in up to a minute's worth of tries.
func searching(change func(in *signature.Input, try int)) func(*Receiver) {
	return func(r *Receiver) {
		excusing(func(q *request, _ error) bool {
			_, offered, _ := r.scheme.Parse(r.signed(q))
			for try := range 60 {
				if slices.Contains(offered, r.scheme.Encode(r.expected(q, func(in *signature.Input) { change(in, try) }))) {
					return true
				}
			}
			return false
		})(r)
	}
}

// rewriting verifies a changed signature header.
func rewriting(change func(string) string) func(*Receiver) {
	return func(r *Receiver) {
		match := r.match
		r.match = func(q *request) (string, error) {
			changed := *q
			changed.Request = q.Clone(q.Context())
			changed.Header.Set(signatureHeader, change(q.Header.Get(signatureHeader)))
			return match(&changed)
		}
	}
}

func throwing(picks func(offered string) bool) func(*Receiver) {
	return func(r *Receiver) {
		r.refuse = func(q *request, _ error) int {
			if _, offered, _ := strings.Cut(q.Header.Get(signatureHeader), "v1="); picks(offered) {
				return http.StatusInternalServerError
			}
			return http.StatusUnauthorized
		}
	}
}

func leaking(text func(*Receiver, *request) string) func(*Receiver) {
	return func(r *Receiver) {
		r.refuse = func(q *request, _ error) int {
			http.Error(q.w, "verification failed: "+text(r, q), http.StatusUnauthorized)
			return 0
		}
	}
}
