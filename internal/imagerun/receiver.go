package imagerun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/harness/containers"
	"github.com/webhook-conform/conform/internal/redact"
)

// Receiver starts a receiver's image, certifies it and removes it. c is what the file builds, through [Hosted].
func Receiver(ctx context.Context, file config.Receiver, c harness.ReceiverConfig, catalogue []harness.ReceiverScenario) (*harness.Report, error) {
	pod, err := podConfig(file.Common, c.Secret)
	if err != nil {
		return nil, err
	}
	if c.Target, err = target(file, pod); err != nil {
		return nil, err
	}
	pod.Port = cmp.Or(pod.Port, firstPort(pod, c.Target))
	downstream := firstPort(pod, "http://"+file.EffectsListen)
	if file.EffectsListen != "" && downstream == 0 {
		return nil, errors.New("with an image, --effects-listen is a fixed port of the container's loopback, such as 127.0.0.1:9090")
	}

	announce(c.Options, pod)
	app, err := containers.StartReceiver(ctx, containers.ReceiverConfig{Config: pod, Online: file.Online})
	if err != nil {
		return nil, err
	}
	if c.Downstream != nil {
		err = app.Expose(ctx, downstream, strings.TrimPrefix(c.Downstream.URL, "http://"))
		c.Downstream.URL = "http://" + file.EffectsListen
	}
	if err = errors.Join(err, moveHooks(app, file, &c)); err == nil {
		c, err = app.Configure(c)
	}
	if err != nil {
		return finish(app.Pod, nil, err)
	}
	if c.Observer != nil {
		c.Observer = renamed{c.Observer, pod.Image}
	}
	report, err := harness.CertifyReceiver(ctx, c, catalogue)
	if err == nil {
		report.Target = pod.Image
		app.Annotate(ctx, report, credentials(c)...)
	}
	return finish(app.Pod, report, err)
}

// credentials returns what the run gave the receiver, beyond its environment, and what its last log lines may therefore hold.
func credentials(c harness.ReceiverConfig) []string {
	secrets := slices.Concat(c.Credentials, redact.InURL(c.Target), []string{string(c.PreviousSecret), string(c.RetiredSecret)})
	for name, values := range c.Header {
		for _, value := range values {
			secrets = append(secrets, redact.InHeader(name, value)...)
		}
	}
	return secrets
}

// Hosted returns the file as this process is to build it. For an image, effects_listen is a port of the container's, not ours.
func Hosted(file config.Receiver) config.Receiver {
	if Wanted(file.Image) && file.EffectsListen != "" {
		file.EffectsListen = "127.0.0.1:0"
	}
	return file
}

// target lays the port and path over the file's target.
func target(file config.Receiver, pod containers.Config) (string, error) {
	if file.Target == "" {
		return file.Path, nil
	}
	u, err := url.Parse(file.Target)
	if err != nil || firstPort(pod, file.Target) == 0 {
		return "", errors.New("with an image, the target is a URL inside the container, such as http://127.0.0.1:8080/webhook; or give --port and --path")
	}
	if file.Port != 0 {
		u.Host = net.JoinHostPort(u.Hostname(), strconv.Itoa(file.Port))
	}
	if file.Path == "" {
		return u.String(), nil
	}
	return (&url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}).String() + "/" + strings.TrimPrefix(file.Path, "/"), nil
}

// moveHooks points the file's commands, files and URLs at the container.
func moveHooks(app *containers.Receiver, file config.Receiver, c *harness.ReceiverConfig) (err error) {
	for hook, command := range map[*harness.Hook]config.Command{&c.Setup: file.SetupCmd, &c.State: file.StateCmd, &c.Restart: file.RestartCmd} {
		if command != "" {
			*hook = app.Command(string(command))
		}
	}
	c.Logs = file.LogsWith(app.File)
	state, err := app.URL(file.StateURL)
	if err != nil {
		return fmt.Errorf("state_url: %w", err)
	}
	if state != "" {
		c.State = harness.Get(state, c.RootCAs)
	}
	switch {
	case file.EffectsCmd != "":
		c.Probe = app.CommandProbe(string(file.EffectsCmd))
	case file.EffectsFile != "":
		c.Probe, err = app.FileProbe(file.EffectsFile, file.EffectsMatch)
	case file.EffectsURL != "":
		var effects string
		effects, err = app.URL(file.EffectsURL)
		c.Probe = harness.HookProbe(c.Probe.Name, harness.Get(effects, c.RootCAs))
	}
	return err
}

// renamed shows the image in place of the port that leads to it.
type renamed struct {
	harness.Observer
	target string
}

func (r renamed) Begin(plan harness.Plan) {
	plan.Target = r.target
	r.Observer.Begin(plan)
}
