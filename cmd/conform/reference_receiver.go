package main

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/internal/schemefile"
	"github.com/webhook-conform/conform/reference/receiver"
	"github.com/webhook-conform/conform/reference/signature"
)

func referenceReceiverCommand() *cobra.Command {
	var (
		options          receiverservice.Options
		scheme, previous string
		secret           *secretFlags
	)
	config := &options.Config
	cmd := &cobra.Command{
		Use:   "receiver",
		Short: "Verify, store and deduplicate webhooks, and pass each event to your application",
		Long: `Runs the reference receiver. It acknowledges an event once it is durable, and then gives it to a URL or
a command, with retries. That happens at least once: use the event's id as an idempotency key.`,
		Example: `  conform reference receiver --sandbox
  conform reference receiver --scheme stripe --secret-file stripe.key --forward http://127.0.0.1:3000/events
  conform reference receiver --scheme github --secret-file github.key --type push --exec ./deploy.sh`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Scheme, err = schemefile.Load(scheme); err != nil {
				return err
			}
			if config.Secret, err = secret.optional(); err != nil {
				return err
			}
			config.PreviousSecret = signature.Secret(cmp.Or(previous, os.Getenv("CONFORM_PREVIOUS_SECRET")))
			if options.LogFile == "" {
				options.Log = cmd.ErrOrStderr()
			}
			service, err := receiverservice.Start(cmd.Context(), options)
			if err != nil {
				return err
			}
			defer service.Close()
			service.Announce(cmd.OutOrStdout(), scheme)
			return service.Wait(cmd.Context())
		},
	}
	shared := cmd.PersistentFlags()
	shared.StringVar(&options.Database, "db", "", "SQLite `file` or postgres:// URL, whose password may be in PGPASSWORD (default "+receiverservice.DefaultDatabase+")")
	shared.StringVar(&config.Source, "source", "", "`name` of this endpoint's events in the database (default: the scheme's name)")

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&options.Sandbox, "sandbox", false, "set up to be certified, on loopback only, and print the command that does so")
	flags.StringVar(&options.Listen, "listen", receiverservice.DefaultListen, "`address` to listen on")
	flags.StringVar(&options.Path, "path", receiverservice.DefaultPath, "`path` that takes webhooks")
	flags.StringVar(&scheme, "scheme", "standard", "signature scheme: a `name` or a file")
	secret = addSecretFlags(cmd, "the `secret` or public key")
	flags.StringVar(&previous, "previous-secret", "", "a `secret` that is being replaced (or CONFORM_PREVIOUS_SECRET)")
	flags.TimeVar(&config.PreviousUntil, "previous-until", time.Time{}, []string{time.RFC3339, time.DateOnly},
		"when the previous secret stops working: an RFC 3339 `time`, or a date (00:00 UTC)")
	flags.StringVar(&config.PublicURL, "public-url", "", "the `URL` that the provider was given, for schemes that sign it")
	flags.DurationVar(&config.Tolerance, "tolerance", 0, "how far a signed timestamp may be from the clock (default: the scheme's)")
	flags.Int64Var(&config.MaxBody, "max-body", 0, "limit on a body, in `bytes` (default 4 MiB; for GitHub 25 MiB)")
	flags.StringVar(&options.Forward, "forward", "", "POST each event to this `URL`, with an Idempotency-Key")
	flags.StringVar(&options.Exec, "exec", "", "run this `command` for each event, with the body on its standard input")
	flags.StringSliceVar(&options.Types, "type", nil, "event `types` to handle, or * (default *; in a sandbox, the scheme's test event)")
	flags.StringSliceVar(&options.Versions, "event-version", nil, "event format `versions` to handle, where the scheme has them (default 1)")
	flags.IntVar(&config.Workers, "workers", receiver.DefaultWorkers, "events handled at once")
	flags.DurationVar(&config.Timeout, "timeout", receiver.DefaultTimeout, "limit on one attempt")
	flags.IntVar(&config.Retry.Attempts, "attempts", 0, "attempts before an event fails (default 36, over about a day)")
	flags.DurationVar(&config.Retention, "retention", receiver.DefaultRetention, "how long ids are remembered")
	flags.StringVar(&options.LogFile, "log", "", "append the log to this `file`, in place of standard error")

	cmd.AddCommand(inboxStatusCommand(&options), inboxRedriveCommand(&options))
	return cmd
}

func openInbox(cmd *cobra.Command, options *receiverservice.Options) (*receiverservice.Admin, error) {
	return receiverservice.OpenAdmin(cmd.Context(), cmp.Or(options.Database, receiverservice.DefaultDatabase), options.Config.Source)
}

func inboxStatusCommand(options *receiverservice.Options) *cobra.Command {
	var (
		state string
		limit int
	)
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Count the stored events, and list the failed ones",
		Example: "  conform reference receiver status\n  conform reference receiver status --state ignored",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			admin, err := openInbox(cmd, options)
			if err != nil {
				return err
			}
			defer admin.Close()
			return admin.Show(cmd.Context(), cmd.OutOrStdout(), receiver.State(state), limit)
		},
	}
	cmd.Flags().StringVar(&state, "state", string(receiver.Failed), "events to list: pending, done, ignored or failed")
	cmd.Flags().IntVar(&limit, "limit", 50, "how many to list, newest first")
	return cmd
}

func inboxRedriveCommand(options *receiverservice.Options) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "redrive [ID]...",
		Short:   "Handle failed or ignored events again",
		Example: "  conform reference receiver redrive evt_123\n  conform reference receiver redrive --all",
		RunE: func(cmd *cobra.Command, ids []string) error {
			if all == (len(ids) > 0) {
				return errors.New("give either event ids or --all")
			}
			admin, err := openInbox(cmd, options)
			if err != nil {
				return err
			}
			defer admin.Close()
			return admin.Redrive(cmd.Context(), cmd.OutOrStdout(), ids)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "every failed event")
	return cmd
}
