//go:build unix

package main

import (
	"bytes"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testenv"
)

// A senderRecipe is an unmodified third-party sender, and what is known of it apart from conform.
type senderRecipe struct {
	// quick is the part of the catalogue that is run unless CONFORM_TEST_LONG is set.
	quick []string
	// known gives outcomes by pattern. Every other scenario must pass, not apply, or lack a hook.
	known map[string]harness.Outcome
}

// copySenderRecipe returns a folder with a recipe's files, in which each old text is replaced by the new one after it.
func copySenderRecipe(t *testing.T, name string, oldNew ...string) string {
	dir, from := t.TempDir(), filepath.Join("..", "..", "docs", "recipes", name)
	files, err := os.ReadDir(from)
	for _, file := range files {
		var text []byte
		if text, err = os.ReadFile(filepath.Join(from, file.Name())); err == nil {
			err = os.WriteFile(filepath.Join(dir, file.Name()), []byte(strings.NewReplacer(oldNew...).Replace(string(text))), 0o600)
		}
		if err != nil {
			break
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func (r senderRecipe) grade(t *testing.T, dir string) {
	// No name may reach the system's resolver, not even that one.
	args := []string{"sender", "--config", "conform.yaml", "--json", "report.json", "--wait", "30s", "--skip", "*.localhost"}
	for _, pattern := range r.quick {
		if !testenv.Long() {
			args = append(args, "--only", "sender."+pattern)
		}
	}
	cmd := exec.CommandContext(t.Context(), "conform", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if code := finish(t, err); code != 1 {
		t.Fatalf("exit status %d\n%s", code, output)
	}
	patterns := slices.Collect(maps.Keys(r.known))
	for _, result := range readReport(t, filepath.Join(dir, "report.json")).Results {
		want := harness.Pass
		if i := slices.IndexFunc(patterns, func(p string) bool { return harness.Match("sender."+p, result.ID) }); i >= 0 {
			want = r.known[patterns[i]]
		}
		if result.Outcome != want && (len(result.Missing) == 0 && result.Outcome != harness.NotApplicable || want != harness.Pass && !strings.HasSuffix(result.ID, ".ipv6")) {
			t.Errorf("%s is %s, not %s: %s", result.ID, result.Outcome, want, result.Observed)
		}
	}
}

func TestSenderRecipeCurl(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "curl")
	senderRecipe{
		quick: []string{"request.signature", "retry.status.429", "retry.network.timeout", "gone.stops", "response.endless.*", "redirect.status.302", "destination.literal.hex"},
		known: map[string]harness.Outcome{
			"request.signature": harness.Fail, "request.queued": harness.Warn, "retry.network.[cr]*": harness.Fail, "retry.jitter": harness.Warn,
			"retry.retry-after-junk": harness.NotChecked, "response.*.200": harness.Fail, "destination.literal.*": harness.Fail,
		},
	}.grade(t, copySenderRecipe(t, "curl"))
}

func TestSenderRecipeRequests(t *testing.T) {
	t.Parallel()
	testenv.Python(t, "requests")
	senderRecipe{
		quick: []string{"request.unicode", "retry.fresh-timestamp", "retry.network.reset", "redirect.status.302"},
		known: map[string]harness.Outcome{
			"request.queued": harness.Warn, "retry.fresh-timestamp": harness.Fail, "retry.jitter": harness.Warn, "retry.retry-after-junk": harness.Fail,
			"timeout.drip-*": harness.Fail, "response.*.[25]00": harness.Fail, "response.gzip": harness.Warn,
			"redirect.status.30[123]": harness.Fail, "redirect.to-trap": harness.Fail, "destination.literal.*": harness.Fail,
		},
	}.grade(t, copySenderRecipe(t, "requests"))
}

func TestSenderRecipeAlertmanager(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "prometheus-alertmanager")
	allowed, _ := harness.Loopback()
	endpoint, api := net.JoinHostPort(allowed.String(), testenv.Port(t)), "127.0.0.1:"+testenv.Port(t)
	dir := copySenderRecipe(t, "alertmanager", "listen: 127.0.0.2:8085", `listen: "`+endpoint+`"`, "127.0.0.2:8085", endpoint, "127.0.0.1:9093", api)

	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "--config.file=alertmanager.yml", "--storage.path=data", "--web.listen-address="+api, "--cluster.listen-address=")
	cmd.Dir, cmd.Stderr = dir, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%.2000s", log.String())
		}
	})
	senderRecipe{
		quick: []string{"request.unicode", "retry.status.503", "retry.stable-id", "retry.client-error.404", "redirect.status.30[27]", "redirect.to-trap"},
		known: map[string]harness.Outcome{
			"request.signature": harness.Fail, "request.envelope": harness.Warn, "retry.status.4*": harness.Fail, "retry.network.timeout": harness.Fail,
			"retry.retry-after-[sd]*": harness.Warn, "response.*.[25]00": harness.Fail, "redirect.status.30[123]": harness.Fail, "redirect.to-trap": harness.Fail,
		},
	}.grade(t, dir)
}
