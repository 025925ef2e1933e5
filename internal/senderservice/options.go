package senderservice

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/webhook-conform/conform/internal/loopback"
	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/sender/guard"
)

// Defaults of the service, and of its sandbox.
const (
	DefaultListen    = "127.0.0.1:9000"
	DefaultDatabase  = "conform-sender.db"
	DefaultTokenFile = "conform-sender.token"

	SandboxToken = "conform-sandbox-token"
	sandboxAllow = "127.0.0.2"
	sandboxDNS   = "127.0.0.1:5354"
	SandboxCADir = "conform-ca"
)

const shortestToken = 16

// Options sets up a Service.
type Options struct {
	// Sandbox adds the test hooks, gives what is unset below its Sandbox value and a short policy,
	// and keeps the database and the log in a temporary folder unless they are named.
	Sandbox bool
	// Listen is the API's address. With a certificate and key, it speaks HTTPS.
	Listen, TLSCert, TLSKey string
	// Database is the path of a SQLite file, or a postgres:// URL.
	Database string
	// Token is the operator's. If it is empty, TokenFile is read. If that is too, DefaultTokenFile is read, or made.
	Token, TokenFile string

	// Allow lists addresses and prefixes that may be reached though they are not public.
	// AllowHTTP lists those that may be reached without TLS.
	Allow, AllowHTTP []string
	// DNS is the resolver's address, and Proxy the URL of an egress proxy.
	DNS, Proxy string
	// CAFile replaces the system's certificate authorities. So does ca.pem in a sandbox's CADir, from when it exists.
	CAFile, CADir string

	// DigestCommand gets each digest as JSON on its standard input.
	DigestCommand string

	// The log is appended to LogFile, or else written to Log.
	LogFile string
	Log     io.Writer
	Verbose bool

	// Sender's Guard is completed from the fields above, and its Logger is replaced.
	Sender sender.Config
}

// fillSandbox sets what is still unset to what the file from `conform init sender` expects.
func (o *Options) fillSandbox() {
	o.Verbose = true
	if o.TokenFile == "" {
		o.Token = cmp.Or(o.Token, SandboxToken)
	}
	if o.Allow == nil {
		o.Allow = []string{sandboxAllow}
	}
	if o.AllowHTTP == nil {
		o.AllowHTTP = o.Allow
	}
	o.DNS, o.CADir = cmp.Or(o.DNS, sandboxDNS), cmp.Or(o.CADir, SandboxCADir)
	p := &o.Sender.Policy
	p.Timeout, p.RetryAfterMax = cmp.Or(p.Timeout, time.Second), cmp.Or(p.RetryAfterMax, 10*time.Second)
	if p.Schedule == nil {
		p.Schedule = []time.Duration{200 * time.Millisecond, 400 * time.Millisecond, 800 * time.Millisecond}
	}
}

// checkListen keeps a sandbox with the published token to this machine.
func (o *Options) checkListen() error {
	host, _, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return fmt.Errorf("--listen needs a host and a port, such as %s: %w", DefaultListen, err)
	}
	if o.Token == SandboxToken && !loopback.Host(host) {
		return errors.New("everyone knows the sandbox's token, so it listens on loopback only; in a container, give it a token of its own")
	}
	if (o.TLSCert == "") != (o.TLSKey == "") {
		return errors.New("--tls-cert and --tls-key go together")
	}
	return nil
}

func (o *Options) loadToken() (err error) {
	if o.Token == "" && o.TokenFile == "" {
		o.TokenFile = DefaultTokenFile
		if _, err := os.Stat(o.TokenFile); errors.Is(err, fs.ErrNotExist) {
			if err := os.WriteFile(o.TokenFile, []byte("cfo_"+rand.Text()+"\n"), 0o600); err != nil {
				return fmt.Errorf("making a token: %w", err)
			}
		}
	}
	if o.Token == "" {
		if o.Token, err = userfile.Secret(o.TokenFile); err != nil {
			return err
		}
	}
	if len(o.Token) < shortestToken {
		return fmt.Errorf("the token needs at least %d characters", shortestToken)
	}
	return nil
}

func (o *Options) completeGuard() (err error) {
	g := &o.Sender.Guard
	if g.Allow, err = prefixes("--allow", o.Allow); err != nil {
		return err
	}
	if g.AllowHTTP, err = prefixes("--allow-http", o.AllowHTTP); err != nil {
		return err
	}
	if o.DNS != "" {
		if _, err := netip.ParseAddrPort(o.DNS); err != nil {
			return fmt.Errorf("--dns needs an address and a port, such as %s", sandboxDNS)
		}
		g.Resolver = guard.ResolverAt(o.DNS)
	}
	if o.Proxy != "" {
		// The parser's error would quote the proxy's password.
		if g.Proxy, err = url.Parse(o.Proxy); err != nil || g.Proxy.Host == "" || g.Proxy.Scheme != "http" && g.Proxy.Scheme != "https" {
			return errors.New("--proxy needs an http:// or https:// URL")
		}
	}
	if o.CADir != "" && !o.Sandbox {
		return errors.New("--ca-dir is for --sandbox; use --ca")
	}
	if o.CAFile != "" {
		roots, err := userfile.Roots(o.CAFile)
		g.RootCAs = roots
		return err
	}
	return nil
}

func prefixes(flag string, texts []string) (list []netip.Prefix, err error) {
	for _, text := range texts {
		prefix, err := guard.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		list = append(list, prefix)
	}
	return list, nil
}
