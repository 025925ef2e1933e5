package harness

import (
	"bytes"
	"context"
	"slices"
)

// Logs calls traffic, and returns the receiver's log once it has had time to be written. Scenarios that describe their traffic
// with the same words share one call and one log. A log that the run has not added to proves nothing, which live reports.
func (r *Receiver) Logs(ctx context.Context, sent string, traffic func()) (log []byte, live bool) {
	r.Sent(sent)
	r.logging.Lock()
	defer r.logging.Unlock()
	log, read := r.logs[sent]
	if !read {
		traffic()
		r.Abort(r.ledger.settle(ctx))
		log = continued(r.earlierLog, r.hook(ctx, "logs", r.config.Logs, nil))
		r.logs[sent] = log
	}
	return log, len(log) > 0 && !bytes.Equal(log, r.logAtStart)
}

// LogStaysFree has the log read once more when the run is over, since the scenarios of the final stage may write to it.
// If leak then says what the log shows, the trial fails after all.
func (r *Receiver) LogStaysFree(expected string, leak func(log []byte) string) {
	r.lastLook = func(ctx context.Context) {
		// The log has been read once, so a receiver that those scenarios brought down takes nothing from the finding.
		log, _ := r.config.Logs(ctx, r.values(nil))
		if observed := leak(log); observed != "" {
			r.overturn(Fail, expected, observed)
		}
	}
}

// continued joins two readings of a log, unless the later holds the earlier.
func continued(earlier, later []byte) []byte {
	if bytes.HasPrefix(later, earlier) {
		return later
	}
	return slices.Concat(earlier, later)
}
