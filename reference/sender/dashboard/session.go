package dashboard

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/webhook-conform/conform/reference/sender"
)

const (
	cookieName     = "conform_dashboard"
	operatorPrefix = "operator."
	sessionLength  = 12 * time.Hour
)

func (d *dashboard) signedIn(serve func(visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scope, err := d.identify(r)
		switch {
		case err == nil:
			v := visit{w, r, scope}
			if err := serve(v); err != nil {
				d.fail(w, r, d.frame(v, ""), err)
			}
		case !errors.Is(err, sender.ErrNotFound):
			d.fail(w, r, frame{}, err)
		case d.Authenticate != nil:
			d.render(w, http.StatusForbidden, "problem", problemPage{frame{Title: "Not signed in"}, "Sign in to see your webhooks."})
		default:
			seeOther(w, "sign-in")
		}
	}
}

// identify returns the visitor's scope, or sender.ErrNotFound. A tenant's cookie holds its token, so revoking that ends the session.
func (d *dashboard) identify(r *http.Request) (sender.Scope, error) {
	if d.Authenticate != nil {
		if scope, ok := d.Authenticate(r); ok {
			return scope, nil
		}
		return sender.Scope{}, sender.ErrNotFound
	}
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return sender.Scope{}, sender.ErrNotFound
	}
	session, isOperator := strings.CutPrefix(cookie.Value, operatorPrefix)
	if !isOperator {
		return d.sender.Authenticate(r.Context(), cookie.Value)
	}
	seconds, _, _ := strings.Cut(session, ".")
	until, _ := strconv.ParseInt(seconds, 10, 64)
	if d.OperatorToken == "" || time.Now().Unix() >= until || !same(cookie.Value, d.operatorSession(until)) {
		return sender.Scope{}, sender.ErrNotFound
	}
	return sender.AllTenants(), nil
}

// operatorSession stands in for the operator's token, which opens the whole API and never expires:
// a browser sends a cookie to every port of a host. Any process that has the token can check it.
func (d *dashboard) operatorSession(until int64) string {
	mac := hmac.New(sha256.New, []byte(d.OperatorToken))
	fmt.Fprintf(mac, "dashboard session until %d", until)
	return fmt.Sprintf("%s%d.%x", operatorPrefix, until, mac.Sum(nil))
}

// same compares secrets in a time that shows neither their content nor their length.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

func (d *dashboard) signInPage(w http.ResponseWriter, _ *http.Request) {
	d.render(w, http.StatusOK, "sign-in", problemPage{Title: "Sign in"})
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	session := strings.TrimSpace(r.PostFormValue("token"))
	if d.OperatorToken != "" && same(session, d.OperatorToken) {
		session = d.operatorSession(time.Now().Add(sessionLength).Unix())
	} else if _, err := d.sender.Authenticate(r.Context(), session); errors.Is(err, sender.ErrNotFound) {
		d.render(w, http.StatusForbidden, "sign-in", problemPage{frame{Title: "Sign in"}, "That token is wrong, has expired or was revoked."})
		return
	} else if err != nil {
		d.fail(w, r, frame{}, err)
		return
	}
	setSession(w, r, session, int(sessionLength.Seconds()))
	seeOther(w, "./")
}

func (d *dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	setSession(w, r, "", -1)
	seeOther(w, "sign-in")
}

// setSession gives the cookie no path, so the browser keeps it to the folder where the dashboard is mounted.
func setSession(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// Origin shows HTTPS even behind a proxy that ends it.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}
