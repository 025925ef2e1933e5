package stacks

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/shell"
	"github.com/webhook-conform/conform/internal/testenv"
)

const (
	recipes = "../../docs/recipes/"
	secret  = "whsec_c3RhY2tzLXRlc3Qtc2VjcmV0LTAxMjM0NTY3"
)

// stack is a receiver: a serve.sh that starts it, and a conform.yaml that certifies it.
type stack struct {
	// layers are directories, each copied over the one before.
	layers []string
	// needs are shell commands that succeed if what it runs on is installed.
	needs []string
}

func (s stack) with(layer string) stack {
	s.layers = append(s.layers[:len(s.layers):len(s.layers)], layer)
	return s
}

// server is a stack that has been started.
type server struct {
	dir string
	env []string
}

func (s stack) start(t *testing.T) server {
	t.Helper()
	for _, need := range s.needs {
		if err := shell.Command(t.Context(), need, nil).Run(); err != nil {
			testenv.Missing(t, fmt.Sprintf("something is not installed: %s: %v", need, err))
		}
	}
	dir := t.TempDir()
	for _, layer := range s.layers {
		if output, err := exec.Command("cp", "-R", layer+"/.", dir).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	log, err := os.Create(filepath.Join(dir, "serve.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()

	// The ports are chosen beforehand, since the receiver and conform must each be told the other's, and keep it over a restart.
	env := []string{"WEBHOOK_SECRET=" + secret, "PORT=" + testenv.Port(t), "MAIL_PORT=" + testenv.Port(t)}

	ctx, stop := context.WithCancel(context.Background())
	serve := shell.Command(ctx, "./serve.sh", append(env, "no_proxy=127.0.0.1"))
	serve.Dir, serve.Stdout, serve.Stderr = dir, log, log
	t.Cleanup(func() {
		stop()
		_ = serve.Wait() // it was killed
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of the receiver's output:\n%s", text[max(0, len(text)-2000):])
		}
	})
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	return server{dir, env}
}

// certify runs the recipe's own command, with any further flags.
func (s server) certify(t *testing.T, conform string, flags ...string) harness.Report {
	t.Helper()
	// Ten receivers share the machine, so a provider's deadline of a few seconds would test the machine and not them.
	args := []string{"run", "--config", "conform.yaml", "--wait", "1m", "--deadline", "30s", "--json", "report.json"}
	run := exec.CommandContext(t.Context(), conform, append(args, flags...)...)
	run.Dir, run.Env = s.dir, append(os.Environ(), s.env...)
	output, _ := run.CombinedOutput() // the exit code is checked against the report
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s", output)
		}
	})
	var report harness.Report
	text, err := os.ReadFile(filepath.Join(s.dir, "report.json"))
	if err == nil {
		err = json.Unmarshal(text, &report)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, want := run.ProcessState.ExitCode(), report.Verdict.ExitCode(); got != want {
		t.Errorf("the exit code is %d, but that of %s is %d", got, report.Verdict, want)
	}
	return report
}

func buildConform(t *testing.T) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the recipes start from shell scripts")
	}
	// go test keeps a result until something that the test itself opened has changed, and does not see what its children open.
	for _, dir := range []string{"../../cmd", "../../harness", "../../scenarios", recipes, "testdata"} {
		if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
	conform := filepath.Join(t.TempDir(), "conform")
	if output, err := exec.Command("go", "build", "-ldflags=-s", "-o", conform, "../../cmd/conform").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return conform
}
