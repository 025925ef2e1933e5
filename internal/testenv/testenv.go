// Package testenv gives tests their outside programs, ports and seed, and reads the variables that lengthen them.
package testenv

import (
	"flag"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
)

// Missing skips the test, giving the reason. Where CONFORM_TEST_ALL is set, as in CI, it fails the test instead.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CONFORM_TEST_ALL") != "" {
		t.Fatalf("CONFORM_TEST_ALL is set, but %s", reason)
	}
	t.Skip(reason)
}

// Program returns the path of a program, or calls Missing.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not installed")
	}
	return path
}

// Python returns the system's Python, which sees Debian's packages, if it can import the modules; else it calls Missing.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	python := Program(t, "/usr/bin/python3")
	for _, module := range modules {
		const find = "import importlib.util, sys; sys.exit(importlib.util.find_spec(sys.argv[1]) is None)"
		if exec.Command(python, "-c", find, module).Run() != nil {
			Missing(t, "Python's "+module+" is not installed")
		}
	}
	return python
}

// Racing reports whether the race detector is on.
func Racing() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Overlap lets four of a package's parallel tests run at once on a machine with fewer processors. It is for a TestMain whose
// tests mostly wait. The -parallel flag still beats it. Under the race detector they mostly compute, so it does nothing.
func Overlap() {
	if Racing() {
		return
	}
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}

// Long reports whether CONFORM_TEST_LONG asks for the long versions of tests.
func Long() bool { return os.Getenv("CONFORM_TEST_LONG") != "" }

// Costly skips a test that would keep the processors busy for many seconds, unless all or the long tests are asked for.
func Costly(t testing.TB) {
	t.Helper()
	if os.Getenv("CONFORM_TEST_ALL") == "" && !Long() {
		t.Skip("it is costly: CI runs it, and so does CONFORM_TEST_ALL=1")
	}
}

// Passes returns how often each verdict is to be asked for: CONFORM_TEST_REPEAT, or once.
func Passes() int {
	n, _ := strconv.Atoi(os.Getenv("CONFORM_TEST_REPEAT"))
	return max(n, 1)
}
