package connect_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/inbox"
	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/store/connect"
)

func TestSQLiteIsDurableAndPrivateUnderAnyName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a b#%41é.db")
	db := pgtest.Open(t, path)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "busy_timeout": "10000"} {
		var got string
		if err := db.QueryRow("PRAGMA " + pragma).Scan(&got); err != nil || got != want {
			t.Errorf("%s is %q (%v), want %q", pragma, got, err, want)
		}
	}
	if err := inbox.Migrate(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{path, path + "-wal"} {
		info, err := os.Stat(name)
		if err != nil {
			t.Fatal(err)
		}
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestErrorsNameTheCauseAndNoPassword(t *testing.T) {
	dir := t.TempDir()
	text := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(text, []byte(strings.Repeat("not a database\n", 100)), 0o600); err != nil {
		t.Fatal(err)
	}
	for location, want := range map[string]string{
		"":                                      "path of a SQLite file",
		":memory:":                              "path of a SQLite file",
		"mysql://u:hunter2@127.0.0.1/db":        "postgres:// URL",
		"host=127.0.0.1 password=hunter2":       "postgres:// URL",
		"postgres:/u:hunter2@127.0.0.1/db":      "postgres:// URL",
		"postgres://u:hunter2%zz@127.0.0.1/db":  "not valid",
		"postgres://127.0.0.1:1/hunter2@db":     "percent-encode",
		"POSTGRES://u:hunter2@/db?host=" + dir:  "connecting to PostgreSQL",
		filepath.Join(dir, "missing", "app.db"): "missing",
		text:                                    "not a database",
	} {
		_, err := connect.Open(t.Context(), location)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v, want %q and no password", location, err, want)
		}
	}
}
