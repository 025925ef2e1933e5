package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/simulator"
)

// journalFormat is in every line, so that files can be cut and joined. Fields may be added without raising it.
const journalFormat = 1

const linePrefix = `{"format":`

// restored counts what was read from a journal file.
type restored struct {
	Records int `json:"records"`
	Torn    int `json:"torn"` // lines that a crash cut short
}

// readJournal hands over each record. It stops at a line that is not one, unless that is only cut short.
func readJournal(from io.Reader, maxLine int, add func(simulator.Request)) (count restored, err error) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxLine)
	lines.Split(longLines())
	number := 1
	for ; lines.Scan(); number++ {
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		var line journalLine
		err := json.Unmarshal(text, &line)
		switch {
		case line.Format > journalFormat:
			return count, fmt.Errorf("line %d has format %d, which needs a newer conform", number, line.Format)
		case err == nil && line.Format == journalFormat && !line.Arrived.IsZero():
			add(line.Request)
			count.Records++
		case isTorn(text):
			count.Torn++
		default:
			return count, fmt.Errorf("line %d is not a record of a conform journal, which is JSON lines in UTF-8: %w",
				number, cmp.Or(err, errors.New("it lacks format or arrived")))
		}
	}
	if err = lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("line %d is too long for the limit on a body; raise --max-body", number)
	}
	return count, err
}

// longLines is bufio.ScanLines, which would search a line again from its start after each read.
func longLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func isTorn(text []byte) bool {
	shared := min(len(text), len(linePrefix))
	return string(text[:shared]) == linePrefix[:shared] &&
		errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

func (s *Sandbox) restore(from io.Reader) (restored, error) {
	const roomForHead = 8 << 20 // JSON can spell a byte as six, and the head is there several times
	s.restoring.Lock()
	defer s.restoring.Unlock()
	return readJournal(from, int(min(s.limits.Body/3*4+roomForHead, 1<<31-1)), func(r simulator.Request) {
		s.Simulator.Journal.Restore(r)
		collectAfter(&r)
	})
}

// A journalFile gets each record as its exchange ends, so a killed process loses none that had ended.
type journalFile struct {
	warn    func(format string, args ...any)
	opened  chan struct{} // holds back requests that end while the file is still being read
	release func()
	loaded  restored

	mu     sync.Mutex
	file   *os.File
	out    *bufio.Writer
	torn   bool // the file may not end with a line end
	failed error
}

func newJournalFile(warn func(string, ...any)) *journalFile {
	opened := make(chan struct{})
	return &journalFile{warn: warn, out: bufio.NewWriterSize(nil, piece), opened: opened, release: sync.OnceFunc(func() { close(opened) })}
}

func (j *journalFile) open(path string, restore func(io.Reader) (restored, error)) error {
	// Requests may carry credentials.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("opening the journal: %w", err)
	}
	info, err := file.Stat()
	if err == nil && info.Size() > 0 {
		last := []byte{0}
		if j.loaded, err = restore(file); err == nil {
			_, err = file.ReadAt(last, info.Size()-1)
		}
		j.torn = last[0] != '\n'
	}
	if err != nil {
		file.Close()
		return fmt.Errorf("%s: %w", path, err)
	}
	j.file = file
	j.release()
	return nil
}

func (j *journalFile) append(r *simulator.Request) {
	<-j.opened
	record := explained(r) // which can be slow, so not under the lock
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file == nil {
		return
	}
	if j.out.Reset(j.file); j.torn {
		_ = j.out.WriteByte('\n')
	}
	err := cmp.Or(writeLine(j.out, record), j.out.Flush())
	j.torn = err != nil
	if err != nil && j.failed == nil {
		j.failed = fmt.Errorf("the journal file is missing records: %w", err)
		j.warn("%s", plain.Line(j.failed.Error()))
	}
}

func (j *journalFile) problem() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failed == nil {
		return ""
	}
	return j.failed.Error()
}

func (j *journalFile) close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file != nil {
		j.failed, j.file = errors.Join(j.failed, j.file.Close()), nil
	}
	return j.failed
}
