package receiver

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/reference/signature"
)

// reader finds the events in a delivery, and what identifies each.
type reader struct {
	scheme *signature.Scheme
	paths  signature.Event
	// forgeableID is set if a captured request can be given another id. So it is where the signed text
	// does not say where a form's name ends and its value begins, or where a URL's query ends and the body begins.
	forgeableID bool
	// batchID is set if a header names a whole batch.
	batchID  bool
	signsURL bool
}

func newReader(scheme *signature.Scheme) reader {
	facts, definition := scheme.Facts(), scheme.Definition()
	idInHeader := definition.IDHeader != ""
	return reader{scheme: scheme, paths: definition.Event, batchID: facts.Batch && idInHeader, signsURL: facts.SignsURL,
		forgeableID: facts.Form || (facts.SignsURL || idInHeader) && !facts.SignsIDHeader}
}

func (r reader) events(d delivery) []inbox.Event {
	items := r.scheme.Items(d.Body)
	contentType := storable(d.Header.Get("Content-Type")) // it is not signed, and each item stores it
	events := make([]inbox.Event, len(items))
	for i, item := range items {
		e := inbox.Event{
			ID: r.scheme.EventID(d.Header, item), Type: r.scheme.EventType(d.Header, item),
			ObjectID: r.scheme.Field(item, r.paths.ObjectIDPath), ContentType: contentType, Body: item,
		}
		if r.paths.SchemaPath != "" {
			e.Version = formatVersion(r.scheme.Field(item, r.paths.SchemaPath))
		}
		e.ObjectVersion, e.ObjectClock = r.objectVersion(item)

		position := ""
		if r.batchID {
			position = "#" + strconv.Itoa(i)
		}
		if e.ID == "" || r.forgeableID {
			// A type header counts, because providers send one body under several (orders/create, orders/updated).
			content := r.digest(d, d.Header.Get(r.paths.TypeHeader)+position, item)
			e.ID = cmp.Or(e.ID, content)
			e.Fingerprint = content + strconv.FormatInt(d.signedAt.UnixMilli(), 10)
		}
		e.ID += position
		events[i] = e
	}
	return events
}

// formatVersion reads a missing version as 1, and 1.0 as 1: some encoders write every number so.
func formatVersion(text string) string {
	if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" {
		text = whole
	}
	return cmp.Or(text, "1")
}

// digest covers a label and what was signed, less the id and timestamp, which a retry may change.
func (r reader) digest(d delivery, label string, item []byte) string {
	if r.signsURL { // under any other scheme the rest is fixed text, and not worth a copy of the body
		item = r.scheme.SignedBytes(signature.Input{URL: d.URL, Body: item})
	}
	signed := sha256.Sum256(item)
	sum := sha256.Sum256(append(signed[:], label...))
	return hex.EncodeToString(sum[:16])
}

// objectVersion returns an event's place among those about its object, and the clock that it was read from.
func (r reader) objectVersion(item []byte) (int64, string) {
	if version, err := strconv.ParseInt(r.scheme.Field(item, r.paths.VersionPath), 10, 64); err == nil {
		return version, "version"
	}
	text := r.scheme.Field(item, r.paths.TimePath)
	if ticks, err := strconv.ParseInt(text, 10, 64); err == nil {
		return ticks, "ticks"
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UnixMicro(), "time"
	}
	return 0, ""
}
