package tables_test

import (
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/store/connect"
)

func TestProcessesThatStartTogetherMigrateOnce(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, location string) {
		var group errgroup.Group
		for range 4 {
			group.Go(func() error {
				db, err := connect.Open(t.Context(), location)
				if err != nil {
					return err
				}
				defer db.Close()
				return inbox.Migrate(t.Context(), db)
			})
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		db := pgtest.Open(t, location)
		var applied int
		if err := db.QueryRow(`SELECT count(*) FROM conform_inbox_version WHERE version_id = 1`).Scan(&applied); err != nil || applied != 1 {
			t.Fatalf("the first migration was applied %d times (%v)", applied, err)
		}

		if _, err := db.Exec(`INSERT INTO conform_inbox_version (version_id, is_applied) VALUES (999, true)`); err != nil {
			t.Fatal(err)
		}
		if err := inbox.Migrate(t.Context(), db); err == nil || !strings.Contains(err.Error(), "upgrade conform") {
			t.Fatalf("a schema from a later release gave %v", err)
		}
	})
}
