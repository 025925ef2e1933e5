package main

import (
	"cmp"
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/simulator/sandbox"
)

func simCommand() *cobra.Command {
	var flags sandbox.Config
	var file, token string
	var secret *secretFlags
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Run the sandbox: scripted endpoints, rogue DNS, a control API and a page",
		Long: `Run endpoints that misbehave on cue, and watch what a sender does about it.

A script can go in the URL: POST /s/503x2,429:retry-after=2,200. Commas divide the steps,
xN repeats one, and the last repeats for ever. Each event has its own place in the script.

  200, 410, 503 …                       that status
  :retry-after=2  :retry-after-date=2   with Retry-After, in seconds or as a date
  :delay=3s                             late
  :size=1GiB :endless :gzip=1GiB        with such a body
  :binary :drip :truncate
  302:to=%2Fs%2F200  302:loop           a redirect
  hang drip-headers reset close garbage no proper answer`,
		Example: `  conform sim
  conform sim --scheme stripe --secret whsec_test --target http://127.0.0.1:3000/webhook
  conform sim --config sim.yaml --journal requests.jsonl
  conform sim --listen 127.0.0.2:8780 --trap 127.0.0.1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var config sandbox.Config
			if file != "" {
				if config, err = sandbox.Load(file); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("secret") && secret.text == "" {
				return errors.New("--secret is empty")
			}
			if secret.text != "" || secret.file != "" { // the variable counts only where there is a scheme
				if flags.Secret, err = secret.optional(); err != nil {
					return err
				}
			}
			flags.Token = signature.Secret(token)
			config = simConfig(config, flags)
			config.Log = cmd.OutOrStdout()
			limits, err := config.Limits()
			if err != nil {
				return err
			}
			// Left alone, the collector lets the heap grow to twice what is held. A lower GOMEMLIMIT stays.
			debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), max(limits.Journal, limits.Body)+limits.Open+simOverhead))
			running, err := sandbox.New(config)
			if err != nil {
				return err
			}
			<-cmd.Context().Done()
			return running.Close()
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&flags.Listen, "listen", "", "`address` of the endpoints (default "+simListen+")")
	f.StringVar(&flags.Admin, "admin", "", "`address` of the page and the control API (default "+simAdmin+")")
	f.StringVar(&flags.DNS, "dns", "", "`address` of the DNS server (default "+simDNS+"; a free port if --listen is moved)")
	f.StringVar(&file, "config", "", "YAML `file` of settings, endpoints and DNS names")
	f.StringVar(&flags.Scheme, "scheme", "", "signature scheme to check requests against: a `name` or a file")
	secret = addSecretFlags(cmd, "the scheme's `secret`")
	f.StringArrayVar(&flags.Targets, "target", nil, "`URL` to which the page may send test events and replays; repeats")
	f.StringVar(&flags.Journal, "journal", "", "`file` of JSON lines that keeps the requests, and is opened again at the next start")
	f.StringVar(&flags.Trap, "trap", "", "`IP` address of a trap on the endpoints' port, for DNS rebinding")
	f.StringVar(&flags.CADir, "ca-dir", "", "serve HTTPS too, from a test CA kept in this `folder`")
	f.StringVar(&flags.Advertise, "advertise", "", "`host` to put in endpoints' URLs")
	f.StringVar(&token, "token", "", "`token` of the control API (or CONFORM_TOKEN); needed beyond loopback")
	f.StringVar(&flags.MaxBody, "max-body", "", "a request over this `size` gets 413 (default 32MiB)")
	f.IntVar(&flags.MaxRecords, "max-records", 0, "`number` of requests kept in memory (default 10000)")
	f.StringVar(&flags.MaxBytes, "max-bytes", "", "`size` of the requests kept in memory (default 64MiB)")
	return cmd
}

// The DNS port is not the one that sender certification uses, so that both can run.
const simListen, simAdmin, simDNS = "127.0.0.1:8780", "127.0.0.1:8781", "127.0.0.1:8753"

// simOverhead is the memory for all but requests.
const simOverhead = 32 << 20

// simConfig lets a flag beat a variable, and a variable the file, as the other commands do.
func simConfig(c, flags sandbox.Config) sandbox.Config {
	c.Listen, c.Admin, c.DNS = cmp.Or(flags.Listen, c.Listen, simListen), cmp.Or(flags.Admin, c.Admin, simAdmin), cmp.Or(flags.DNS, c.DNS)
	// Whoever moves the endpoints may be running several sandboxes, and they cannot share a DNS port.
	if c.DNS == "" && c.Listen == simListen {
		c.DNS = simDNS
	}
	c.Trap, c.Advertise, c.CADir = cmp.Or(flags.Trap, c.Trap), cmp.Or(flags.Advertise, c.Advertise), cmp.Or(flags.CADir, c.CADir)
	c.Scheme, c.Secret, c.Journal = cmp.Or(flags.Scheme, c.Scheme), cmp.Or(flags.Secret, c.Secret), cmp.Or(flags.Journal, c.Journal)
	c.MaxBody, c.MaxRecords, c.MaxBytes = cmp.Or(flags.MaxBody, c.MaxBody), cmp.Or(flags.MaxRecords, c.MaxRecords), cmp.Or(flags.MaxBytes, c.MaxBytes)
	c.Token = cmp.Or(flags.Token, signature.Secret(os.Getenv("CONFORM_TOKEN")), c.Token)
	if c.Scheme != "" {
		c.Secret = cmp.Or(flags.Secret, signature.Secret(os.Getenv("CONFORM_SECRET")), c.Secret)
	}
	if flags.Targets != nil {
		c.Targets = flags.Targets
	}
	return c
}
