package receiver_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
)

func TestFailuresRollBackThenShowAndRedrive(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		var mended atomic.Bool
		apply := func(ctx context.Context, tx *sql.Tx, event receiver.Event) error {
			switch err := credit(ctx, tx, event); {
			case err != nil || mended.Load():
				return err
			case event.ID == "flaky" && event.Attempt == 1, event.ID == "broken":
				return errors.New("no luck \x00\xff")
			case event.ID == "panics":
				panic("oops")
			case event.ID == "hopeless":
				return receiver.Permanent(errors.New("never"))
			}
			return nil
		}
		a := newApp(t, location, receiver.Config{Retry: receiver.Retry{Attempts: 3}, Handlers: handling(receiver.Handler{Apply: apply})})
		all := []string{"fine", "flaky", "broken", "panics", "hopeless"}
		for _, id := range all {
			a.Expect(a.post(id, invoice(1))).To(Equal(http.StatusOK))
		}
		a.Expect(a.work().effects()).To(ConsistOf("fine", "flaky"))
		failed := func(id string, attempts int, reason string) OmegaMatcher {
			return And(HaveField("ID", id), HaveField("Attempts", attempts), HaveField("LastError", ContainSubstring(reason)))
		}
		a.Expect(a.List(t.Context(), receiver.Failed, 9)).To(ConsistOf(
			failed("broken", 3, "no luck"), failed("panics", 3, "oops"), failed("hopeless", 1, "never")))

		mended.Store(true)
		a.Expect(a.RedriveFailed(t.Context())).To(BeEquivalentTo(3))
		a.Expect(a.effects()).To(ConsistOf(all))
	})
}

func TestAStalledCallKeepsItsLeaseAndBlocksNothing(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		var calls atomic.Int32
		release := make(chan struct{})
		call := func(_ context.Context, event receiver.Event) error {
			if event.ID == "slow" {
				calls.Add(1)
				<-release
			}
			return nil
		}
		a := newApp(t, location, receiver.Config{Lease: 3 * time.Second, Handlers: handling(receiver.Handler{Call: call, Apply: credit})}).work()
		a.Expect(a.post("slow", invoice(1))).To(Equal(http.StatusOK))
		a.Eventually(calls.Load).Should(BeEquivalentTo(1))
		leased, _, err := inbox.Of(a.db, "shop").NextDue(t.Context())
		a.Expect(err).To(Succeed())

		a.Expect(a.post("slow", invoice(1))).To(Equal(http.StatusOK))
		a.Expect(a.post("quick", invoice(1))).To(Equal(http.StatusOK))
		a.Eventually(a.count(receiver.Done)).Should(BeEquivalentTo(1))
		a.Eventually(func() (time.Time, error) {
			due, _, err := inbox.Of(a.db, "shop").NextDue(t.Context())
			return due, err
		}).Should(BeTemporally(">", leased))
		close(release)
		a.Expect(a.effects()).To(ConsistOf("slow", "quick"))
		a.Expect(calls.Load()).To(BeEquivalentTo(1))
	})
}

func TestEventsOfADeadWorkerAreTakenOverButNotForEver(t *testing.T) {
	t.Parallel()
	a := newApp(t, sqlite(t), receiver.Config{Retry: receiver.Retry{Attempts: 2}})
	for _, id := range []string{"killer", "orphan"} {
		a.Expect(a.post(id, invoice(1))).To(Equal(http.StatusOK))
		a.Expect(inbox.Of(a.db, "shop").Claim(t.Context(), 9, 0)).NotTo(BeEmpty())
	}
	a.Expect(a.work().effects()).To(ConsistOf("orphan"))
	a.Expect(a.List(t.Context(), receiver.Failed, 9)).To(ConsistOf(HaveField("LastError", ContainSubstring("never ended"))))
}

func TestTheHighestVersionWinsInAnyOrder(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		save := func(ctx context.Context, tx *sql.Tx, event receiver.Event) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO objects VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET version = excluded.version`,
				event.Type+event.ObjectID, gjson.GetBytes(event.Body, "data.version").Int())
			return err
		}
		a := newApp(t, location, receiver.Config{Handlers: handling(receiver.Handler{Apply: credit, Save: save})})
		a.Expect(a.db.Exec(`CREATE TABLE objects (id TEXT PRIMARY KEY, version INTEGER)`)).Error().To(Succeed())
		want, sent := map[string]int{}, 0
		for seed := range 20 {
			// An invoice and a customer share each id.
			for i, kind := range []string{"invoice.paid", "customer.updated"} {
				versions := rapid.SliceOfN(rapid.IntRange(0, 9), 1, 5).Example(2*seed + i)
				want[fmt.Sprint(kind, seed)] = slices.Max(versions)
				for _, version := range versions {
					sent++
					a.Expect(a.post(fmt.Sprint(sent), fmt.Sprintf(`{"type":%q,"data":{"id":%d,"version":%d}}`, kind, seed, version))).To(Equal(http.StatusOK))
				}
			}
		}
		a.Expect(a.work().effects()).To(HaveLen(sent), "a late event still has its effect")
		for id, version := range want {
			var got int
			a.Expect(a.db.QueryRow(`SELECT version FROM objects WHERE id = $1`, id).Scan(&got)).To(Succeed())
			a.Expect(got).To(Equal(version), id)
		}
	})
}

func TestOldIDsAreForgottenOnlyWhereAReplayWouldBeStale(t *testing.T) {
	t.Parallel()
	for scheme, kept := range map[*signature.Scheme]int{signature.Standard: 0, signature.Spatie: 1} {
		a := newApp(t, sqlite(t), receiver.Config{Scheme: scheme})
		a.Expect(a.post("old", invoice(1))).To(Equal(http.StatusOK))
		a.Expect(a.db.Exec(`UPDATE conform_inbox SET state = 'done', due_at = 0`)).Error().To(Succeed())
		a.Expect(receiver.Prune(a.Receiver, t.Context())).To(Succeed())
		a.Expect(a.count(receiver.Done)()).To(BeEquivalentTo(kept), scheme.Name())
	}
}
