package receivers

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/webhook-conform/conform/reference/signature"
)

func acceptDefects() []Defect {
	always := func(*request) bool { return true }
	holding := func(text string) func(*request) bool {
		return func(q *request) bool { return bytes.Contains(q.body, []byte(text)) }
	}
	unknownType, unknownVersion := holding("conform.unknown"), holding(`"version":999`)
	return []Defect{
		fails("accept.valid", "redirects to a trailing slash", `308`, func(r *Receiver) {
			r.screen = func(q *request) int {
				q.w.Header().Set("Location", q.URL.Path+"/")
				return http.StatusPermanentRedirect
			}
		}),
		fails("accept.valid", "refuses everything", `403`, screening(http.StatusForbidden, always)),
		fails("accept.valid", "makes no call, beside a probe that moves", `no effect in .*calls to`, func(r *Receiver) {
			r.countBoth()
			r.work = func(_ context.Context, e event) error {
				r.book(e)
				return nil
			}
		}).calling().slow(),
		fails("accept.valid", "has no worker running", `no effect in`, func(r *Receiver) { r.take = r.queued(func(event) {}) }).slow(),
		fails("accept.status", "answers 202 where only 200 counts", `202`, func(r *Receiver) { r.success = http.StatusAccepted }).under(signature.Paddle),

		fails("accept.raw-bytes", "verifies compacted JSON", `401`, verifying(compacted)).sparing("receiver.accept.large-body", "receiver.accept.unknown-fields"),
		fails("accept.raw-bytes", "verifies a trimmed body", `401`, verifying(bytes.TrimSpace)),
		fails("accept.raw-bytes", "verifies with escapes undone", `401`, verifying(replacing(`\/`, `/`))),
		fails("accept.raw-bytes", "verifies with 1.0 as 1", `401`, verifying(replacing(`1.0`, `1`))),
		fails("accept.unicode", "narrows the body to Latin-1", `401`, verifying(func(body []byte) []byte {
			var narrow []byte
			for _, c := range string(body) {
				narrow = append(narrow, byte(min(c, unicode.MaxLatin1)))
			}
			return narrow
		})).sparing("receiver.accept.split-write"),
		fails("accept.unicode", "stores three bytes to a character", `500`, inspecting(http.StatusInternalServerError, func(q *request) bool {
			return bytes.ContainsFunc(q.body, func(c rune) bool { return c > 0xffff })
		})),
		fails("accept.split-write", "decodes each read alone", `401`, func(r *Receiver) { r.read = decodeEachRead }),
		fails("accept.header-case", "finds only its own spelling of the header", `401`, screening(http.StatusUnauthorized, func(q *request) bool {
			return !strings.Contains(q.head, "X-Webhook-Signature:")
		})),
		fails("accept.header-case", "finds only lower-case headers", `401`, screening(http.StatusUnauthorized, func(q *request) bool {
			return !strings.Contains(q.head, "webhook-signature:")
		})).under(signature.Standard),
		warns("accept.charset", "compares the media type whole", `415`, screening(http.StatusUnsupportedMediaType, func(q *request) bool {
			return q.Header.Get("Content-Type") != "application/json"
		})),
		warns("accept.chunked", "reads the body by its length", `401`, func(r *Receiver) {
			r.read = func(q *request) ([]byte, error) { return io.ReadAll(io.LimitReader(q.Body, q.ContentLength)) }
		}),
		warns("accept.large-body", "has a limit of 100 kB", `413`, inspecting(http.StatusRequestEntityTooLarge, func(q *request) bool { return len(q.body) > 100_000 })),

		fails("accept.unknown-fields", "refuses unknown fields", `422`, inspecting(http.StatusUnprocessableEntity, hasUnknownField)),
		fails("accept.unknown-fields", "drops events with unknown fields", `^0 effects`, inspecting(http.StatusOK, hasUnknownField)),
		warns("accept.unknown-type", "refuses an unknown type", `400`, inspecting(http.StatusBadRequest, unknownType)),
		warns("accept.unknown-type", "crashes on an unknown type", `500`, inspecting(http.StatusInternalServerError, unknownType)),
		warns("accept.unknown-type", "hangs on an unknown type", `no answer`, func(r *Receiver) {
			r.Config.Deadline = time.Second
			r.inspect = answering(http.StatusOK, func(q *request) bool { return unknownType(q) && r.pause(time.Hour) })
		}).slow(),
		warns("accept.unknown-version", "acts on any version", `^1 effect from an event in version 999`, func(r *Receiver) {
			r.wanted = func(event) bool { return true }
		}),
		warns("accept.unknown-version", "crashes on an unknown version", `500`, inspecting(http.StatusInternalServerError, unknownVersion)),
		warns("accept.awkward-json", "cannot store an escaped NUL", `500`, inspecting(http.StatusInternalServerError, holding(`\u0000`))),
		warns("accept.awkward-json", "loses an event with a lone surrogate", `^0 effects`, inspecting(http.StatusOK, holding(`\ud800`))),

		fails("accept.clock-skew", "has a window of 20 s", `401`, window(-20*time.Second, 20*time.Second)),
		fails("accept.clock-skew", "refuses any time ahead", `401`, window(-time.Second, 5*time.Minute)),
		fails("accept.deadline", "answers after the deadline", `200.* after`, func(r *Receiver) {
			r.Config.Deadline, r.Config.Effects = 200*time.Millisecond, nil
			r.slowWork(300 * time.Millisecond)
			r.take = r.synchronous(0)
		}),
		warns("accept.handshake", "takes the challenge for an event", `lacks JSON that repeats`, ignoringChallenges),
		warns("accept.handshake", "leaves Slack's challenge unanswered", `lacks the value of challenge`, ignoringChallenges).under(signature.Slack),
	}
}

func ignoringChallenges(r *Receiver) { r.challenge = func(*request) bool { return false } }

// verifying checks the signature against a changed body.
func verifying(change func([]byte) []byte) func(*Receiver) {
	return func(r *Receiver) {
		match := r.match
		r.match = func(q *request) (string, error) {
			changed := *q
			changed.body = change(q.body)
			return match(&changed)
		}
	}
}

func compacted(body []byte) []byte {
	var compact bytes.Buffer
	_ = json.Compact(&compact, body) // what is not JSON becomes empty, and is refused
	return compact.Bytes()
}

func replacing(old, with string) func([]byte) []byte {
	return func(body []byte) []byte { return bytes.ReplaceAll(body, []byte(old), []byte(with)) }
}

func decodeEachRead(q *request) ([]byte, error) {
	var body []byte
	for piece := make([]byte, 64<<10); ; {
		n, err := q.Body.Read(piece)
		if body = append(body, bytes.ToValidUTF8(piece[:n], []byte("\uFFFD"))...); err != nil {
			return body, nil
		}
	}
}

func hasUnknownField(q *request) bool {
	var known struct {
		ID, Type, Version, Data json.RawMessage
		CreatedAt               string `json:"created_at"`
	}
	decoder := json.NewDecoder(bytes.NewReader(q.body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&known) != nil
}

// window accepts the timestamps whose age is between two bounds.
func window(least, most time.Duration) func(*Receiver) {
	return func(r *Receiver) {
		r.fresh = func(_ *request, timestamp string) bool { return age(timestamp) >= least && age(timestamp) <= most }
	}
}
