//go:build linux

package containers_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/containers"
	"github.com/webhook-conform/conform/internal/testenv"
)

const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// The tests share one static conform, the Dockerfile's image of it, and an image that has a shell and testdata/subject too.
var (
	conformImage = "conform-test-" + strings.ToLower(rand.Text()[:10])
	subjectImage = conformImage + "-subject"
	workDir      = filepath.Join(os.TempDir(), conformImage)
	binary       = filepath.Join(workDir, "dist", "conform")

	buildSubject = shared(`mkdir -p "$1/root/bin" && mkdir -m 777 "$1/root/data"
		CGO_ENABLED=0 go build -ldflags=-s -o "$1/dist/" ../../cmd/conform ./testdata/subject
		ln "$1"/dist/* "$1/root/bin" && cp "$(command -v busybox)" "$1/root/bin/sh"
		tar -cC "$1/root" bin data | docker import -c 'USER 65532:65532' -c 'WORKDIR /data' -c 'ENV PATH=/bin' -c 'ENTRYPOINT ["conform"]' - "$2-subject"`)
	// The classic builder waits a second at each step, so the steps that need no binary run while that is compiled.
	// The run's name in LICENSE keeps their cache from being shared with another run, which would remove it.
	buildBase = shared(`mkdir -p "$1/base" && cp ../../Dockerfile ../../.dockerignore "$1/base" && echo "$2" > "$1/base/LICENSE"
		docker build --force-rm --target base -t "$2-base" "$1/base"`)
	buildConform = shared(`cp -a "$1/base/." "$1" && docker build --force-rm --target prebuilt -t "$2" "$1"`)

	engine        = sync.OnceValues(func() (*client.Client, error) { return client.New(client.FromEnv) })
	engineAnswers = sync.OnceValue(func() bool { return exec.Command("docker", "version").Run() == nil })
)

// shared returns a function that runs a script once, with the folder and the image's name as its arguments.
func shared(script string) func() error {
	return sync.OnceValue(func() error {
		if output, err := exec.Command("sh", "-ec", script, "sh", workDir, conformImage).CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	})
}

