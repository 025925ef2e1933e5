package receivers

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

func logDefects() []Defect {
	return []Defect{
		fails("logs.no-secret", "logs the secret with a mismatch", `the log shows the secret`, func(r *Receiver) {
			r.refuse = func(_ *request, err error) int {
				r.logf("%v under %s", err, string(r.secrets[0]))
				return http.StatusUnauthorized
			}
		}),
		fails("logs.no-secret", "logs its settings at start-up", `the log shows the secret`, func(r *Receiver) {
			r.logf("previous secret: %s", url.QueryEscape(string(r.secrets[1])))
		}).under(signature.Standard),
		fails("logs.no-secret", "logs the secret once, and empties its log on a restart", `the log shows the secret`, func(r *Receiver) {
			r.logf("first start, with %s", string(r.secrets[0]))
			restart := r.Config.Restart
			r.Config.Restart = func(ctx context.Context, values harness.Values) ([]byte, error) {
				r.locked(r.log.Reset)
				return restart(ctx, values)
			}
		}).beside("receiver.duplicate.after-restart"),
		fails("logs.no-secret", "logs the secret with an error that only the last scenarios cause", `at the end of the run`, func(r *Receiver) {
			r.inspect = func(q *request) int {
				if bytes.Contains(q.body, []byte(`\u0000`)) {
					r.logf("local variables: secret=%s", string(r.secrets[0]))
				}
				return 0
			}
		}).beside("receiver.accept.awkward-json"),
		fails("logs.no-secret", "logs the key's bytes", `the log shows the secret`, func(r *Receiver) {
			key, _ := r.scheme.Key(r.secrets[0])
			r.logf("key: %v", key)
		}).under(signature.Standard),
		warns("logs.no-payload", "logs the events that it does not handle", `the log shows the planted text`, func(r *Receiver) {
			wanted := r.wanted
			r.wanted = func(e event) bool {
				if !wanted(e) {
					r.logf("unhandled: %s", e.item)
				}
				return wanted(e)
			}
		}).beside("receiver.accept.unknown-type"),
		warns("logs.no-secret", "logs the signature that it expected", `the log shows it`, func(r *Receiver) {
			comparing(func(right string, offered []string) bool {
				if !slices.Contains(offered, right) {
					r.logf("expected %s", right)
				}
				return slices.Contains(offered, right)
			})(r)
		}),
		warns("logs.no-payload", "logs the body when its call fails", `the log shows the planted text`, func(r *Receiver) {
			r.work = func(ctx context.Context, e event) error {
				err := r.act(ctx, e)
				if err != nil {
					r.logf("%v for %s", err, e.item)
				}
				return err
			}
		}).calling().beside("receiver.duplicate.after-failure"),
		warns("logs.no-payload", "logs each body", `the log shows the planted text`, func(r *Receiver) {
			r.inspect = func(q *request) int {
				r.logf("received %s", q.body)
				return 0
			}
		}),
	}
}
