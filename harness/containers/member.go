package containers

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/shell"
)

const (
	// maxOutput limits a log, a file, and what a command prints.
	maxOutput = 64 << 20
	// lastLines is how much of a log an error quotes.
	lastLines = "20"
)

// wholeLog overrides an engine that is set to rotate logs or drop lines, which could hide a secret that was logged.
// Rotation cannot be turned off, but at this size what remains is over maxOutput, even in lines of one byte.
func wholeLog() container.LogConfig {
	return container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "8g", "max-file": "2", "mode": "blocking"}}
}

// member is a container of the user's.
type member struct {
	Companion
	engine  *engine
	image   client.ImageInspectResult
	config  container.Config
	name    string
	secrets []string
}

func (m *member) String() string {
	if m.Name != "" {
		return "the companion " + m.Name
	}
	return "the container of " + m.Image
}

// run starts the container, and waits until ready finds nothing missing.
func (m *member) run(ctx context.Context, patience time.Duration, ready func(context.Context) error) error {
	if err := m.engine.start(ctx, m.name); err != nil {
		return fmt.Errorf("%s did not start: %w", m, err)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		missing := ready(waiting)
		if err := m.exited(ctx); err != nil || missing == nil {
			return err
		}
		select {
		case <-waiting.Done():
			return fmt.Errorf("%s was not ready after %s: %s. %s", m, patience, redact.Text(missing.Error(), m.secrets), m.tail(ctx))
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (m *member) stop(ctx context.Context, seconds int) error {
	if seconds == 0 {
		// A stop would send SIGTERM first, however short its timeout.
		if _, err := m.engine.ContainerKill(ctx, m.name, client.ContainerKillOptions{Signal: "KILL"}); err != nil {
			return err
		}
	}
	_, err := m.engine.ContainerStop(ctx, m.name, client.ContainerStopOptions{Timeout: &seconds})
	return err
}

func (m *member) exited(ctx context.Context) error {
	found, err := m.engine.ContainerInspect(ctx, m.name, client.ContainerInspectOptions{})
	if err != nil || found.Container.State.Running {
		return err
	}
	how := fmt.Sprintf("exited with status %d", found.Container.State.ExitCode)
	if found.Container.State.OOMKilled {
		how = "ran out of memory"
	}
	return fmt.Errorf("%s %s. %s", m, how, m.tail(ctx))
}

func (m *member) tail(ctx context.Context) string {
	log, err := m.logs(ctx, lastLines)
	if err != nil {
		return "Its log could not be read: " + err.Error()
	}
	if len(bytes.TrimSpace(log)) == 0 {
		return "Its log is empty."
	}
	text := "Its last log lines:"
	for line := range strings.Lines(redact.Text(string(log), m.secrets)) {
		text += "\n  | " + plain.Cut(plain.Line(strings.TrimRight(line, "\r\n")), 500)
	}
	return text
}

func (m *member) logs(ctx context.Context, lines string) ([]byte, error) {
	stream, err := m.engine.ContainerLogs(ctx, m.name, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: lines})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	// One that is too long is an error: to judge a part of it could be to pass what the rest would fail.
	log, err := shell.Capture(ctx, maxOutput, func(_ context.Context, both, _ io.Writer) error {
		_, err := stdcopy.StdCopy(both, both, stream)
		return err
	})
	return log, errors.Unwrap(err) // the wrapper quotes the log
}

// exitStatus is how a command in a container failed.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func (s exitStatus) Is(target error) bool {
	return target == harness.ErrRefused && shell.Refusal(int(s))
}

// exec runs a shell command. The engine cannot stop one, so a command that outlasts ctx ends with its container.
func (m *member) exec(ctx context.Context, command string, env []string) ([]byte, error) {
	made, err := m.engine.ExecCreate(ctx, m.name, client.ExecCreateOptions{Cmd: []string{"sh", "-c", command}, Env: env, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return nil, err
	}
	stream, err := m.engine.ExecAttach(ctx, made.ID, client.ExecAttachOptions{})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return shell.Capture(ctx, maxOutput, func(ctx context.Context, stdout, stderr io.Writer) error {
		defer context.AfterFunc(ctx, stream.Close)()
		_, err := stdcopy.StdCopy(stdout, stderr, stream.Reader)
		// The streams can close before the engine knows the status, which reads 0 until then.
		state := client.ExecInspectResult{Running: true}
		for pause := time.Duration(0); err == nil && state.Running; pause = 10 * time.Millisecond {
			time.Sleep(pause)
			state, err = m.engine.ExecInspect(ctx, made.ID, client.ExecInspectOptions{})
		}
		switch {
		case err != nil || state.ExitCode == 0:
			return err
		case state.PID == 0:
			return fmt.Errorf("sh did not start in %s", m)
		}
		return exitStatus(state.ExitCode)
	})
}

// read returns a file. A relative path starts at the image's working directory.
func (m *member) read(ctx context.Context, file string) ([]byte, error) {
	if !path.IsAbs(file) {
		file = path.Join("/", m.image.Config.WorkingDir, file)
	}
	copied, err := m.engine.CopyFromContainer(ctx, m.name, client.CopyFromContainerOptions{SourcePath: file})
	if errdefs.IsNotFound(err) {
		return nil, fmt.Errorf("%s in %s: %w", file, m, fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	defer copied.Content.Close()
	files := tar.NewReader(copied.Content)
	header, err := files.Next()
	if err != nil {
		return nil, err
	}
	if !copied.Stat.Mode.IsRegular() || header.Size > maxOutput {
		return nil, fmt.Errorf("%s in %s must be a plain file of at most %d MiB", file, m, maxOutput>>20)
	}
	content := make([]byte, header.Size)
	_, err = io.ReadFull(files, content)
	return content, err
}
