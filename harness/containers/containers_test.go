//go:build linux

package containers_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/containers"
	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
)

// closing closes what was started when the test ends, and checks that nothing with its label is left.
func closing(t *testing.T, close func() error, anyContainer string) {
	t.Helper()
	label := containers.Label + "=" + docker(t, "inspect", "-f", `{{index .Config.Labels "`+containers.Label+`"}}`, anyContainer)
	t.Cleanup(func() {
		if err := close(); err != nil {
			t.Error(err)
		}
		expectNothingLeft(t, label)
	})
}

func output(t *testing.T, hook harness.Hook) string {
	t.Helper()
	text, err := hook(t.Context(), harness.Values{"text": "$(exit) 'é'"})
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(text))
}

// This is the control for the sender that resolves again. It also takes the default harness, which the go command builds.
func TestASenderThatPinsItsAddressPassesInIsolation(t *testing.T) {
	needSubject(t)
	app, err := containers.StartSender(t.Context(), containers.SenderConfig{TLS: true, Config: containers.Config{
		Container: containers.Container{Image: subjectImage, Entrypoint: []string{"sh", "-c", "sleep 600"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	// The pod's host name is the id of the container that holds its network.
	gate := output(t, app.Command("hostname"))
	closing(t, app.Close, gate)

	networks := strings.Fields(docker(t, "inspect", "-f", "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}", gate))
	if internal := docker(t, append([]string{"network", "inspect", "-f", "{{.Internal}}"}, networks...)...); internal != "true\ntrue" {
		t.Errorf("its networks %v are internal: %q", networks, internal)
	}
	if routes := output(t, app.Command("ip route")); strings.Count(routes, "scope link") != 2 || strings.Contains(routes, "via") {
		t.Errorf("its routes:\n%s", routes)
	}
	if resolver := output(t, app.File("/etc/resolv.conf")); resolver != "nameserver "+app.Allowed.String() {
		t.Errorf("its resolver: %s", resolver)
	}
	if !app.Trap.IsPrivate() || output(t, app.Command("echo $CONFORM_TRAP")) != app.Trap.String() {
		t.Errorf("the trap is %s", app.Trap)
	}

	report := app.Test(t, harness.SenderConfig{
		Options: harness.Options{Only: []string{"sender.destination.rebind"}},
		Policy:  harness.Policy{Schedule: []time.Duration{}},
		Hooks:   harness.SenderHooks{Emit: app.Command("subject pin")},
	})
	expectOutcomes(t, *report, map[string]harness.Outcome{"sender.destination.rebind": harness.Pass})
}

func TestAReceiverWithACompanion(t *testing.T) {
	needSubject(t)
	shell := func(script string) []string { return []string{"sh", "-c", script} }
	app, err := containers.StartReceiver(t.Context(), containers.ReceiverConfig{Config: containers.Config{
		Secret: secret, Harness: containers.Harness{Image: subjectImage}, CommandsIn: "db",
		// The receiver starts only if the companion answers to its name by then.
		Container: containers.Container{
			Image: subjectImage, Port: 3000, Env: map[string]string{"WEBHOOK_SECRET": "{secret}"},
			Entrypoint: shell("wget -qO- http://db:5432/rows && exec subject receive"),
		},
		Companions: []containers.Companion{{Name: "db", Container: containers.Container{
			Image: subjectImage, Port: 5432, Ready: "test -e rows",
			Entrypoint: shell("echo worker up; httpd -p 5432; sleep 0.3; echo 3 > rows; until test -e stop; do sleep 0.1; done; echo disk full; exit 9"),
		}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	closing(t, app.Close, output(t, app.Command("hostname")))

	config, err := app.Configure(harness.ReceiverConfig{Scheme: signature.Standard, Secret: secret, Options: harness.Options{Only: []string{"*.duplicate.concurrent"}}})
	if err != nil {
		t.Fatal(err)
	}
	if config.Probe, err = app.FileProbe("mail.log", ""); err != nil {
		t.Fatal(err)
	}
	report := scenarios.TestReceiver(t, config)
	expectOutcomes(t, *report, map[string]harness.Outcome{"receiver.duplicate.concurrent": harness.Pass})

	if n, err := app.CommandProbe("test ! -e mail.log && cat rows").Count(t.Context(), nil); n != 3 || err != nil {
		t.Errorf("the probe in the companion counts %d, %v", n, err)
	}
	if text := output(t, app.Command(`echo "$CONFORM_TEXT"`)); text != "$(exit) 'é'" {
		t.Errorf("a value became %q", text)
	}
	for command, refusal := range map[string]bool{"exit 1": true, "no-such-program": false} {
		if _, err := app.Command(command)(t.Context(), nil); err == nil || errors.Is(err, harness.ErrRefused) != refusal {
			t.Errorf("%s gives %v", command, err)
		}
	}

	if _, err := app.Command("head -c 1000000 /dev/zero; exit 1")(t.Context(), nil); err == nil || len(err.Error()) > 200<<10 {
		t.Errorf("a noisy failure gives %.100v", err)
	}

	// The companion runs the subject's image, as a queue worker does.
	if _, err := config.Restart(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	if log, err := config.Logs(t.Context(), nil); err != nil || strings.Count(string(log), "worker up") != 2 {
		t.Errorf("the log does not show two starts of the worker: %q, %v", log, err)
	}

	if testenv.Long() { // an engine that rotates logs would give only the end of this one
		output(t, app.Command("yes $(printf %016000d 0) | head -n 4300 > /proc/1/fd/1"))
		if log, err := config.Logs(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "over") {
			t.Errorf("a log of 65 MiB gives %d bytes, %v", len(log), err)
		}
	}

	_, _ = app.Command("touch stop; sleep 600")(t.Context(), nil) // it ends with the container
	docker(t, "wait", docker(t, "ps", "-aq", "--filter", "name=-app-db$", "--filter", "ancestor="+subjectImage))
	app.Annotate(t.Context(), report)
	if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, "the companion db exited with status 9") || !strings.Contains(notes, "disk full") {
		t.Errorf("the notes:\n%s", notes)
	}
}

func TestTheSandbox(t *testing.T) {
	needImages(t)
	network := docker(t, "network", "create", "--internal", "--label", "conform.test="+conformImage, conformImage)
	t.Cleanup(func() { docker(t, "network", "rm", network) })
	sandbox, err := containers.StartSandbox(t.Context(), containers.SandboxConfig{Image: conformImage, Network: conformImage})
	if err != nil {
		t.Fatal(err)
	}
	id := docker(t, "ps", "-q", "--filter", "network="+conformImage)
	closing(t, sandbox.Close, id)
	if ports := docker(t, "port", id); strings.Count(ports, "-> 127.0.0.1:") != 2 || strings.Count(ports, "->") != 2 {
		t.Errorf("it publishes:\n%s", ports)
	}

	_, err = harness.HTTPHook{URL: sandbox.URL + "/s/503", JSON: "{}"}.Hook()(t.Context(), nil)
	if status, ok := errors.AsType[*harness.StatusError](err); !ok || status.Status != http.StatusServiceUnavailable {
		t.Errorf("the script 503 gives %v", err)
	}
	docker(t, "run", "--rm", "--pull", "never", "--label", "conform.test="+conformImage, "--network", conformImage, "--entrypoint", "sh", subjectImage,
		"-c", "wget -qO- --post-data neighbour "+sandbox.NetworkURL+"/s/202")
	requests := harness.HTTPHook{URL: sandbox.ControlURL + "/api/requests", Headers: map[string]string{"Authorization": "Bearer " + string(sandbox.Token)}}
	if journal := output(t, requests.Hook()); !strings.Contains(journal, "/s/503") || !strings.Contains(journal, "/s/202") || !sandbox.Resolver.IsPrivate() {
		t.Errorf("with the resolver at %s, the journal is %s", sandbox.Resolver, journal)
	}
}
