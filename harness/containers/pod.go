package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/redact"
)

// Pod is a running subject with its companions. They share one network stack, and so reach each other at 127.0.0.1.
type Pod struct {
	config  Config
	engine  *engine
	harness string
	online  bool
	subnets []subnet
	agents  []*agent
	// gate holds the network stack, so that the stack is checked before the subject starts, and outlives its restarts.
	gate    *agent
	members []*member
	subject *member
	// scratch lists temporary folders on this machine.
	scratch []string

	mu       sync.Mutex
	forwards map[string]string
}

// open makes a pod, and has populate start what is in it. It leaves nothing behind if that fails.
func open(ctx context.Context, config Config, populate func(*Pod) error) (*Pod, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	e, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	config.Wait = cmp.Or(config.Wait, time.Minute)
	p := &Pod{config: config, engine: e, forwards: map[string]string{}}
	for _, companion := range append(slices.Clone(config.Companions), Companion{Container: config.Container}) {
		p.subject = &member{Companion: companion, engine: e, secrets: []string{string(config.Secret)}}
		p.members = append(p.members, p.subject)
		if p.subject.image, err = e.image(ctx, companion.Image); err != nil {
			break
		}
	}
	if err == nil {
		err = populate(p)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("interrupted while the containers were starting: %w", ctx.Err())
		}
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// lay makes the harness image and a network for each role.
func (p *Pod) lay(ctx context.Context, roles ...string) error {
	var both errgroup.Group
	both.Go(func() (err error) {
		p.harness, err = p.engine.harnessImage(ctx, p.config.Harness)
		return err
	})
	both.Go(func() error {
		for _, role := range roles {
			s, err := p.engine.network(ctx, role, !p.online)
			if err != nil {
				return err
			}
			p.subnets = append(p.subnets, s)
		}
		return nil
	})
	return both.Wait()
}

// startMembers starts the companions and then the subject, with some variables that their own replace, and some files.
func (p *Pod) startMembers(ctx context.Context, values harness.Values, env []string, files map[string][]byte) error {
	if p.config.Secret != "" {
		values["secret"] = string(p.config.Secret)
	}
	var unknown error
	fill := func(texts []string) (filled []string) {
		for _, text := range texts {
			for _, name := range []string{"secret", "allowed", "trap", "dns", "ca", "hook_url"} {
				if values[name] == "" && strings.Contains(strings.ReplaceAll(text, "${", ""), "{"+name+"}") {
					unknown = fmt.Errorf("{%s} has no value in this run", name)
				}
			}
			filled = append(filled, values.Fill(text, func(s string) string { return s }))
		}
		return filled
	}
	for _, m := range p.members {
		entries := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			_, own := m.Env[name]
			return own
		})
		for name, value := range m.Env {
			entries = append(entries, name+"="+value)
			p.subject.secrets = append(p.subject.secrets, redact.InVariable(name, value)...)
		}
		m.config = container.Config{Image: m.image.ID, Entrypoint: m.Entrypoint, Cmd: fill(m.Args), Env: fill(entries)}
	}
	if unknown != nil {
		return unknown
	}
	for _, m := range p.members {
		m.secrets = p.subject.secrets
		var err error
		m.name, err = p.engine.create(ctx, "app-"+cmp.Or(m.Name, "under-test"), m.config, container.HostConfig{
			NetworkMode: container.NetworkMode("container:" + p.gate.name), LogConfig: wholeLog(),
		})
		if err == nil && files != nil {
			_, err = p.engine.CopyToContainer(ctx, m.name, client.CopyToContainerOptions{DestinationPath: "/", Content: archive(files)})
		}
		if err != nil {
			return fmt.Errorf("creating a container of %s: %w", m.Image, err)
		}
		if err := p.run(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// run starts a member, and waits until it is ready.
func (p *Pod) run(ctx context.Context, m *member) error {
	return m.run(ctx, p.config.Wait, func(ctx context.Context) error {
		if m.Port != 0 && !p.gate.Listening(strconv.Itoa(m.Port)) {
			return fmt.Errorf("nothing listened on port %d", m.Port)
		}
		if m.Ready == "" {
			return nil
		}
		_, err := m.exec(ctx, m.Ready, nil)
		return err
	})
}

// own returns the subject, after the companions that run its image. Those are its workers, which do the delivering or handling.
func (p *Pod) own() []*member {
	return slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return m.image.ID != p.subject.image.ID })
}

// restart gives the subject and its workers some seconds to stop, and starts them again with the files that they had written.
func (p *Pod) restart(seconds int) harness.Hook {
	return func(ctx context.Context, _ harness.Values) ([]byte, error) {
		var stopping errgroup.Group
		for _, m := range p.own() {
			stopping.Go(func() error { return m.stop(ctx, seconds) })
		}
		if err := stopping.Wait(); err != nil {
			return nil, err
		}
		for _, m := range p.own() {
			if err := p.run(ctx, m); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
}

// Command returns a hook that runs a command under sh in the subject, or in the companion that CommandsIn names.
func (p *Pod) Command(command string) harness.Hook {
	m := p.members[slices.IndexFunc(p.members, func(m *member) bool { return m.Name == p.config.CommandsIn })]
	return func(ctx context.Context, values harness.Values) ([]byte, error) {
		return m.exec(ctx, command, values.Environ())
	}
}

// File returns a hook that reads one of the subject's files. It needs no shell.
func (p *Pod) File(path string) harness.Hook {
	return func(ctx context.Context, _ harness.Values) ([]byte, error) { return p.subject.read(ctx, path) }
}

// Logs is a hook that returns the standard output and error of the subject, and of the companions that run its image.
func (p *Pod) Logs(ctx context.Context, _ harness.Values) (all []byte, err error) {
	for _, m := range p.own() {
		log, err := m.logs(ctx, "all")
		if err != nil {
			return nil, err
		}
		all = append(all, log...)
	}
	return all, nil
}

// exited returns an error, with its last log lines, for each container that is no longer running.
func (p *Pod) exited(ctx context.Context) (err error) {
	for _, m := range p.members {
		err = errors.Join(err, m.exited(ctx))
	}
	return err
}

// Annotate adds to a report the containers that have exited, which is what a row of errors usually comes down to.
// Their log lines are kept free of the given secrets too.
func (p *Pod) Annotate(ctx context.Context, report *harness.Report, secrets ...string) {
	if err := p.exited(ctx); err != nil && ctx.Err() == nil {
		report.Notes = append(report.Notes, strings.Split(redact.Text(err.Error(), secrets), "\n")...)
	}
}

// Close removes the containers, with their volumes, and the networks and image that were made for them.
func (p *Pod) Close() error {
	for _, a := range p.agents {
		a.Close()
	}
	err := p.engine.clear()
	for _, dir := range p.scratch {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}
