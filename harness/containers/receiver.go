package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/api/types/network"

	"github.com/webhook-conform/conform/harness"
)

// stopSeconds is how long a receiver has between SIGTERM and SIGKILL.
const stopSeconds = 3

// ReceiverConfig describes a receiver's containers.
type ReceiverConfig struct {
	Config
	// Online gives them a route out, for a receiver that must reach a real service. Its effects there are then real.
	Online bool
}

// Receiver is a receiver that is running in a container.
type Receiver struct{ *Pod }

// StartReceiver starts a receiver and its companions, and returns once they are ready. The caller must close it.
func StartReceiver(ctx context.Context, config ReceiverConfig) (*Receiver, error) {
	pod, err := open(ctx, config.Config, func(p *Pod) (err error) {
		p.online = config.Online
		if err := p.subject.findPort(); err != nil {
			return err
		}
		if err := p.lay(ctx, "net"); err != nil {
			return err
		}
		if p.gate, err = p.startAgent(ctx, "gate"); err != nil {
			return err
		}
		if err := p.isolate(ctx, p.gate, noResolver()); err != nil {
			return err
		}
		return p.startMembers(ctx, harness.Values{}, nil, nil)
	})
	if err != nil {
		return nil, err
	}
	return &Receiver{pod}, nil
}

func (m *member) findPort() error {
	if m.Port != 0 {
		return nil
	}
	var ports []int
	for exposed := range m.image.Config.ExposedPorts {
		if port, err := network.ParsePort(exposed); err == nil && port.Proto() == network.TCP {
			ports = append(ports, int(port.Num()))
		}
	}
	if len(ports) != 1 {
		return fmt.Errorf("%s exposes %d TCP ports, so say which one takes webhooks: --port 8080", m.Image, len(ports))
	}
	m.Port = ports[0]
	return nil
}

// Configure completes a configuration for this container. Target is a path or, like each replica, a URL as the receiver
// would write it. Restart and Logs, unless they are set, become the container's.
func (r *Receiver) Configure(c harness.ReceiverConfig) (_ harness.ReceiverConfig, err error) {
	if !strings.Contains(c.Target, "://") {
		c.Target = fmt.Sprintf("http://127.0.0.1:%d/%s", r.subject.Port, strings.TrimPrefix(c.Target, "/"))
	}
	urls := slices.Concat([]string{c.Target}, c.Replicas)
	for i, inner := range urls {
		if host, port := r.config.Address(inner); port == 0 {
			return c, fmt.Errorf("with an image, the target and replicas are at 127.0.0.1 or a companion's name, not %q", host)
		}
		if urls[i], err = r.URL(inner); err != nil {
			return c, err
		}
	}
	// The receiver is to see, and have signed, the address that it listens on.
	host, _ := r.config.Address(c.Target)
	if c.Header.Get("Host") == "" {
		if c.Header = c.Header.Clone(); c.Header == nil {
			c.Header = http.Header{}
		}
		c.Header.Set("Host", host)
	}
	parts := authority.FindStringSubmatch(c.Target)
	scheme, _, _ := strings.Cut(parts[1], "//")
	c.PublicURL = cmp.Or(c.PublicURL, scheme+"//"+host+"/"+strings.TrimPrefix(parts[3], "/"))
	c.Target, c.Replicas = urls[0], urls[1:]
	if c.Restart == nil {
		c.Restart = r.restart(stopSeconds)
	}
	if c.Logs == nil {
		c.Logs = r.Logs
	}
	return c, nil
}

// CommandProbe takes the count of effects from what a command prints in the container.
func (r *Receiver) CommandProbe(command string) harness.Probe {
	return harness.HookProbe("the number printed, in the container, by: "+command, r.Command(command))
}

// FileProbe is [harness.FileProbe] for a file in the container. It needs no shell.
func (r *Receiver) FileProbe(path, match string) (harness.Probe, error) {
	dir, err := os.MkdirTemp("", "conform-effects-")
	if err != nil {
		return harness.Probe{}, err
	}
	r.scratch = append(r.scratch, dir)
	mirror := filepath.Join(dir, "copy")
	probe, err := harness.FileProbe(mirror, match)
	var mu sync.Mutex
	var fetched time.Time
	name := strings.Replace(probe.Name, mirror, path+", in the container,", 1)
	return harness.Probe{Name: name, Count: func(ctx context.Context, event harness.Values) (int, error) {
		asked := time.Now()
		mu.Lock()
		defer mu.Unlock()
		// A copy costs the engine a process, so counts that wait together share one that began after they all asked.
		if began := time.Now(); !fetched.After(asked) {
			text, err := r.subject.read(ctx, path)
			if err == nil || errors.Is(err, fs.ErrNotExist) {
				err = os.WriteFile(mirror, text, 0o600)
			}
			if err != nil {
				return 0, err
			}
			fetched = began
		}
		return probe.Count(ctx, event)
	}}, err
}
