package receiverservice

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/webhook-conform/conform/internal/loopback"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
)

// The defaults of [Options].
const (
	DefaultListen   = "127.0.0.1:8080"
	DefaultPath     = "/webhook"
	DefaultDatabase = "conform-receiver.db"
)

// Options sets up a service. For a sandbox, the zero value of every other field works.
type Options struct {
	// Config goes to the receiver, except for its DB, Logger and Handlers. Scheme defaults to standard, and Source
	// to the scheme's name.
	Config receiver.Config

	Listen, Path string
	// Database is a SQLite path or a PostgreSQL URL. A sandbox's default is a temporary file.
	Database string
	// Forward is a URL, and Exec a shell command, to give each event to.
	Forward, Exec string
	// Types and Versions choose the events to handle. The default type is any; in a sandbox, that of the scheme's
	// default event.
	Types, Versions []string

	// The log goes to both of these, if they are set.
	Log     io.Writer
	LogFile string

	// Sandbox adds known secrets, quick retries, a toy application and its probes, and a replica.
	Sandbox bool

	secrets                Secrets
	ownSecret, ownPrevious bool // the user gave them
	call                   func(context.Context, receiver.Event) error
}

// Secrets are a sandbox's signing secrets. Current and Previous are accepted, and Retired is not.
type Secrets struct{ Current, Previous, Retired signature.Secret }

// sandboxSecrets returns the secrets of a sandbox that was given none. They are always the same, and so no secret at
// all, except that key pairs are made afresh.
func sandboxSecrets(scheme *signature.Scheme) Secrets {
	known := func(name string) signature.Secret {
		if scheme.Asymmetric() {
			private, _ := scheme.GenerateSecret()
			return private
		}
		key, definition := sha256.Sum256([]byte("conform sandbox "+name)), scheme.Definition()
		text := hex.EncodeToString(key[:16])
		if definition.Key == "base64" {
			text = base64.StdEncoding.EncodeToString(key[:24])
		}
		return signature.Secret(definition.SecretPrefix + text)
	}
	return Secrets{known("current"), known("previous"), known("retired")}
}

func (o Options) resolved() (Options, error) {
	c := &o.Config
	c.Scheme = cmp.Or(c.Scheme, signature.Standard)
	c.Source = cmp.Or(c.Source, c.Scheme.Name())
	o.Listen, o.Path = cmp.Or(o.Listen, DefaultListen), cmp.Or(o.Path, DefaultPath)
	switch {
	case !strings.HasPrefix(o.Path, "/") || strings.ContainsAny(o.Path, "?#"):
		return o, fmt.Errorf("--path must be a plain path, such as %s", DefaultPath)
	case o.Forward != "" && o.Exec != "":
		return o, errors.New("give --forward or --exec, not both")
	case o.Forward != "":
		forwarder, err := newForwarder(o.Forward)
		if err != nil {
			return o, err
		}
		o.call = forwarder.call
	case o.Exec != "":
		o.call = runCommand(o.Exec)
	}
	if o.Sandbox {
		return o.sandboxed()
	}
	if c.Secret == "" {
		return o, errors.New("no secret is set: use CONFORM_SECRET or --secret-file, or try --sandbox")
	}
	if c.PreviousSecret != "" && c.PreviousUntil.IsZero() {
		return o, errors.New("the previous secret needs --previous-until, the time at which it stops working")
	}
	if c.Scheme.Facts().SignsURL && c.PublicURL == "" {
		return o, fmt.Errorf("%s signs the URL: set --public-url to the address that the provider was given", c.Scheme)
	}
	if _, err := receiver.Middleware(*c); err != nil {
		return o, err // found before a database is created
	}
	o.Database = cmp.Or(o.Database, DefaultDatabase)
	if len(o.Types) == 0 {
		o.Types = []string{receiver.AnyType}
	}
	return o, nil
}

func (o Options) sandboxed() (Options, error) {
	if host, _, _ := net.SplitHostPort(o.Listen); !loopback.Host(host) {
		return o, fmt.Errorf("--sandbox has known secrets and open test hooks, so it listens only on loopback, such as %s", DefaultListen)
	}
	c := &o.Config
	o.secrets, o.ownSecret, o.ownPrevious = sandboxSecrets(c.Scheme), c.Secret != "", c.PreviousSecret != ""
	c.Secret, c.PreviousSecret = cmp.Or(c.Secret, o.secrets.Current), cmp.Or(c.PreviousSecret, o.secrets.Previous)
	o.secrets.Current, o.secrets.Previous = c.Secret, c.PreviousSecret
	if c.PreviousUntil.IsZero() {
		c.PreviousUntil = time.Now().AddDate(0, 1, 0)
	}
	c.Lease = cmp.Or(c.Lease, 3*time.Second)
	c.Retry = receiver.Retry{Attempts: cmp.Or(c.Retry.Attempts, 100), FirstGap: 100 * time.Millisecond, MaxGap: time.Second}
	if len(o.Types) == 0 {
		o.Types = []string{c.Scheme.Definition().Event.Type}
	}
	return o, nil
}

// works reports whether there is anything to do with an event. If not, events are stored and wait.
func (o Options) works() bool { return o.Sandbox || o.call != nil }
