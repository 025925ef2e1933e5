package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/internal/imagerun"
	"github.com/webhook-conform/conform/scenarios"
)

func runCommand() *cobra.Command {
	var s config.Receiver
	cmd := &cobra.Command{
		Use:   "run --target URL",
		Short: "Certify a receiver",
		Long: `Certify a receiver: send it valid, forged, replayed and duplicate events, and count their real effects.

A certificate needs the secret and an effect probe. The probe must count the effect itself, such as the
mail or the credit: inbox rows, or a row that is upserted, never show a duplicate.

Exit status: 0 certified or partial, 1 failed, 2 bad usage or calibration failed, 3 incomplete.`,
		Example: `  export CONFORM_SECRET=whsec_…
  conform run --target http://127.0.0.1:3000/webhook --effects-file mail.log
  conform run --target http://127.0.0.1:8000/stripe --scheme stripe --event invoice.json \
    --effects-cmd 'psql -Atc "select count(*) from credits where invoice like '\''%$CONFORM_MARKER%'\''"'
  conform run --image shop --port 3000 --path /webhook -e 'WEBHOOK_SECRET={secret}' --effects-file /app/mail.log
  conform run --config conform.yaml --only 'receiver.duplicate.*' --junit conform.xml`,
		Args: cobra.NoArgs,
	}
	f := cmd.Flags()
	f.StringVar(&s.Target, "target", "", "the receiver's `URL`")
	f.StringVar(&s.EffectsFile, "effects-file", "", "probe: count the lines of this `file` that hold the marker")
	f.StringVar(&s.EffectsMatch, "effects-match", "", "count only the lines that match this `regexp` too")
	f.StringVar(&s.EffectsURL, "effects-url", "", `probe: GET this `+"`URL`"+`, with {marker}, for a number, {"count": n} or an array`)
	f.StringVar((*string)(&s.EffectsCmd), "effects-cmd", "", "probe: a `command` that prints the count for $CONFORM_MARKER")
	f.StringVar(&s.EffectsListen, "effects-listen", "", "probe, alone or beside another: play the mail or payment service at this `address`, and count its calls")
	f.StringVar(&s.EffectsAnswer, "effects-answer", "", "the JSON `template` that those calls get (default {object})")
	flags := addCertifyFlags(cmd, &s.Common, "a built-in scheme's `name`, or a scheme file (default auto: try each)")
	f.StringVar(&s.Event, "event", "", "a `file` with your own event: a captured payload or a template")
	f.StringVar(&s.EventType, "event-type", "", "the event's `type`")
	f.StringVar((*string)(&s.SetupCmd), "setup-cmd", "", "a `command` that seeds what an event refers to, and may print the object's id")
	f.DurationVar(&s.Settle, "settle", 0, "how long to wait for late effects (default the longest lag seen)")
	f.DurationVar(&s.RetryWithin, "retry-within", 0, "how long the receiver's own retry of a failed call may take, with any lease after a restart")
	f.DurationVar(&s.Tolerance, "tolerance", 0, "the receiver's replay window (default the scheme's)")
	f.DurationVar(&s.Deadline, "deadline", 0, "how long an answer may take (default the scheme's)")
	f.StringVar(&s.PreviousSecret, "previous-secret", "", "a `secret` that must still work, or CONFORM_PREVIOUS_SECRET")
	f.StringVar(&s.RetiredSecret, "retired-secret", "", "a `secret` that must not, or CONFORM_RETIRED_SECRET")
	f.StringVar(&s.StateURL, "state-url", "", "GET this `URL`, with {object_id}, for an object's stored state")
	f.StringVar((*string)(&s.StateCmd), "state-cmd", "", "a `command` that prints the stored state of $CONFORM_OBJECT_ID")
	f.StringVar(&s.Order, "order", "", "the `way` that the receiver orders events: version, timestamp or refetch")
	f.StringVar((*string)(&s.RestartCmd), "restart-cmd", "", "a `command` that restarts the receiver")
	f.StringArrayVar((*[]string)(&s.Replica), "replica", nil, "the `URL` of another instance (repeats)")
	f.StringArrayVar((*[]string)(&s.Logs), "logs", nil, "a log `file` of the receiver or its worker (repeats)")
	f.StringArrayVarP((*[]string)(&s.Header), "header", "H", nil, "add this `\"Name: value\"` to each request (repeats)")
	f.StringVar(&s.CA, "ca", "", "trust the certificates in this PEM `file`")
	f.StringVar(&s.PublicURL, "public-url", "", "the `URL` to sign, if the receiver knows itself by another")
	f.Float64Var(&s.Rate, "rate", 0, "at most `n` requests a second (default 10 off loopback)")
	image := addReceiverImageFlags(cmd, &s.Image)

	cmd.RunE = func(*cobra.Command, []string) error {
		return flags.certify(func(path string) error {
			// One way to count effects or read state, given as a flag, beats another in the file.
			given := s
			err := config.Read(path, &s)
			if given.Probe != (config.Probe{}) {
				s.Probe = given.Probe
				// What qualified the file's probe goes with it.
				if s.EffectsFile == "" {
					s.EffectsMatch = ""
				}
			}
			if given.State != (config.State{}) {
				s.State = given.State
			}
			return err
		}, func(ctx context.Context, options harness.Options) (*harness.Report, error) {
			if err := image.apply(); err != nil {
				return nil, err
			}
			c, err := imagerun.Hosted(s).Build(options)
			if err != nil {
				return nil, err
			}
			if c.Downstream != nil {
				defer c.Downstream.Close()
			}
			if c.Secret == "" && c.Scheme != nil && c.Scheme.Asymmetric() {
				if c.Secret, err = config.StandInKey(c.Scheme); err != nil {
					return nil, err
				}
			}
			if imagerun.Wanted(s.Image) {
				return imagerun.Receiver(ctx, s, c, scenarios.Receivers())
			}
			return harness.CertifyReceiver(ctx, c, scenarios.Receivers())
		})
	}
	return cmd
}
