package containers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/reference/signature"
)

const sandboxEndpoints, sandboxControl = "8780", "8781"

// SandboxConfig says how to run `conform sim`. The zero value works.
type SandboxConfig struct {
	// Image was built from conform's Dockerfile. The default is "conform".
	Image string
	// Network is an existing one for the sandbox to join, such as a testcontainers network's Name. Containers there reach the
	// endpoints at http://Alias:8780. The default Alias is "conform".
	Network, Alias string
	// Args are more flags for `conform sim`.
	Args []string
}

// Sandbox is `conform sim` in a container. Its ports are published on 127.0.0.1 only.
type Sandbox struct {
	// URL serves the endpoints, and ControlURL the page and the control API, which takes Token as a bearer token.
	URL, ControlURL string
	Token           signature.Secret
	// NetworkURL is URL for other containers, and Resolver the address of the DNS server, on port 53. Both need a Network.
	NetworkURL string
	Resolver   netip.Addr

	engine *engine
}

// StartSandbox starts the sandbox, and returns once it answers. The caller must close it.
func StartSandbox(ctx context.Context, config SandboxConfig) (*Sandbox, error) {
	e, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	config.Image, config.Alias = cmp.Or(config.Image, "conform"), cmp.Or(config.Alias, "conform")
	s := &Sandbox{engine: e, Token: signature.Secret(rand.Text())}
	if err := s.start(ctx, config); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, config SandboxConfig) error {
	e := s.engine
	if _, err := e.image(ctx, config.Image); err != nil {
		return err
	}
	// A network of its own, since the user's may be internal, and such a one publishes nothing.
	own, err := e.network(ctx, "net", false)
	if err != nil {
		return err
	}
	ports, bindings := network.PortSet{}, network.PortMap{}
	for _, number := range []string{sandboxEndpoints, sandboxControl} {
		port := network.MustParsePort(number)
		ports[port], bindings[port] = struct{}{}, []network.PortBinding{{HostIP: netip.AddrFrom4([4]byte{127, 0, 0, 1})}}
	}
	args := []string{"sim", "--listen", "0.0.0.0:" + sandboxEndpoints, "--admin", "0.0.0.0:" + sandboxControl, "--dns", "0.0.0.0:53", "--advertise", config.Alias}
	m := &member{Image: config.Image, engine: e, secrets: []string{string(s.Token)}}
	m.name, err = e.create(ctx, "sandbox",
		container.Config{Image: config.Image, Cmd: append(args, config.Args...), Env: []string{"CONFORM_TOKEN=" + string(s.Token)}, ExposedPorts: ports},
		container.HostConfig{NetworkMode: container.NetworkMode(own.name), PortBindings: bindings, LogConfig: container.LogConfig{Type: "json-file"}})
	if err != nil {
		return err
	}
	if config.Network != "" {
		s.NetworkURL = "http://" + config.Alias + ":" + sandboxEndpoints
		join := client.NetworkConnectOptions{Container: m.name, EndpointConfig: &network.EndpointSettings{Aliases: []string{config.Alias}}}
		if _, err := e.NetworkConnect(ctx, config.Network, join); err != nil {
			return fmt.Errorf("joining the network %s: %w", config.Network, err)
		}
	}
	return m.run(ctx, time.Minute, func(ctx context.Context) error {
		found, err := e.ContainerInspect(ctx, m.name, client.ContainerInspectOptions{})
		if err != nil {
			return err
		}
		settings := found.Container.NetworkSettings
		for number, url := range map[string]*string{sandboxEndpoints: &s.URL, sandboxControl: &s.ControlURL} {
			published := settings.Ports[network.MustParsePort(number)]
			if len(published) == 0 {
				return fmt.Errorf("port %s was not published", number)
			}
			*url = "http://127.0.0.1:" + published[0].HostPort
		}
		if joined := settings.Networks[config.Network]; joined != nil {
			s.Resolver = joined.IPAddress
		}
		_, err = harness.Get(s.ControlURL+"/healthz", nil)(ctx, nil)
		return err
	})
}

// Close removes the container and its own network.
func (s *Sandbox) Close() error { return s.engine.clear() }
