package senders_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/faulty/senders"
	"github.com/webhook-conform/conform/internal/testenv"
)

// freeze stops this process, sender and harness alike, as a starved machine does.
func freeze(ms int) error {
	return exec.Command("sh", "-c", fmt.Sprintf("kill -STOP $PPID; sleep %.3f; kill -CONT $PPID", float64(ms)/1000)).Run()
}

// Each faulty sender here would pass if the freezes were taken for its own doing.
func TestAFrozenMachineMakesNoWrongVerdict(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "sh")
	// The control's three events are the first to be retried.
	losesTheRetry := func(n, nth int) error {
		if n == 1 && nth == 3 {
			return errors.Join(freeze(1100), context.DeadlineExceeded)
		}
		return nil
	}
	// The second run of a rotation must begin from the new secret, and before a 410 has switched the URL off.
	thenGone := func(t *testing.T, c *harness.SenderConfig) {
		fixURLAndRotate(t, c)
		c.Only = append(c.Only, "sender.gone.stops")
	}
	freezesEarly := func(n, nth int) error {
		if n == 0 && nth == 13 {
			return freeze(600)
		}
		return nil
	}
	const variable = "CONFORM_TEST_FROZEN"
	tests := overlap{t: t}
	defer tests.running.Wait()
	for name, c := range map[string]struct {
		id     string
		traits []senders.Trait
		change func(*testing.T, *harness.SenderConfig)
		// before is told which attempt is next, and how many events have made that one.
		before func(n, nth int) error
		want   harness.Outcome
	}{
		"growth": {"retry.backoff", []senders.Trait{senders.AtOnceThenFlat, senders.Lockstep}, noJitterDeclared, func(n, nth int) error {
			if n == 3 && nth%9 == 0 && nth < 18 {
				return freeze(400)
			}
			return nil
		}, harness.Fail},
		"first-gap": {"retry.backoff", []senders.Trait{senders.FirstRetryAtOnce}, func(_ *testing.T, c *harness.SenderConfig) {
			c.Policy.Schedule[0] = 200 * time.Millisecond
		}, func(n, nth int) error {
			if n == 1 && nth == 3 {
				return freeze(250)
			}
			return nil
		}, harness.Fail},
		"jitter": {"retry.jitter", []senders.Trait{senders.Lockstep}, undeclared, func(n, nth int) error {
			if n == 3 && nth%16 == 8 && nth < 32 {
				return freeze(400)
			}
			return nil
		}, harness.Warn},
		"waits": {"retry.bounded-after.reset", []senders.Trait{senders.ExtraNetworkAttempt, senders.NetworkHotLoop}, nil, func(n, nth int) error {
			if n >= 2 && nth == 0 {
				return freeze(140 * (n - 1))
			}
			return nil
		}, harness.NotChecked},
		"silence":      {"gone.stops", []senders.Trait{senders.Retries410, senders.DropsNetworkErrors}, nil, losesTheRetry, harness.Fail},
		"silence-once": {"gone.stops", []senders.Trait{senders.Retries410, senders.DropsNetworkErrors}, fixURL, losesTheRetry, harness.Error},
		"rotation":     {"request.rotation", nil, thenGone, freezesEarly, harness.Pass},
		"old-secret":   {"request.rotation", []senders.Trait{senders.KeepsSecretInJob}, thenGone, freezesEarly, harness.Warn},
	} {
		// Each has a process to itself, or it would freeze the tests beside it.
		switch os.Getenv(variable) {
		case "":
			tests.run(name, func(t *testing.T) {
				child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAFrozenMachineMakesNoWrongVerdict$")
				child.Env = append(os.Environ(), variable+"="+name)
				if output, err := child.CombinedOutput(); err != nil {
					t.Errorf("%v\n%s", err, output)
				}
			})
		case name:
			var mu sync.Mutex // holds the other events back until the freeze has begun
			var made [8]int
			report := certifyWith(t, func(sender *senders.Sender, config *harness.SenderConfig) {
				sender.Before = func(n int) error {
					mu.Lock()
					defer mu.Unlock()
					made[n]++
					return c.before(n, made[n]-1)
				}
				if config.Only = []string{"sender." + c.id}; c.change != nil {
					c.change(t, config)
				}
			}, c.traits...)
			if got := result(t, report, "sender."+c.id); got.Outcome != c.want {
				t.Errorf("want %s: %s", c.want, describe(got))
			}
		}
	}
}
