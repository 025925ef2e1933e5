package stacks

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testenv"
)

// outcomes lists scenarios by outcome, with spaces between them and without "receiver.".
type outcomes map[harness.Outcome]string

// expectation is what is true of a receiver. Each failure and warning must be listed.
type expectation struct {
	name  string
	stack stack
	want  outcomes
	// whole asks that every other outcome be listed too.
	whole bool
	// racy is a scenario whose defect is there, but shows only if the timing falls right.
	racy string
	// only, if set, is the one scenario to run.
	only string
}

func python(modules string) string { return "/usr/bin/python3 -c 'import " + modules + "'" }

func TestReceivers(t *testing.T) {
	conform := buildConform(t)
	var (
		webhook = stack{[]string{"testdata/webhook"}, []string{"webhook -version"}}
		flask   = stack{[]string{recipes + "flask"}, []string{python("flask, stripe"), "command -v gunicorn && command -v sqlite3"}}
		django  = stack{[]string{recipes + "django"}, []string{python("django"), "command -v gunicorn && command -v sqlite3"}}
		express = stack{[]string{recipes + "express"}, []string{"NODE_PATH=/usr/share/nodejs node -r express -e ''"}}
		laravel = stack{[]string{"testdata/laravel-skeleton", recipes + "laravel"}, []string{
			`php -r 'require "Illuminate/autoload.php"; require "GuzzleHttp/autoload.php"; new PDO("sqlite::memory:");'`, "command -v sqlite3 && command -v pkill",
		}}
	)
	expectations := []expectation{{
		name: "laravel", stack: laravel,
		want: outcomes{
			// PHP's json_decode refuses half a surrogate pair.
			harness.Warn: "accept.awkward-json",
			harness.Pass: "duplicate.after-failure duplicate.after-restart durability.restart limits.slow-downstream logs.no-secret logs.no-payload",
		},
	}, {
		name: "laravel-hurried", stack: laravel.with("testdata/laravel"),
		want: outcomes{
			harness.Fail: "accept.raw-bytes accept.unicode signature.whitespace duplicate.after-failure",
			harness.Warn: "accept.unknown-version accept.awkward-json duplicate.same-object logs.no-payload",
			// Encoding the JSON again is the one cause, and must not be blamed on these.
			harness.Pass: "accept.split-write accept.unknown-fields accept.large-body",
		},
	}, {
		name: "django", stack: django,
		want: outcomes{
			// Under WSGI, Django reads a body by its Content-Length alone.
			harness.Warn: "accept.chunked",
			harness.Pass: "order.stale-overwrite replay.unsigned-id",
		},
	}, {
		name: "django-hurried", stack: django.with("testdata/django"),
		want: outcomes{
			harness.Fail: "signature.missing signature.empty signature.no-leak duplicate.forged-first order.stale-overwrite",
			harness.Warn: "accept.chunked signature.wrong-length replay.unsigned-id",
		},
	}, {
		name: "express", stack: express,
		want: outcomes{harness.Pass: "duplicate.after-restart logs.no-secret logs.no-payload"},
	}, {
		name: "express-hurried", stack: express.with("testdata/express"),
		want: outcomes{
			harness.Fail: `accept.raw-bytes signature.whitespace signature.unknown-version signature.several
				replay.stale replay.future replay.not-a-number duplicate.after-restart logs.no-secret`,
			// timingSafeEqual throws on a signature of another length, which gives a 500.
			harness.Warn: `signature.missing signature.empty signature.malformed signature.truncated signature.wrong-length
				accept.large-body accept.unknown-version logs.no-payload`,
		},
	}, {
		name: "express-in-memory", stack: express.with("testdata/express-in-memory"), only: "durability.restart",
		want: outcomes{harness.Fail: "durability.restart"},
	}, {
		name: "flask", stack: flask,
		// Stripe's library bounds a timestamp on one side only.
		want: outcomes{harness.Warn: "replay.future", harness.Pass: "duplicate.concurrent"},
	}, {
		name: "flask-hurried", stack: flask.with("testdata/flask"), racy: "duplicate.after-disconnect",
		want: outcomes{harness.Fail: "duplicate.concurrent", harness.Warn: "signature.wrong-length replay.future limits.oversize"},
	}, {
		name: "webhook", stack: webhook, whole: true,
		want: outcomes{
			// It keeps no ids, so each copy runs the script.
			harness.Fail: "duplicate.identical duplicate.resigned duplicate.concurrent duplicate.after-disconnect",
			// No forgery runs the script, but a missing signature gets 200 and a wrong one 500. It reads a body of any size.
			harness.Warn: `signature.missing signature.empty signature.malformed signature.truncated signature.wrong-length
				signature.wrong-secret signature.empty-key signature.tampered-body signature.whitespace signature.unknown-version
				replay.unsigned-id limits.oversize`,
			harness.Pass: `accept.valid accept.raw-bytes accept.unicode accept.split-write accept.header-case accept.charset accept.chunked
				accept.large-body accept.unknown-fields accept.unknown-type accept.awkward-json accept.deadline accept.handshake
				signature.no-leak duplicate.acknowledged duplicate.forged-first duplicate.distinct-events duplicate.same-object
				limits.burst limits.after-forgeries logs.no-secret logs.no-payload`,
			harness.NotApplicable: `accept.status accept.unknown-version accept.clock-skew signature.tampered-timestamp signature.tampered-id
				signature.several replay.stale replay.future replay.not-a-number duplicate.batch`,
			harness.NotChecked: `rotation.previous-accepted rotation.retired-refused duplicate.after-failure duplicate.after-restart
				duplicate.across-replicas durability.restart order.stale-overwrite limits.slow-downstream`,
		},
	}}

	// The runs mostly wait, so all go at once: t.Parallel would allow one for each core.
	var running sync.WaitGroup
	defer running.Wait()
	for _, e := range expectations {
		running.Go(func() {
			t.Run(e.name, func(t *testing.T) {
				if strings.HasSuffix(e.name, "-hurried") {
					testenv.Costly(t)
				}
				e.check(t, e.stack.start(t).certify(t, conform, e.flags()...))
			})
		})
	}
	running.Go(func() {
		t.Run("flask-race", func(t *testing.T) { raceIsAlwaysCaught(t, conform, flask.with("testdata/flask")) })
	})
}

