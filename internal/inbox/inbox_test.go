package inbox

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/store"
)

func eachInbox(t *testing.T, test func(*testing.T, Gomega, *store.DB, Inbox)) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		g, db := NewWithT(t), pgtest.Open(t, location)
		g.Expect(Migrate(t.Context(), db)).To(Succeed())
		test(t, g, db, Of(db, "shop"))
	})
}

func TestInboxKeepsAnyBytesOnce(t *testing.T) {
	eachInbox(t, func(t *testing.T, g Gomega, db *store.DB, inbox Inbox) {
		ctx := t.Context()
		odd := Event{
			ID: "\x00\xff" + strings.Repeat("long", 5000), Type: "a\x00", Version: "\xed\xa0\x80", ObjectID: "'; --",
			ObjectVersion: 1 << 62, ObjectClock: "version", Body: []byte("\x00\xff"),
		}
		g.Expect(inbox.Add(ctx, []Event{odd, odd})).To(Succeed())
		g.Expect(inbox.Claim(ctx, 9, time.Hour)).To(ConsistOf(HaveField("Event", odd)))

		var many []Event
		for i := range 200 {
			many = append(many, Event{ID: fmt.Sprint(i), Fingerprint: fmt.Sprint(i / 2)})
		}
		g.Expect(inbox.Add(ctx, many)).To(Succeed())
		g.Expect(inbox.Count(ctx, Pending)).To(BeEquivalentTo(101), "pairs share a fingerprint")

		other := Of(db, "billing")
		g.Expect(other.Add(ctx, many[:1])).To(Succeed())
		g.Expect(other.Claim(ctx, 999, time.Hour)).To(HaveLen(1), "sources share neither ids nor work")
	})
}

func TestInboxFencesOffAnExpiredLease(t *testing.T) {
	eachInbox(t, func(t *testing.T, g Gomega, db *store.DB, inbox Inbox) {
		ctx := t.Context()
		settle := func(row *Row, state State) error {
			return db.Write(ctx, func(tx *sql.Tx) error { return inbox.Settle(ctx, tx, row, state, time.Now(), "why") })
		}
		claim := func(lease time.Duration) *Row {
			rows, err := inbox.Claim(ctx, 9, lease)
			g.Expect(rows, err).To(HaveLen(1))
			return &rows[0]
		}
		g.Expect(inbox.Add(ctx, []Event{{ID: "a", Body: []byte("x")}})).To(Succeed())
		expired, current := claim(0), claim(0)
		g.Expect(current.Attempts).To(Equal(2))
		g.Expect(inbox.Renew(ctx, []*Row{current}, time.Hour)).To(Succeed())
		g.Expect(inbox.Claim(ctx, 9, 0)).To(BeEmpty())
		g.Expect(errors.Is(settle(expired, Done), ErrLeaseLost)).To(BeTrue())

		g.Expect(settle(current, Failed)).To(Succeed())
		g.Expect(inbox.List(ctx, Failed, 9)).To(ConsistOf(HaveField("LastError", "why")))
		g.Expect(inbox.Redrive(ctx, "a")).To(BeTrue())
		g.Expect(settle(current, Done)).To(MatchError(ErrLeaseLost))
		again := claim(time.Hour)
		g.Expect(again.Attempts).To(Equal(1))
		g.Expect(again.Body).To(BeEquivalentTo("x"))

		g.Expect(settle(again, Done)).To(Succeed())
		g.Expect(inbox.Redrive(ctx, "a")).To(BeFalse(), "a handled event must not run again")
		var kept int
		g.Expect(db.QueryRow(`SELECT length(body) FROM conform_inbox`).Scan(&kept)).To(Succeed())
		g.Expect(kept).To(BeZero())

		g.Expect(inbox.Prune(ctx, Done, time.Now().Add(-time.Hour))).To(Succeed())
		g.Expect(inbox.Count(ctx, Done)).To(BeEquivalentTo(1))
		g.Expect(inbox.Prune(ctx, Done, time.Now().Add(time.Hour))).To(Succeed())
		g.Expect(inbox.Count(ctx, Done)).To(BeZero())
	})
}
