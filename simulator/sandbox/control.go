package sandbox

import (
	"embed"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/webhook-conform/conform/internal/ui"
)

var (
	//go:embed page/index.html page/*.js openapi.yaml
	files embed.FS
	//go:embed page/page.css
	pageCSS string
)

// A route is one operation of the control API. A test holds this table to openapi.yaml.
type route struct {
	pattern    string
	parameters string // that its query may have
	serve      func(http.ResponseWriter, *http.Request) error
}

func (s *Sandbox) routes() []route {
	const filters = "endpoint event path status signature q attempts ended restored"
	return []route{
		{"GET /api/sandbox", "", s.describe},
		{"GET /api/endpoints", "", s.listEndpoints},
		{"GET /api/endpoints/{name}", "", s.getEndpoint},
		{"PUT /api/endpoints/{name}", "", s.putEndpoint},
		{"PATCH /api/endpoints/{name}", "", s.patchEndpoint},
		{"DELETE /api/endpoints/{name}", "", s.deleteEndpoint},
		{"GET /api/requests", filters + " cursor limit wait count", s.listRequests},
		{"DELETE /api/requests", "", s.clearRequests},
		{"GET /api/requests/{seq}", "", s.getRequest},
		{"GET /api/requests/{seq}/view", "", s.viewRequest},
		{"GET /api/requests/{seq}/raw", "", s.rawRequest},
		{"GET /api/requests/{seq}/body", "", s.requestBody},
		{"POST /api/requests/{seq}/replay", "", s.replay},
		{"GET /api/events", filters + " revision limit wait", s.listEvents},
		{"POST /api/send", "", s.send},
		{"GET /api/journal", filters, s.exportJournal},
		{"POST /api/journal", "", s.importJournal},
		{"GET /api/dns", "", s.listNames},
		{"PUT /api/dns/{name}", "", s.putName},
		{"DELETE /api/dns/{name}", "", s.deleteName},
		{"POST /api/dns/{name}/flip", "", s.flipName},
		{"GET /api/dns/queries", "name cursor limit wait count", s.listQueries},
		{"DELETE /api/dns/queries", "", s.clearQueries},
		{"GET /api/trap", "cursor limit wait count", s.listHits},
	}
}

func (s *Sandbox) handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range s.routes() {
		known := strings.Fields(route.parameters)
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			// A filter that is mistyped, or comes from an unset variable, would otherwise match everything, and pass someone's test.
			query, err := url.ParseQuery(r.URL.RawQuery)
			for name, values := range query {
				switch {
				case !slices.Contains(known, name):
					err = fmt.Errorf("unknown parameter %q; here there are %v", name, known)
				case len(values) > 1:
					err = fmt.Errorf("%s is given more than once", name)
				case values[0] == "" && name != "q" && name != "cursor":
					err = fmt.Errorf("%s is empty", name)
				}
			}
			if denied := s.authorise(r); denied != nil {
				w.Header().Set("WWW-Authenticate", "Bearer")
				err = denied
			}
			if err == nil {
				err = route.serve(w, r)
			}
			if err != nil {
				fail(w, err)
			}
		})
	}
	// The page's own files hold no data, and it must load in order to ask for the token.
	for pattern, name := range map[string]string{"/{$}": "page/index.html", "/openapi.yaml": "openapi.yaml"} {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) })
	}
	mux.Handle("GET /page/{script}", http.FileServerFS(files))
	mux.Handle("GET /page.css", ui.Stylesheet(pageCSS))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ui.Secure(w.Header(), ui.AppPolicy)
		if err := s.checkOrigin(r); err != nil {
			fail(w, err)
			return
		}
		mux.ServeHTTP(w, r)
	})
}
