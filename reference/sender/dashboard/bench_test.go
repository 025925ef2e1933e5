package dashboard_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/store"
)

// seeded has 100 endpoints of 10 tenants, with so many deliveries among them: 1% dead, 9% pending and the rest delivered.
func seeded(b *testing.B, dialect store.Dialect, rows int) (operator, tenant *visitor, endpoint string) {
	f := newFixture(b, pgtest.Location(b, dialect))
	for i := range 100 {
		endpoint = f.register(fmt.Sprint("tenant-", i%10), "/")
	}
	const count = `WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) `
	for _, statement := range []string{
		fmt.Sprintf(count, rows/10) + `INSERT INTO conform_outbox_events (id, tenant, type, version, created_at, body)
			SELECT 'evt_' || i, 'tenant-' || (i % 10), 'invoice.paid', 1, 1, '{}' FROM n`,
		fmt.Sprintf(count, rows) + `INSERT INTO conform_outbox_deliveries (event, endpoint, state, next_at)
			SELECT i / 100 * 10 + i % 10 + 1, i % 100 + 1, CASE WHEN i / 100 % 100 = 0 THEN 'dead' WHEN i / 100 % 100 < 10 THEN 'pending' ELSE 'delivered' END,
				CASE WHEN i / 100 % 100 BETWEEN 1 AND 9 THEN 1 END FROM n`,
	} {
		_, err := f.db.ExecContext(b.Context(), statement)
		f.must(err)
	}
	return f.signIn(operatorToken), f.signIn(f.token("tenant-9")), endpoint
}

// BenchmarkPages loads each page over a million deliveries and over 10,000. A ratio near 1 means that size costs nothing.
func BenchmarkPages(b *testing.B) {
	for name, dialect := range map[string]store.Dialect{"sqlite": store.SQLite, "postgres": store.PostgreSQL} {
		b.Run(name, func(b *testing.B) {
			var operators, tenants [2]*visitor
			var endpoints [2]string
			for i, rows := range []int{10_000, 1_000_000} {
				operators[i], tenants[i], endpoints[i] = seeded(b, dialect, rows)
			}
			for _, page := range []struct {
				name, path, holds string
				as                [2]*visitor
			}{
				{"endpoints", "", "100 endpoints", operators},
				{"all", "deliveries", "Older", operators},
				{"dead", "deliveries?state=dead", "Older", operators},
				{"tenant", "deliveries", "Older", tenants},
				{"endpoint-old", "deliveries?before=9000&endpoint=ID", "Older", tenants},
				{"event_id", "deliveries?event_id=evt_9", "invoice.paid", tenants},
				{"delivery", "delivery?id=100", "invoice.paid", tenants},
			} {
				b.Run(page.name, func(b *testing.B) {
					const loads = 10
					var spent [2]time.Duration
					for b.Loop() {
						for i := range 2 * loads {
							start := time.Now()
							if _, body := page.as[i%2].get(strings.Replace(page.path, "ID", endpoints[i%2], 1)); !strings.Contains(body, page.holds) {
								b.Fatal(body)
							}
							spent[i%2] += time.Since(start)
						}
					}
					b.ReportMetric(spent[1].Seconds()*1000/float64(loads*b.N), "ms/page")
					b.ReportMetric(float64(spent[0])/float64(spent[1]), "x-10k-rows")
				})
			}
		})
	}
}
