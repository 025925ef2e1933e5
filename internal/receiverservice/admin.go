package receiverservice

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/store"
	"github.com/webhook-conform/conform/reference/store/connect"
)

// Admin looks after the inbox of a service, which may be running.
type Admin struct {
	db      *store.DB
	sources []string
}

// OpenAdmin opens an existing database. It covers one source, or all if source is empty.
func OpenAdmin(ctx context.Context, location, source string) (*Admin, error) {
	if _, err := os.Stat(location); err != nil && !strings.ContainsAny(location, ":=") {
		return nil, fmt.Errorf("there is no database at %s: name the receiver's with --db", location)
	}
	db, err := connect.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	a := &Admin{db, []string{source}}
	if source == "" {
		if a.sources, err = inbox.Sources(ctx, db); err != nil {
			a.Close()
			return nil, err
		}
	}
	return a, nil
}

// Close releases the database.
func (a *Admin) Close() { _ = a.db.Close() }

// Show prints how many events are in each state, and the latest in one of them.
func (a *Admin) Show(ctx context.Context, w io.Writer, state receiver.State, limit int) error {
	states := []receiver.State{receiver.Pending, receiver.Done, receiver.Ignored, receiver.Failed}
	if !slices.Contains(states, state) || limit < 1 {
		return errors.New("--state must be pending, done, ignored or failed, and --limit at least 1")
	}
	if len(a.sources) == 0 {
		fmt.Fprintln(w, "The inbox is empty.")
	}
	for _, source := range a.sources {
		box := inbox.Of(a.db, source)
		var counts []string
		for _, state := range states {
			count, err := box.Count(ctx, state)
			if err != nil {
				return err
			}
			counts = append(counts, fmt.Sprintf("%d %s", count, state))
		}
		fmt.Fprintf(w, "%s: %s\n", plain.Line(source), strings.Join(counts, ", "))
		rows, err := box.List(ctx, state, limit)
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for i, row := range rows {
			if i == 0 {
				fmt.Fprintf(table, "  %s EVENT\tTYPE\tRECEIVED\tATTEMPTS\tREASON\n", strings.ToUpper(string(state)))
			}
			fmt.Fprintf(table, "  %s\t%s\t%s\t%d\t%s\n", rowKey(row.ID), rowKey(row.Type),
				row.ReceivedAt.UTC().Format(time.RFC3339), row.Attempts, plain.Line(row.LastError))
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// Redrive gives the named events, or with no ids every failed one, a fresh set of attempts.
func (a *Admin) Redrive(ctx context.Context, w io.Writer, ids []string) error {
	total := 0
	defer func() { fmt.Fprintf(w, "%s will be handled again.\n", plain.Count(total, "event")) }()
	if len(ids) == 0 {
		for _, source := range a.sources {
			count, err := inbox.Of(a.db, source).RedriveFailed(ctx)
			if total += int(count); err != nil {
				return err
			}
		}
	}
	var unknown []error
	for _, id := range ids {
		before := total
		for _, source := range a.sources {
			found, err := inbox.Of(a.db, source).Redrive(ctx, id)
			if err != nil {
				return err
			}
			if found {
				total++
			}
		}
		if total == before {
			unknown = append(unknown, fmt.Errorf("no failed or ignored event has the id %q", id))
		}
	}
	return errors.Join(unknown...)
}
