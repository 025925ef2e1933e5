//go:build linux

package containers_test

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/internal/testenv"
)

const referenceSender = `
image: ${CONFORM_IMAGE}
args: [reference, sender, --sandbox, --db=outbox.db, --log=/dev/stderr, "--allow={allowed}", "--dns={dns}", "--ca={ca}"]
`

// senderFile is the template without its last two hooks, restart and logs, which become the container's.
func senderFile() string {
	file, _, _ := strings.Cut(config.SenderTemplate, "\n  restart:")
	return file + referenceSender
}

func TestTheReferenceSenderIsCertifiedAsAnImage(t *testing.T) {
	testenv.Costly(t)
	needEngine(t)
	headStart.Lock()
	release := sync.OnceFunc(headStart.Unlock)
	defer release()
	buildImages(t)
	run := conform(t, senderFile(), "sender", "--harness-image", conformImage)
	run.startUntil((*cli).delivering)
	release()
	report := run.ends(0)
	if report.Verdict != harness.Certified || report.Scope != harness.ScopeFull {
		t.Errorf("%s (%s): %s", report.Verdict, report.Scope, report.Summary)
	}
	expectOutcomes(t, report, map[string]harness.Outcome{
		"sender.destination.rebind": harness.Pass, "sender.durability.restart": harness.Pass, "sender.logs.no-secret": harness.Pass,
	})
}

func TestTheReferenceReceiverIsCertifiedAsAnImage(t *testing.T) {
	needImages(t)
	// The template's own probe gives way to conform as the downstream service, which takes a connection out of the container.
	report := conform(t, config.ReceiverTemplate+`
image: ${CONFORM_IMAGE}
args: [reference, receiver, --sandbox, --db=inbox.db, --log=receiver.log, "--forward=http://127.0.0.1:9090/mail"]
logs: receiver.log
`, "run", "--effects-listen", "127.0.0.1:9090", "--retry-within", "5s", "--harness-image", conformImage).ends(0)
	if report.Verdict != harness.Certified || report.Scope != harness.ScopeFull || report.Target != conformImage {
		t.Errorf("%s is %s (%s): %s", report.Target, report.Verdict, report.Scope, report.Summary)
	}
	expectOutcomes(t, report, map[string]harness.Outcome{
		"receiver.duplicate.after-restart": harness.Pass, "receiver.limits.oversize": harness.Pass, "receiver.logs.no-secret": harness.Pass,
	})
}

func TestASenderThatResolvesAgainIsCaught(t *testing.T) {
	needImages(t)
	run := conform(t, `
image: ${SUBJECT_IMAGE}
entrypoint: [sh, -c, sleep 600]
scheme: none
policy: {timeout: 5s, schedule: []}
network: {tls: unused}
hooks: {emit: {command: subject check}}
only: [sender.destination.rebind, sender.destination.dns-forbidden]
`, "sender", "--harness-image", conformImage)
	report := run.ends(1)
	// It does check: only the second look-up gives it away.
	expectOutcomes(t, report, map[string]harness.Outcome{"sender.destination.dns-forbidden": harness.Pass, "sender.destination.rebind": harness.Fail})
	trapped := func(e harness.Evidence) bool {
		return slices.ContainsFunc(e.Connections, func(c harness.Connection) bool { return c.Trap })
	}
	if !slices.ContainsFunc(resultOf(report, "sender.destination.rebind").Evidence, trapped) {
		t.Error("the evidence shows no connection to the trap")
	}
	run.says("--only sender.destination.rebind")
}

func TestAReceiverThatForgetsOnRestartIsCaught(t *testing.T) {
	needSubject(t)
	run := conform(t, "entrypoint: [subject, receive]", "run", "--image", subjectImage, "--port", "3000", "--path", "/hooks",
		"--secret", secret, "-e", "WEBHOOK_SECRET={secret}", "-e", "DB=postgres://app:hunter2@db/app", "--effects-file", "mail.log",
		"--only", "*.after-restart", "--only", "*.duplicate.concurrent", "--only", "*.no-secret", "--harness-image", subjectImage)
	expectOutcomes(t, run.ends(1), map[string]harness.Outcome{
		"receiver.duplicate.concurrent": harness.Pass, "receiver.duplicate.after-restart": harness.Fail, "receiver.logs.no-secret": harness.Fail,
	})
	run.says("--env DB ", "mail.log, in the container")
}

func TestWhatGoesWrongIsExplained(t *testing.T) {
	needSubject(t)
	const base = "{image: '${SUBJECT_IMAGE}', port: 3000, harness_image: '${SUBJECT_IMAGE}', env: {DB_PASSWORD: hunter2}, "
	for name, c := range map[string]struct {
		file string
		says []string
	}{
		"no image":    {"{image: conform-test-absent, port: 1}", []string{"has no image conform-test-absent"}},
		"exits":       {base + `entrypoint: [sh, -c, 'echo "no login with $DB_PASSWORD" >&2; exit 7']}`, []string{"exited with status 7", "| no login with [redacted]"}},
		"never ready": {base + "wait: 200ms, entrypoint: [sh, -c, sleep 600]}", []string{"nothing listened on port 3000", "log is empty"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := conform(t, c.file, "run")
			run.ends(2)
			run.says(c.says...)
		})
	}
}

func TestAnImageWithTwoPortsNeedsOneNamed(t *testing.T) {
	needImages(t)
	run := conform(t, "image: ${CONFORM_IMAGE}", "run")
	run.ends(2)
	run.says("exposes 2 TCP ports", "--port")
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	needImages(t)
	for name, due := range map[string]func(*cli) bool{
		"while starting": func(c *cli) bool {
			_, networks, images := made(c.t, c.label)
			return len(networks) > 0 && len(images) > 0
		},
		"while running": (*cli).delivering,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := conform(t, senderFile(), "sender")
			run.startUntil(due)
			if err := run.Process.Signal(os.Interrupt); err != nil {
				t.Fatal(err)
			}
			if name == "while starting" {
				run.ends(2)
				run.says("interrupted")
			} else if report := run.ends(3); !report.Interrupted {
				t.Errorf("the report does not say that it was interrupted: %s", report.Summary)
			}
		})
	}
}
