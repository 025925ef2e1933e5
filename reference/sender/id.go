package sender

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"time"
)

var sortable = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// newID is a time and 80 random bits. The time keeps an index of ids growing at one end.
func newID(prefix string, now time.Time) string {
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(now.UnixMilli())<<16)
	_, _ = rand.Read(raw[6:]) // it never fails
	return string(sortable.AppendEncode(append(make([]byte, 0, 32), prefix...), raw[:]))
}

// derivedID is an event id that is the same in every process that formats the same text.
func derivedID(format string, args ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return "evt_" + sortable.EncodeToString(sum[:16])
}
