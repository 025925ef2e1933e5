package project

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/testenv"
)

func root(t *testing.T) string {
	path, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(root(t), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestTheGoGuideWorksInAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The module starts from this one's requirements, so that nothing is downloaded.
	files := map[string]string{
		"go.mod": strings.Replace(read(t, "go.mod"), strings.TrimSuffix(module, "/"), "example.com/shop", 1),
		"go.sum": read(t, "go.sum"),
	}
	for i, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, "docs/go.md"), -1) {
		files[fmt.Sprintf("example%d_test.go", i)] = block[1]
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	path := strings.TrimSuffix(module, "/")
	run(t, dir, nil, "go", "mod", "edit", "-require", path+"@v0.0.0", "-replace", path+"="+root(t))
	run(t, dir, nil, "go", "test", "-c", "-o", "shop.test")

	for _, c := range []struct{ args, want []string }{
		{[]string{"-test.run", "TestWebhook|TestRetries"}, []string{"certified (scope core)", "PASS: TestWebhook/receiver.duplicate.concurrent", "PASS: TestRetries"}},
		{[]string{"-test.run", "TestWebhook/duplicate.identical"}, []string{"partial", "PASS: TestWebhook/receiver.duplicate.identical"}},
		{[]string{"-test.run", "TestOwnScenario/shop"}, []string{"PASS: TestOwnScenario/receiver.shop.with-note"}},
		{[]string{"-test.run", "TestSuite", "-ginkgo.no-color", "-ginkgo.v", "-ginkgo.label-filter", "replay && must"}, []string{"3 Passed", "partial"}},
	} {
		output := run(t, dir, nil, append([]string{filepath.Join(dir, "shop.test"), "-test.v"}, c.args...)...)
		for _, want := range c.want {
			if !strings.Contains(output, want) {
				t.Errorf("%s does not say %q:\n%s", c.args, want, output)
			}
		}
	}
}

func TestTheDemoRunsOnceInstalled(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it compiles everything again; set CONFORM_TEST_LONG=1")
	}
	t.Run("from a release archive", func(t *testing.T) {
		dir := t.TempDir()
		name := "conform-v0.0.0-" + runtime.GOOS + "-" + runtime.GOARCH
		run(t, dir, []string{"VERSION=v0.0.0", "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH}, testenv.Program(t, "bash"), filepath.Join(root(t), ".ci/release"), dir)
		run(t, dir, nil, testenv.Program(t, "tar"), "-xzf", name+".tar.gz")
		if version := run(t, dir, nil, filepath.Join(dir, name, "conform"), "--version"); !strings.Contains(version, "v0.0.0") {
			t.Errorf("the version is %s", version)
		}
		run(t, dir, nil, filepath.Join(dir, name, "conform"), "demo")
	})
	t.Run("with go install from a git URL", func(t *testing.T) {
		dir := t.TempDir()
		run(t, dir, nil, testenv.Program(t, "git"), "clone", "file://"+root(t), "source")
		run(t, dir, []string{"GOBIN=" + dir}, "go", "install", "-C", "source", "./cmd/conform")
		if err := os.RemoveAll(filepath.Join(dir, "source")); err != nil {
			t.Fatal(err)
		}
		run(t, dir, nil, filepath.Join(dir, "conform"), "demo")
	})
}
