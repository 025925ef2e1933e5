package sandbox

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"iter"
	"unicode/utf8"

	"github.com/webhook-conform/conform/simulator"
)

// A record's body can be 32 MiB, and JSON spells a byte as up to six. So it is written in pieces, where encoding/json
// would hold all of it twice.
const piece = 32 << 10

// A journalLine is one record of a journal file.
type journalLine struct {
	Format int `json:"format,omitempty"`
	simulator.Request
}

// explained returns a record with the cause of its verdict written in, for a reader who has no secret to find it with.
func explained(r *simulator.Request) simulator.Request {
	record := *r
	record.Signature.Explanation = r.Explain()
	return record
}

// writeLine writes an explained record as a line of a journal file.
func writeLine(w *bufio.Writer, r simulator.Request) error {
	return writeRecord(w, journalLine{journalFormat, r}, false)
}

// writeView writes a record with its body as text too, which is what most callers of the API want.
func writeView(w *bufio.Writer, r *simulator.Request) error {
	return writeRecord(w, journalLine{Request: explained(r)}, utf8.Valid(r.Body))
}

// writeRecord checks only its last write, as a bufio.Writer keeps its first error.
func writeRecord(w *bufio.Writer, line journalLine, asText bool) error {
	body := line.Body
	line.Body = nil
	rest, err := json.Marshal(&line)
	if err != nil {
		return err
	}
	_, _ = w.Write(rest[:len(rest)-1])
	if len(body) > 0 {
		_, _ = w.WriteString(`,"body_base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		_, _ = encoder.Write(body)
		_ = encoder.Close()
		_ = w.WriteByte('"')
	}
	if asText {
		_, _ = w.WriteString(`,"body":"`)
		for text := range pieces(body) {
			quoted, _ := json.Marshal(string(text)) // a string always encodes
			_, _ = w.Write(quoted[1 : len(quoted)-1])
		}
		_ = w.WriteByte('"')
	}
	_, err = w.WriteString("}\n")
	return err
}

// pieces cuts text between characters.
func pieces(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(text) > 0 {
			end := min(len(text), piece)
			for end < min(len(text), piece+utf8.UTFMax) && !utf8.RuneStart(text[end]) {
				end++
			}
			if !yield(text[:end]) {
				return
			}
			text = text[end:]
		}
	}
}
