package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"
)

// farewell is how long the old process may linger. It also bounds how long conform's idle connection can hold up a
// graceful shutdown.
const farewell = 5 * time.Second

const noSignOfRestart = "No sign of a restart was seen, which is usual behind a proxy. The scenarios that need one rest on " +
	"--restart-cmd: it must return only once the old process has gone."

// Restart calls the restart hook, calls stopped when the old process has gone, and returns once the receiver accepts a new event
// again. It reports whether it saw a sign of the restart: the closing of a connection made beforehand. There is none behind a
// proxy, or if the hook does nothing.
func (r *Receiver) Restart(ctx context.Context, stopped func()) (seen bool) {
	if r.config.Logs != nil {
		// A command that ends in > app.log empties it. If the hook is broken, the log scenarios say so.
		log, _ := r.config.Logs(ctx, r.values(nil))
		r.earlierLog = continued(r.earlierLog, log)
	}
	ended := r.watchProcess(ctx)
	r.hook(ctx, "restart", r.config.Restart, nil)
	// Many commands only ask for a restart. Without this wait the old process would take the events that follow.
	if seen = ended(); !seen && !slices.Contains(r.notes, noSignOfRestart) {
		r.notes = append(r.notes, noSignOfRestart)
	}
	stopped()

	control := r.NewEvent(ctx)
	control.Label = "a new event after the restart"
	patience := max(r.config.patience(), 30*time.Second)
	r.Abort(r.awaitPort(ctx, patience))
	// A proxy in front keeps the port open, and answers 502 for the receiver.
	for began := time.Now(); ; r.Sleep(ctx, time.Second) {
		answer := r.Deliver(ctx, control)
		if answer.Accepted() {
			return seen
		}
		if !answer.passing() || time.Since(began) > patience {
			r.Abort(fmt.Errorf("after the restart, a valid event got %s", answer))
		}
	}
}

// watchProcess opens an idle connection. The function that it returns waits, and reports whether the other end closed it.
func (r *Receiver) watchProcess(ctx context.Context) func() bool {
	if r.config.Handler != nil {
		return func() bool { return true } // the server is conform's own, and the hook is Go code that has finished
	}
	conn, err := (&net.Dialer{Timeout: farewell}).DialContext(ctx, "tcp", hostPort(r.primary))
	r.Abort(err)
	closed := make(chan bool, 1)
	go func() {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_ = conn.SetDeadline(time.Now().Add(farewell))
		_, err := io.CopyN(io.Discard, conn, maxAnswer)
		closed <- !errors.Is(err, os.ErrDeadlineExceeded)
	}()
	return func() bool { return <-closed }
}
