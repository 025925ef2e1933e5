package main

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/webhook-conform/conform/internal/eventsend"
	"github.com/webhook-conform/conform/internal/schemefile"
)

func sendCommand() *cobra.Command {
	var (
		o            eventsend.Options
		scheme       string
		burst        int
		curl, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "send --target URL",
		Short: "Send signed test events, with no provider account",
		Long: `Sends events as a provider would, and shows the answers. They are real requests, with real effects.
Exits 0 if each was accepted (or, when forged or stale, refused with a 4xx), 1 if not, and 2 if nothing answers.
A stale request may go either way if its scheme sets no limit on age.`,
		Example: `  conform send --target http://127.0.0.1:3000/webhook --scheme stripe --secret-file stripe.key
  conform send --target $URL --event invoice.json --set data.amount=500
  conform send --target $URL --duplicate 8 --concurrent
  conform send --target $URL --forge wrong-secret
  conform send --target $URL --burst 1000 --retry 200ms,1s
  conform send --target $URL --scheme github --curl`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Target, "target", "", "the receiver's `URL`")
	flags.StringVar(&scheme, "scheme", "standard", "signature scheme: a `name` or a file")
	secretFlags := addSecretFlags(cmd, "the `secret` or private key")
	flags.StringVar(&o.EventFile, "event", "", "`file` with your own event: a template, or a captured payload whose ids get replaced")
	flags.StringVar(&o.EventType, "event-type", "", "the event's `type`")
	flags.StringArrayVar(&o.Set, "set", nil, "change the body: `path=value`, or path:=json (repeats)")
	flags.StringVar(&o.ID, "id", "", "the event's `id` (default: a new one)")
	flags.IntVar(&o.Count, "count", 1, "send `N` different events")
	flags.IntVar(&burst, "burst", 0, "send `N` different events, 16 at a time")
	flags.IntVar(&o.Concurrency, "concurrency", 1, "events in flight at once")
	flags.IntVar(&o.Duplicate, "duplicate", 1, "send `N` copies of each event, each signed afresh")
	flags.BoolVar(&o.Concurrent, "concurrent", false, "send an event's copies at the same moment")
	flags.BoolVar(&o.Reorder, "reorder", false, "send --count versions of one object (at least 2), newest first")
	flags.BoolVar(&o.Stale, "stale", false, "sign as of an hour ago")
	flags.StringVar(&o.Forge, "forge", "", "forge in this `way`: wrong-secret, tampered-body or unsigned")
	flags.DurationSliceVar(&o.Retry, "retry", nil, "`gaps` before each further attempt, such as 200ms,1s,5s")
	flags.Float64Var(&o.Rate, "rate", 0, "at most `N` requests a second (default: 10, or no limit on loopback)")
	flags.DurationVar(&o.Timeout, "timeout", 15*time.Second, "limit on each attempt")
	flags.StringArrayVarP(&o.Headers, "header", "H", nil, "add or replace a header: `'Name: value'` (repeats)")
	flags.StringVar(&o.PublicURL, "public-url", "", "the `URL` to sign, if it is not the target")
	flags.StringVar(&o.CAFile, "ca", "", "trust the certificates in this `file`")
	flags.BoolVar(&curl, "curl", false, "print curl commands, and send nothing")
	flags.BoolVar(&asJSON, "json", false, "print a line of JSON for each attempt")
	_ = cmd.MarkFlagRequired("target") // the flag exists
	for _, pair := range [][]string{{"count", "burst"}, {"curl", "json"}, {"curl", "retry"}, {"curl", "concurrent"}, {"curl", "burst"}} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Scheme, err = schemefile.Load(scheme); err != nil {
			return err
		}
		if o.Secret, err = secretFlags.required(); err != nil {
			return err
		}
		if flags.Changed("burst") {
			if o.Count = burst; !flags.Changed("concurrency") {
				o.Concurrency = 16
			}
		}
		plan, err := eventsend.NewPlan(o)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if curl {
			return plan.Curl(out)
		}
		observe := plan.Printer(out)
		if asJSON {
			observe = func(a eventsend.Attempt) { _ = json.NewEncoder(out).Encode(a) }
		}
		summary, err := plan.Send(cmd.Context(), observe)
		if !asJSON && (err == nil || cmd.Context().Err() != nil) {
			summary.Print(out)
		}
		if err == nil && !summary.AsExpected() {
			return exitCode(1)
		}
		return err
	}
	return cmd
}
