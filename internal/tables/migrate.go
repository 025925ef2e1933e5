package tables

import (
	"context"
	"fmt"
	"io/fs"
	"path"

	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/webhook-conform/conform/reference/store"
)

// migrationLock is a PostgreSQL advisory lock ("conform" in ASCII), apart from the one that the application's
// own goose migrations take.
const migrationLock = 0x636f6e666f726d

// Migrate brings one set of tables, "inbox" or "outbox", up to date from migrations/<dialect>/<version>_<name>.sql.
// A released file is never edited. Each set has its own version table. Several processes may call it at once.
func Migrate(ctx context.Context, db *store.DB, set string, migrations fs.FS) error {
	if err := apply(ctx, db, "conform_"+set+"_version", migrations); err != nil {
		return fmt.Errorf("migrating the %s: %w", set, err)
	}
	return nil
}

func apply(ctx context.Context, db *store.DB, table string, migrations fs.FS) error {
	provider, err := newProvider(db, table, migrations)
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case current > latest:
		return fmt.Errorf("the database has schema version %d and this release knows only %d: upgrade conform", current, latest)
	case current == latest:
		return nil
	}
	if db.Dialect == store.SQLite {
		// goose has no lock for SQLite. A migration commits together with its version row,
		// so this index rolls back the loser of a race.
		if _, err := db.ExecContext(ctx, "CREATE UNIQUE INDEX IF NOT EXISTS "+table+"_once ON "+table+" (version_id)"); err != nil {
			return err
		}
	}
	for {
		_, err := provider.Up(ctx)
		if err == nil {
			return nil
		}
		reached, _, versionErr := provider.GetVersions(ctx)
		if versionErr != nil || reached == current {
			return err // nobody else made progress, so this was no race
		}
		current = reached
	}
}

func newProvider(db *store.DB, table string, migrations fs.FS) (*goose.Provider, error) {
	options := []goose.ProviderOption{goose.WithTableName(table), goose.WithDisableGlobalRegistry(true)}
	dialect := goose.DialectSQLite3
	switch db.Dialect {
	case store.SQLite:
	case store.PostgreSQL:
		locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(migrationLock), lock.WithLockTimeout(1, 300))
		if err != nil {
			return nil, err
		}
		dialect, options = goose.DialectPostgres, append(options, goose.WithSessionLocker(locker))
	default:
		return nil, fmt.Errorf("unknown dialect %q", db.Dialect)
	}
	files, err := fs.Sub(migrations, path.Join("migrations", string(db.Dialect)))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(dialect, db.DB, files, options...)
}