func (e expectation) flags() []string {
	if e.only == "" {
		return nil
	}
	return []string{"--only", "receiver." + e.only}
}

func (e expectation) check(t *testing.T, report harness.Report) {
	t.Helper()
	verdict := harness.Certified
	if e.want[harness.Fail] != "" {
		verdict = harness.Failed
	}
	if report.Verdict != verdict {
		t.Errorf("the verdict is %s, want %s", report.Verdict, verdict)
	}
	listed := map[string]harness.Outcome{}
	for outcome, names := range e.want {
		for name := range strings.FieldsSeq(names) {
			listed["receiver."+name] = outcome
		}
	}
	for _, result := range report.Results {
		allowed := []harness.Outcome{harness.Pass, harness.NotApplicable, harness.NotChecked}
		if outcome, ok := listed[result.ID]; ok || e.whole {
			allowed = []harness.Outcome{outcome}
		} else if result.ID == "receiver."+e.racy {
			allowed = []harness.Outcome{harness.Pass, harness.Fail}
		}
		if !slices.Contains(allowed, result.Outcome) {
			t.Errorf("%s is %s, want one of %q: %s", result.ID, result.Outcome, allowed, result.Observed)
		}
		delete(listed, result.ID)
	}
	for id := range listed {
		t.Errorf("%s is not in the report", id)
	}
}

// raceIsAlwaysCaught holds conform to finding a race that no sleep has widened.
func raceIsAlwaysCaught(t *testing.T, conform string, racy stack) {
	runs := 3
	if testenv.Long() {
		runs = 20
	}
	server := racy.start(t)
	caught := expectation{only: "duplicate.concurrent", want: outcomes{harness.Fail: "duplicate.concurrent"}}
	for range runs {
		report := server.certify(t, conform, caught.flags()...)
		caught.check(t, report)
		t.Log(report.Results[len(report.Results)-1].Observed)
	}
}
