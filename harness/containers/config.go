package containers

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/reference/signature"
)

// Container says how to run an image, which the engine must already have. Values of Env and words of Args take
// placeholders: {secret} and, for a sender, those that [StartSender] lists.
type Container struct {
	Image string
	// Entrypoint and Args replace the image's own.
	Entrypoint, Args []string
	Env              map[string]string
	// The container is ready once it accepts connections on Port, and the shell command Ready succeeds in it. Either may be
	// left out. Port defaults, for a receiver, to the one port that its image exposes.
	Port  int
	Ready string
}

// Companion is a container that the subject needs, such as a database or a worker. Its Name resolves to 127.0.0.1.
// One that runs the subject's own image is restarted with it, and its log is read with the subject's.
type Companion struct {
	Name string
	Container
}

// Config describes the subject and what runs beside it. Only Image is required.
type Config struct {
	Container
	// Companions start first, each once the one before it is ready.
	Companions []Companion
	// CommandsIn names the companion in which [Pod.Command] runs, if not in the subject.
	CommandsIn string
	// Secret fills {secret}, and is kept out of the log lines that errors quote.
	Secret signature.Secret
	// Wait is how long each container may take to become ready. Zero means a minute.
	Wait time.Duration
	// Harness says where conform's own containers come from.
	Harness Harness
}

// Harness is a Linux build of conform. With neither field set, the go command builds one from the module that the calling
// test uses, which works on every system.
type Harness struct {
	// Image was built from conform's Dockerfile.
	Image string
	// Self packs the running program, which must be the conform command on Linux.
	Self bool
}

var hostName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)

func (c Config) check() error {
	var names []string
	for _, companion := range c.Companions {
		if !hostName.MatchString(companion.Name) || slices.Contains(names, companion.Name) {
			return fmt.Errorf("each companion needs a name of its own, in lower case, such as db; one has %q", companion.Name)
		}
		if err := companion.check(); err != nil {
			return fmt.Errorf("the companion %s: %w", companion.Name, err)
		}
		names = append(names, companion.Name)
	}
	if c.CommandsIn != "" && !slices.Contains(names, c.CommandsIn) {
		return fmt.Errorf("commands are to run in %q, which is not a companion", c.CommandsIn)
	}
	return c.Container.check()
}

func (c Container) check() error {
	for name := range c.Env {
		if name == "" || strings.ContainsAny(name, "= \x00") {
			name, _, _ = strings.Cut(name, "=")
			return fmt.Errorf("the name of the variable %q is empty, or holds = or a space", name)
		}
	}
	switch {
	case c.Image == "":
		return errors.New("no image is named")
	case c.Port < 0 || c.Port > 65535:
		return fmt.Errorf("%d is not a port", c.Port)
	}
	return nil
}
