package sender_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/sender/guard"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/reference/store/connect"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fatal := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}

	// An integrator's endpoint: it answers the challenge, and verifies events.
	secret, _ := signature.Standard.GenerateSecret()
	verifier, err := signature.Standard.NewVerifier(secret)
	fatal(err)
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := signature.Request{Header: r.Header, Body: body}
		if answer, ok := verifier.Answer(request, time.Now()); ok {
			answer.Write(w)
		} else if verified, err := verifier.Verify(request, time.Now()); err == nil {
			fmt.Println("received", verified.EventID())
			stop()
		}
	}))
	defer endpoint.Close()

	dir, err := os.MkdirTemp("", "example")
	fatal(err)
	defer os.RemoveAll(dir)
	db, err := connect.Open(ctx, filepath.Join(dir, "app.db"))
	fatal(err)
	defer db.Close()

	// Only this example needs to reach loopback. The zero Config allows HTTPS to public addresses.
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	s, err := sender.New(ctx, db, sender.Config{Guard: guard.Options{Allow: loopback, AllowHTTP: loopback}, Logger: slog.New(slog.DiscardHandler)})
	fatal(err)
	_, err = s.Register(ctx, sender.Registration{Tenant: "acme", URL: endpoint.URL, Types: []string{"invoice.paid"}, Secret: secret})
	fatal(err)

	fatal(db.Write(ctx, func(tx *sql.Tx) error {
		// The application's own changes go in the same transaction.
		_, err := s.Enqueue(ctx, tx, sender.Event{ID: "paid-42", Tenant: "acme", Type: "invoice.paid", Data: json.RawMessage(`{"id":42}`)})
		return err
	}))
	fatal(s.Run(ctx))
	// Output: received paid-42
}
