package main

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"
	tclog "github.com/testcontainers/testcontainers-go/log"

	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/internal/inside"
	"github.com/webhook-conform/conform/internal/noscan"
	"github.com/webhook-conform/conform/internal/redact"
	"github.com/webhook-conform/conform/scenarios"
)

func init() { noscan.Restore() }

// imageFlags are the flags that add to the file's keys, or have another type there.
type imageFlags struct {
	keys *config.Image
	env  envFlag
	args []string
}

func addImageFlags(cmd *cobra.Command, keys *config.Image) *imageFlags {
	i, f := &imageFlags{keys: keys}, cmd.Flags()
	f.StringVar(&keys.Image, "image", "", "run this `image`, with no route out; addresses, files and commands are then the container's")
	f.IntVar(&keys.Port, "port", 0, "the `port` on which the container listens")
	f.VarP(&i.env, "env", "e", "give the container this `NAME=value`; NAME alone passes yours on (repeats)")
	f.StringArrayVar(&i.args, "arg", nil, "a `word` of the container's command, in place of the image's (repeats)")
	f.StringVar(&keys.HarnessImage, "harness-image", "", "conform's own Linux `image`, for macOS and Windows")
	return i
}

func addReceiverImageFlags(cmd *cobra.Command, keys *config.Image) *imageFlags {
	i := addImageFlags(cmd, keys)
	cmd.Flags().StringVar(&keys.Path, "path", "", "the `path` at which the container takes webhooks (default /)")
	cmd.Flags().BoolVar(&keys.Online, "online", false, "give the container a route out")
	return i
}

// apply lays the flags over what the file said.
func (i *imageFlags) apply() error {
	tclog.SetDefault(tclog.NewNoopLogger())
	if i.args != nil {
		i.keys.Args = nil
	}
	for _, word := range i.args {
		i.keys.Args = append(i.keys.Args, config.Command(word))
	}
	if len(i.env) == 0 {
		return nil
	}
	env := map[string]string{}
	maps.Copy(env, i.keys.Env)
	for _, entry := range i.env {
		name, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(name); !given {
				return fmt.Errorf("--env %s has no value, and is not set in the environment", name)
			}
		}
		env[name] = value
	}
	i.keys.Env = env
	return nil
}

// envFlag gives only the name of a variable that looks secret, since its values go into the command that reproduces a failure.
type envFlag []string

func (e *envFlag) Set(entry string) error {
	*e = append(*e, entry)
	return nil
}

func (e *envFlag) GetSlice() (shown []string) {
	for _, entry := range *e {
		if name, value, _ := strings.Cut(entry, "="); value != "{secret}" && redact.InVariable(name, value) != nil {
			entry = name
		}
		shown = append(shown, entry)
	}
	return shown
}

// Replace has nothing to put back, since no file writes here.
func (*envFlag) Replace([]string) error      { return nil }
func (e *envFlag) Append(entry string) error { return e.Set(entry) }
func (e *envFlag) String() string            { return strings.Join(e.GetSlice(), ",") }
func (*envFlag) Type() string                { return "stringArray" }

func insideCommand() *cobra.Command {
	return &cobra.Command{
		Use: inside.Command, Short: "Serve the conform that started this container, over standard input and output",
		Example: "  conform sender --image shop --config conform.yaml   # runs it",
		Hidden:  true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return inside.Serve(os.Stdin, os.Stdout, scenarios.Senders()) },
	}
}
