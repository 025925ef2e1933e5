package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/webhook-conform/conform/internal/schemefile"
	"github.com/webhook-conform/conform/internal/senderservice"
	"github.com/webhook-conform/conform/reference/sender"
)

func referenceSenderCommand() *cobra.Command {
	var (
		options senderservice.Options
		scheme  string
	)
	config, policy := &options.Sender, &options.Sender.Policy
	cmd := &cobra.Command{
		Use:   "sender",
		Short: "Deliver webhooks from a durable outbox, behind an HTTP API",
		Long: `Runs the reference sender. Your application posts events to its API, and each is signed and delivered
at least once to the endpoints that subscribe to it. Several senders can share one PostgreSQL database.

Each flag can also be set in the environment: --retry-after-max is CONFORM_SENDER_RETRY_AFTER_MAX.`,
		Example: `  conform reference sender --sandbox
  conform reference sender --db /var/lib/conform/sender.db --token-file sender.token
  conform reference sender --db postgres://app@db/app --listen :9000 --schedule 1m,10m,1h,8h`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := senderFlagsFromEnvironment(cmd.Flags()); err != nil {
				return err
			}
			if config.Scheme, err = schemefile.Load(scheme); err != nil {
				return err
			}
			if policy.Jitter == 0 {
				policy.Jitter = sender.NoJitter
			}
			options.Log = cmd.ErrOrStderr()
			service, err := senderservice.Start(cmd.Context(), options)
			if err != nil {
				return err
			}
			service.Announce(cmd.OutOrStdout())
			return errors.Join(service.Wait(cmd.Context()), service.Close())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&options.Sandbox, "sandbox", false, "set up to be certified, on loopback only, and print the command that does so")
	flags.StringVar(&options.Listen, "listen", senderservice.DefaultListen, "`address` of the API and the dashboard")
	flags.StringVar(&options.TLSCert, "tls-cert", "", "serve HTTPS with this certificate `file`")
	flags.StringVar(&options.TLSKey, "tls-key", "", "the certificate's key `file`")
	flags.StringVar(&options.Database, "db", "", "SQLite `file` or postgres:// URL, whose password may be in PGPASSWORD (default "+senderservice.DefaultDatabase+")")
	flags.StringVar(&options.Token, "token", "", "the operator's `token` for the API")
	flags.StringVar(&options.TokenFile, "token-file", "", "read the token from a `file` (default "+senderservice.DefaultTokenFile+", made if it is missing)")
	flags.StringVar(&scheme, "scheme", "standard", "signature scheme of endpoints that name none: a `name` or a file")

	flags.DurationVar(&policy.Timeout, "timeout", 0, "limit on one attempt (default 15s)")
	flags.DurationVar(&policy.ConnectTimeout, "connect-timeout", 0, "limit on the look-up and the connection (default 5s)")
	flags.DurationSliceVar(&policy.Schedule, "schedule", nil, "`gaps` between attempts, such as 1m,10m,1h (default: from 5s, tripling up to 8h)")
	flags.Lookup("schedule").DefValue = ""
	flags.Float64Var(&policy.Jitter, "jitter", 0.2, "the `share` by which a gap may differ either way")
	flags.IntVar(&policy.Attempts, "attempts", 0, "attempts before a delivery is dead (default 20, or as many as --schedule has room for)")
	flags.DurationVar(&policy.Horizon, "horizon", 0, "how long after the first attempt another may be due (default 72h)")
	flags.DurationVar(&policy.RetryAfterMax, "retry-after-max", 0, "cap on the wait that an endpoint may ask for (default 1h)")
	flags.BoolVar(&policy.RetryClientErrors, "retry-client-errors", false, "also retry 4xx answers, except 410, and redirects that were not followed")
	flags.IntVar(&config.EndpointConcurrency, "endpoint-concurrency", 0, "open requests to one endpoint (default 32)")
	flags.IntVar(&config.Concurrency, "concurrency", 0, "open requests shared among endpoints (default 1024)")

	flags.StringSliceVar(&options.Allow, "allow", nil, "`addresses` or prefixes that may be reached though they are not public")
	flags.StringSliceVar(&options.AllowHTTP, "allow-http", nil, "`addresses` or prefixes that may be reached without TLS (in a sandbox, those of --allow)")
	flags.IntVar(&config.Guard.MaxRedirects, "redirects", 0, "redirects to follow, each checked afresh")
	flags.StringVar(&options.DNS, "dns", "", "resolve names through this `address:port`")
	flags.StringVar(&options.Proxy, "proxy", "", "`URL` of an egress proxy; proxy variables are ignored")
	flags.BoolVar(&config.Guard.ProxyResolves, "proxy-resolves", false, "leave names to the proxy, which must then refuse internal addresses itself")
	flags.StringVar(&options.CAFile, "ca", "", "trust only the certificate authorities in this PEM `file`")
	flags.StringVar(&options.CADir, "ca-dir", "", "in a sandbox, the `folder` of the test CA to trust, from when it exists (default "+senderservice.SandboxCADir+")")

	flags.DurationVar(&config.Retention, "retention", 0, "how long finished deliveries are kept (default 720h)")
	flags.DurationVar(&config.DigestInterval, "digest-interval", 0, "how often tenants are told of dead deliveries; -1s is never (default 24h)")
	flags.StringVar(&options.DigestCommand, "digest-cmd", "", "also run this `command` for each digest, with its JSON on standard input")
	flags.StringVar(&options.LogFile, "log", "", "append the log to this `file`, in place of standard error")
	flags.BoolVar(&options.Verbose, "verbose", false, "log successful attempts too")
	cmd.MarkFlagsMutuallyExclusive("token", "token-file")
	return cmd
}

func senderFlagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	tokenGiven := flags.Changed("token-file")
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "CONFORM_SENDER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && (flag.Name != "token" || !tokenGiven) {
			if bad := flag.Value.Set(value); bad != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, bad))
			}
		}
	})
	return err
}
