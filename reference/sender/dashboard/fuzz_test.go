package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/internal/pgtest"
	"github.com/webhook-conform/conform/reference/sender/dashboard"
	"github.com/webhook-conform/conform/reference/store"
)

// No filter, cursor or cookie breaks a page, adds markup to it, or shows another tenant's data.
func FuzzVisit(f *testing.F) {
	setUp := newFixture(f, pgtest.Location(f, store.SQLite))
	setUp.emit("us", setUp.register("us", "/"), "ours")
	setUp.emit("them", setUp.register("them", "/classified"), "classified")
	pages, token := dashboard.New(setUp.sender, dashboard.Options{OperatorToken: operatorToken}), setUp.token("us")
	f.Add("id=2&before=9223372036854775807&skip=1&state=pending&redriven=1000", "operator.9999999999.00")
	f.Add("id=-1&event_id=<script>&search=%22><script>&endpoint=%00", "cft_")
	f.Fuzz(func(t *testing.T, query, cookie string) {
		for _, path := range []string{"/", "/deliveries", "/delivery", "/payload"} {
			for _, session := range []string{token, cookie} {
				r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
				r.URL.RawQuery = query
				r.Header.Set("Cookie", "conform_dashboard="+session)
				pages.ServeHTTP(w, r)
				page := w.Body.String()
				if w.Code >= 500 || session != token && w.Code != http.StatusSeeOther || strings.Contains(page, "<script") ||
					strings.Contains(page, "classified") && !strings.Contains(query, "classified") {
					t.Errorf("%s: %d\n%s", path, w.Code, page)
				}
			}
		}
	})
}
