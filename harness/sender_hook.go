package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"time"

	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/internal/shell"
)

// ErrRefused is how a hook written in Go says that the sender refused a URL or, when it is full, an event.
var ErrRefused = errors.New("the sender refused it")

// senderRefused tells a sender's "no" from a hook that is broken. A scenario believes it only beside a control that got a "yes".
func senderRefused(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		switch status.Status {
		case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
			return false
		}
		return status.Status/100 == 4
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return shell.Refusal(exit.ExitCode())
	}
	return errors.Is(err, ErrRefused)
}

// senderAnswer is what became of one call of a hook.
type senderAnswer struct {
	output []byte
	values Values
	err    error
}

// startSenderHook runs a hook beside the caller, on its own copy of the values.
func startSenderHook(ctx context.Context, hook Hook, values Values) <-chan senderAnswer {
	answer, done := senderAnswer{values: maps.Clone(values)}, make(chan senderAnswer, 1)
	go func() {
		answer.err = errors.New("it ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				answer.err = fmt.Errorf("it panicked: %v", cause)
			}
			done <- answer
		}()
		answer.output, answer.err = hook(ctx, answer.values)
	}()
	return done
}

// awaitSenderHook returns a hook's answer. Once ctx has ended, the hook has a moment to stop and hand over its output.
func awaitSenderHook(ctx context.Context, done <-chan senderAnswer) senderAnswer {
	select {
	case answer := <-done:
		return answer
	case <-ctx.Done():
	}
	select {
	case answer := <-done:
		return answer
	case <-time.After(2 * time.Second):
		return senderAnswer{err: context.Cause(ctx)}
	}
}

func senderHookError(name string, err error) error {
	return fmt.Errorf("the %s hook failed, which is a fault of the set-up: %w", name, err)
}

// call runs a hook to its end, and adds to values what the hook set.
func (r *senderRun) call(ctx context.Context, name string, hook Hook, values Values) ([]byte, error) {
	if hook == nil {
		return nil, nil
	}
	if err := r.gate.Acquire(ctx, 1); err != nil {
		return nil, errInterrupted
	}
	defer r.gate.Release(1)
	if err := r.stuck(name); err != nil {
		return nil, err
	}
	hung := errHung(r.Hooks.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, r.Hooks.Timeout, hung)
	defer cancel()
	answer := awaitSenderHook(ctx, startSenderHook(ctx, hook, values))
	if answer.err == nil {
		for name, value := range answer.values {
			// A captured token goes into later hooks, whose errors may repeat it.
			if value != values[name] && len(value) >= 8 {
				r.secrets.Add(redact.InText(name + "=" + value)...)
			}
		}
		maps.Copy(values, answer.values)
		return answer.output, nil
	}
	if errors.Is(context.Cause(ctx), hung) {
		return nil, r.giveUpOn(name, answer.err, hung)
	}
	return nil, senderHookError(name, answer.err)
}

// giveUpOn notes a hook that hung, so that a hundred scenarios do not each wait for it.
func (r *senderRun) giveUpOn(name string, err, hung error) error {
	if !errors.Is(err, hung) {
		err = hung
	}
	err = senderHookError(name, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hungHooks[name] = err
	return err
}

func (r *senderRun) stuck(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hungHooks[name]
}
