// Package shell runs the commands that users give as text.
package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// Command returns a command for the system's shell, with extra environment entries. When ctx ends, so do its children.
func Command(ctx context.Context, text string, env []string) *exec.Cmd {
	cmd := system(ctx, text)
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

// Output runs a command and returns what it printed, up to limit bytes. An error holds the command's own words.
func Output(ctx context.Context, text string, env []string, limit int) ([]byte, error) {
	return Capture(ctx, limit, func(ctx context.Context, stdout, stderr io.Writer) error {
		cmd := Command(ctx, text, env)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		// A restart command leaves a server behind, which inherits the pipes and never closes them.
		cmd.WaitDelay = 500 * time.Millisecond
		if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
			return err
		}
		return nil
	})
}

// Capture is Output for a command that is run in another way. Its context ends when it prints too much.
func Capture(ctx context.Context, limit int, run func(ctx context.Context, stdout, stderr io.Writer) error) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdout := &capped{limit: limit, overflow: cancel}
	stderr := &capped{limit: limit, overflow: cancel}
	err := run(ctx, stdout, stderr)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		return bytes.Join(stdout.chunks, nil), nil
	}
	return nil, &Error{Err: err, Stdout: stdout.start(), Stderr: stderr.start()}
}

// Error is a command that failed, with the start of what it printed.
type Error struct {
	Err            error
	Stdout, Stderr string
}

func (e *Error) Error() string {
	said := strings.TrimSpace(e.Stderr + "\n" + e.Stdout)
	return strings.TrimSuffix(fmt.Sprintf("the command failed (%v): %s", e.Err, said), ": ")
}

func (e *Error) Unwrap() error { return e.Err }

var bare = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Quote returns a word as it must be typed into a POSIX shell.
func Quote(word string) string {
	if bare.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

type capped struct {
	// chunks are joined only once the command has ended well, so that one that floods costs no more than the limit.
	chunks   [][]byte
	size     int
	limit    int
	overflow context.CancelCauseFunc
}

func (c *capped) Write(p []byte) (int, error) {
	if c.size += len(p); c.size > c.limit {
		err := fmt.Errorf("it printed over %d KiB", c.limit>>10)
		c.overflow(err)
		return 0, err
	}
	c.chunks = append(c.chunks, bytes.Clone(p))
	return len(p), nil
}

// start returns far more than a report shows, so that a secret is still whole when it is redacted.
func (c *capped) start() string {
	var text []byte
	for _, chunk := range c.chunks {
		if text = append(text, chunk...); len(text) > 128<<10 {
			break
		}
	}
	return string(text)
}

// Refusal reports whether an exit status is a program's own "no". The higher ones are the shell's, and signals.
func Refusal(status int) bool { return status > 0 && status < 126 }
