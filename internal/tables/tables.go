// Package tables holds what the inbox and the outbox share: migration, and pieces of SQL.
package tables

import (
	"fmt"

	"github.com/webhook-conform/conform/internal/bodies"
	"github.com/webhook-conform/conform/reference/store"
)

// SkipLocked ends a SELECT whose rows no other transaction may take. SQLite's single writer needs no such clause.
func SkipLocked(db *store.DB) string {
	if db.Dialect == store.PostgreSQL {
		return " FOR UPDATE SKIP LOCKED"
	}
	return ""
}

// Among is IN, spelled so that PostgreSQL runs the subquery once and then looks its rows up.
func Among(db *store.DB, subquery string) string {
	if db.Dialect == store.PostgreSQL {
		return "= ANY (ARRAY(" + subquery + "))"
	}
	return "IN (" + subquery + ")"
}

// IfSmall selects a body, or NULL in place of a large one, so that a claim of many rows takes little memory.
func IfSmall(column string) string {
	return fmt.Sprintf("CASE WHEN length(%s) <= %d THEN %[1]s END", column, bodies.Small)
}