func TestMain(m *testing.M) {
	// These tests wait for their images, and then take turns. The -parallel flag still beats this.
	if err := flag.Set("test.parallel", "16"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if _, err := os.Stat(workDir); err == nil {
		remove := shared(`docker images --format '{{.Repository}}' "$2*" | xargs -r docker rmi`)
		if err = errors.Join(remove(), os.RemoveAll(workDir)); err != nil {
			log.Fatal(err)
		}
	}
}

// needSubject is for a test that does without the Dockerfile's image, and so can start sooner.
func needSubject(t *testing.T) {
	t.Helper()
	needEngine(t)
	if err := buildSubject(); err != nil {
		t.Fatal(err)
	}
	takeTurn(t)
}

// turns bounds the tests that use the engine. It is limited by the processors, and more at once only starve the timed tests.
var turns = make(chan struct{}, 2*runtime.NumCPU())

func takeTurn(t *testing.T) {
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
}

// headStart is held by the longest test until it has only waiting left to do. The engine starts one thing at a time,
// so that test would otherwise queue behind the rest.
var headStart sync.RWMutex

func needImages(t *testing.T) {
	t.Helper()
	testenv.Costly(t)
	needEngine(t)
	buildImages(t)
	headStart.RLock()
	defer headStart.RUnlock()
	takeTurn(t)
}

func buildImages(t *testing.T) {
	t.Helper()
	var both errgroup.Group
	both.Go(buildSubject)
	both.Go(buildBase)
	if err := errors.Join(both.Wait(), buildConform()); err != nil {
		t.Fatal(err)
	}
}

func needEngine(t *testing.T) {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "busybox")
	if testenv.Program(t, "docker"); !engineAnswers() {
		testenv.Missing(t, "no Docker engine answers")
	}
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("docker", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("docker %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// made lists the ids of our containers, networks and images that have a label.
func made(t *testing.T, label string) (containerIDs, networks, images []string) {
	t.Helper()
	api, err := engine() // tests poll this, and the docker command is dear to start
	if err != nil {
		t.Fatal(err)
	}
	ctx, ours := context.Background(), client.Filters{}.Add("label", containers.Label, label)
	c, errC := api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: ours})
	n, errN := api.NetworkList(ctx, client.NetworkListOptions{Filters: ours})
	i, errI := api.ImageList(ctx, client.ImageListOptions{All: true, Filters: ours})
	if err := errors.Join(errC, errN, errI); err != nil {
		t.Fatal(err)
	}
	for _, item := range c.Items {
		containerIDs = append(containerIDs, item.ID)
	}
	for _, item := range n.Items {
		networks = append(networks, item.ID)
	}
	for _, item := range i.Items {
		images = append(images, item.ID)
	}
	return containerIDs, networks, images
}

func expectNothingLeft(t *testing.T, label string) {
	t.Helper()
	if c, n, i := made(t, label); len(c)+len(n)+len(i) > 0 {
		t.Errorf("left behind: containers %v, networks %v, images %v", c, n, i)
	}
}

// cli is one run of the command. When its test ends, nothing that it made may be left.
type cli struct {
	*exec.Cmd
	t      *testing.T
	label  string
	output bytes.Buffer
}

func conform(t *testing.T, file string, args ...string) *cli {
	t.Helper()
	session := rand.Text()
	c := &cli{t: t, label: "org.testcontainers.sessionId=" + session}
	c.Cmd = exec.Command(binary, append(args, "--config", "conform.yaml", "--json", "report.json")...)
	c.Dir, c.Stdout, c.Stderr = t.TempDir(), &c.output, &c.output
	// The session tells this run's things from those of the tests beside it.
	c.Env = append(os.Environ(), "TESTCONTAINERS_SESSION_ID="+session, "CONFORM_IMAGE="+conformImage, "SUBJECT_IMAGE="+subjectImage)
	if err := os.WriteFile(filepath.Join(c.Dir, "conform.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { expectNothingLeft(t, c.label) })
	return c
}

// startUntil starts the command, and returns when a condition holds or after two minutes.
func (c *cli) startUntil(due func(*cli) bool) {
	c.t.Helper()
	if err := c.Start(); err != nil {
		c.t.Fatal(err)
	}
	for deadline := time.Now().Add(2 * time.Minute); !due(c) && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
}

// delivering reports whether the reference sender has made an attempt.
func (c *cli) delivering() bool {
	ids, _, _ := made(c.t, c.label)
	return len(ids) == 3 && strings.Contains(docker(c.t, "logs", ids[0]), "attempt")
}

// ends runs the command, or waits for it, and returns its report.
func (c *cli) ends(status int) (report harness.Report) {
	c.t.Helper()
	wait := c.Wait
	if c.Process == nil {
		wait = c.Run
	}
	if err := wait(); c.ProcessState.ExitCode() != status {
		c.t.Fatalf("it ended with %v, not status %d:\n%s", err, status, &c.output)
	}
	text, err := os.ReadFile(filepath.Join(c.Dir, "report.json"))
	if err = errors.Join(err, json.Unmarshal(text, &report)); err != nil {
		c.t.Fatal(err)
	}
	if all := c.output.String() + string(text); strings.Contains(all, secret[6:]) || strings.Contains(all, "hunter2") {
		c.t.Errorf("a secret was printed:\n%s", all)
	}
	return report
}

func (c *cli) says(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		if !strings.Contains(c.output.String(), text) {
			c.t.Errorf("it does not say %q:\n%s", text, &c.output)
		}
	}
}

func expectOutcomes(t *testing.T, report harness.Report, want map[string]harness.Outcome) {
	t.Helper()
	for id, outcome := range want {
		if got := resultOf(report, id); got.Outcome != outcome {
			t.Errorf("%s is %q, not %s: %s", id, got.Outcome, outcome, got.Observed)
		}
	}
}

func resultOf(report harness.Report, id string) harness.Result {
	for _, result := range report.Results {
		if result.ID == id {
			return result
		}
	}
	return harness.Result{}
}
