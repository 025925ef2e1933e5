package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/harness/report"
	"github.com/webhook-conform/conform/internal/shell"
)

// certifyFlags are the flags that run and sender share. All flags write straight into the settings that the file fills.
type certifyFlags struct {
	cmd     *cobra.Command
	common  *config.Common
	file    string
	verbose bool
	reports report.Destinations
}

func addCertifyFlags(cmd *cobra.Command, common *config.Common, schemeHelp string) *certifyFlags {
	c := &certifyFlags{cmd: cmd, common: common}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&c.file, "config", "c", "", "read settings from this `file`; a flag beats the file")
	f.StringVar(&common.Scheme.Name, "scheme", "", schemeHelp)
	f.StringVar(&common.Secret, "secret", "", "the signing `secret`; CONFORM_SECRET keeps it out of the process list")
	f.StringVar(&common.SecretFile, "secret-file", "", "read the secret from this `file`")
	f.StringArrayVar((*[]string)(&common.Only), "only", nil, "run only the scenarios that match this `glob` (repeats)")
	f.StringArrayVar((*[]string)(&common.Skip), "skip", nil, "leave out the scenarios that match this `glob` (repeats)")
	f.BoolVar(&common.Strict, "strict", false, "fail on any warning, and let nothing go unchecked")
	f.BoolVar(&common.Disruptive, "disruptive", false, "allow the scenarios that can hurt a shared system")
	f.StringVar(&common.KnownFailures, "known-failures", "", "a `file` of scenarios that are expected to fail, a glob on each line")
	f.IntVar(&common.Concurrency, "concurrency", 0, "run at most `n` scenarios at once (default all that can overlap)")
	f.DurationVar(&common.Wait, "wait", 0, "how long the subject may take to come up (default 2s)")
	f.BoolVarP(&c.verbose, "verbose", "v", false, "list every scenario, passes too")
	f.StringVar(&c.reports.JSON, "json", "", "write the JSON report to this `file`; - is standard output")
	f.StringVar(&c.reports.JUnit, "junit", "", "write a JUnit report to this `file`")
	f.StringVar(&c.reports.HTML, "html", "", "write a self-contained HTML report to this `file`")
	f.StringVar(&c.reports.Markdown, "markdown", "", "write a summary for a pull request to this `file`")
	f.StringVar(&c.reports.Badge, "badge", "", "write an SVG badge to this `file`")
	cmd.MarkFlagsMutuallyExclusive("secret", "secret-file")
	return c
}

// certify opens the reports, calls read with the configuration file's path if there is one, lays the flags over what it read,
// runs, writes the reports and returns the verdict's exit code.
func (c *certifyFlags) certify(read func(path string) error, run func(context.Context, harness.Options) (*harness.Report, error)) error {
	// First of all, so that no error leaves the reports of an earlier run in place.
	out, err := report.Open(c.reports, c.cmd.OutOrStdout(), c.cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	defer out.Close()
	out.Verbose = c.verbose

	again := c.commandLine()
	if err := c.layer(read); err != nil {
		return err
	}
	options, err := c.common.Options()
	if err != nil {
		return err
	}
	options.Observer = out
	options.Reproduce = func(id string) string {
		if id == "" {
			return again
		}
		return again + " --only " + id
	}
	result, err := run(c.cmd.Context(), options)
	if err != nil {
		return err
	}
	if err := out.Finish(result); err != nil {
		return err
	}
	if code := result.Verdict.ExitCode(); code != 0 {
		return exitCode(code)
	}
	return nil
}

// layer reads the file, and then puts back what the flags and the environment said.
func (c *certifyFlags) layer(read func(path string) error) error {
	flags, given := c.cmd.Flags(), *c.common
	var restore []func()
	flags.Visit(func(flag *pflag.Flag) {
		// Each value has been parsed once already, so setting it again cannot fail.
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values := list.GetSlice()
			restore = append(restore, func() { _ = list.Replace(values) })
		} else {
			value := flag.Value.String()
			restore = append(restore, func() { _ = flag.Value.Set(value) })
		}
	})
	if c.file != "" {
		if err := read(c.file); err != nil {
			return err
		}
	}
	for _, put := range restore {
		put()
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if secret := os.Getenv(secretVariable(flag)); secret != "" && !flag.Changed {
			_ = flag.Value.Set(secret) // any text will do
		}
	})
	if flags.Changed("secret") || flags.Changed("secret-file") {
		c.common.Secret, c.common.SecretFile = given.Secret, given.SecretFile
	} else if os.Getenv("CONFORM_SECRET") != "" {
		c.common.SecretFile = ""
	}
	return nil
}

// secretVariable returns the variable that can stand in for a flag, or "" if the flag holds no secret.
func secretVariable(flag *pflag.Flag) string {
	if !strings.HasSuffix(flag.Name, "secret") {
		return ""
	}
	return "CONFORM_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}

// commandLine returns the command as it was given, without its selection and reports, and with variables for its secrets.
func (c *certifyFlags) commandLine() string {
	words := []string{c.cmd.CommandPath()}
	dropped := []string{"only", "skip", "known-failures", "verbose", "json", "junit", "html", "markdown", "badge"}
	c.cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case slices.Contains(dropped, flag.Name):
			case secretVariable(flag) != "":
				words = append(words, "--"+flag.Name, `"$`+secretVariable(flag)+`"`)
			case flag.Value.Type() == "bool":
				words = append(words, strings.TrimSuffix("--"+flag.Name+"="+value, "=true"))
			default:
				words = append(words, "--"+flag.Name, shell.Quote(value))
			}
		}
	})
	return strings.Join(words, " ")
}
