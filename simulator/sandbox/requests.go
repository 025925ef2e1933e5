package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/webhook-conform/conform/simulator"
)

// matching returns shared snapshots, so that listing a full journal copies none of it.
func (s *Sandbox) matching(q *query) (found []*simulator.Request, revision uint64) {
	records, revision := s.Simulator.Journal.Changes(0)
	found = records[:0]
	for _, r := range records {
		if q.match(r) {
			found = append(found, r)
		}
	}
	return found, revision
}

// await returns the matching records once there are enough, or those there are when ctx ends. Unlike Journal.Wait it keeps
// no record while it waits: one that the journal has dropped is not to be listed, and must not stay in memory.
func (s *Sandbox) await(ctx context.Context, q *query) []*simulator.Request {
	journal := s.Simulator.Journal
	for over := false; ; {
		found, revision := s.matching(q)
		if over || len(found) >= q.count || ctx.Err() != nil {
			return found
		}
		matched := map[uint64]bool{}
		for _, r := range found {
			matched[r.Seq] = true
		}
		for !over && len(matched) < q.count {
			over = journal.WaitChange(ctx, revision) != nil
			var changed []*simulator.Request
			changed, revision = journal.Changes(revision)
			for _, r := range changed {
				if q.match(r) {
					matched[r.Seq] = true
				}
			}
		}
	}
}

func (s *Sandbox) listRequests(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	if !q.Has("restored") { // or an earlier run's attempts would pass today's test
		q.tests = append(q.tests, func(r *simulator.Request) bool { return !r.Restored })
	}
	ctx, cancel := context.WithTimeout(r.Context(), q.wait)
	defer cancel()
	found := s.await(ctx, q)
	total := len(found)
	if found = found[:min(total, q.limit)]; total > 0 {
		q.cursor = found[len(found)-1].Seq
	}
	// Written a record at a time, as a page can be as large as the journal.
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, `{"total":%d,"cursor":%d,"more":%t,"journal":`, total, q.cursor, total > len(found))
	_ = json.NewEncoder(out).Encode(s.Simulator.Journal.Stats())
	fmt.Fprint(out, `,"requests":[`)
	for i, record := range found {
		if i > 0 {
			fmt.Fprint(out, ",")
		}
		if writeView(out, record) != nil {
			break // the caller has left
		}
	}
	fmt.Fprintln(out, "]}")
	_ = out.Flush()
	return nil
}

func (s *Sandbox) clearRequests(w http.ResponseWriter, _ *http.Request) error {
	s.Simulator.Clear()
	return done(w)
}

func (s *Sandbox) record(r *http.Request) (*simulator.Request, error) {
	seq, _ := strconv.ParseUint(r.PathValue("seq"), 10, 64)
	if record, held := s.Simulator.Journal.Get(seq); held {
		return &record, nil
	}
	return nil, refuse(http.StatusNotFound, "the journal holds no request %.40q", r.PathValue("seq"))
}

func (s *Sandbox) getRequest(w http.ResponseWriter, r *http.Request) error {
	record, err := s.record(r)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriter(w)
	_ = cmp.Or(writeView(out, record), out.Flush()) // the caller has left
	return nil
}

func (s *Sandbox) rawRequest(w http.ResponseWriter, r *http.Request) error {
	record, err := s.record(r)
	if err != nil {
		return err
	}
	download(w, fmt.Sprintf("request-%d.http", record.Seq))
	writeRaw(w, record)
	return nil
}

func (s *Sandbox) requestBody(w http.ResponseWriter, r *http.Request) error {
	record, err := s.record(r)
	if err != nil {
		return err
	}
	download(w, eventFile(record))
	_, _ = w.Write(record.Body)
	return nil
}

// download keeps a browser from ever showing a sender's bytes as a page of this origin.
func download(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}

func (s *Sandbox) exportJournal(w http.ResponseWriter, r *http.Request) error {
	q, err := parseQuery(r.URL.Query())
	if err != nil {
		return err
	}
	found, _ := s.matching(q)
	download(w, "journal.jsonl")
	out := bufio.NewWriterSize(w, 64<<10)
	for _, record := range found {
		if writeLine(out, explained(record)) != nil {
			break // the caller has left
		}
	}
	_ = out.Flush()
	return nil
}

func (s *Sandbox) importJournal(w http.ResponseWriter, r *http.Request) error {
	count, err := s.restore(r.Body)
	if err != nil && count.Records > 0 {
		return fmt.Errorf("%w; the %d before it were opened", err, count.Records)
	} else if err != nil {
		return err
	}
	return reply(w, count)
}
