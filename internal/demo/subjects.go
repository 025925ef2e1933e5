package demo

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/harness/config"
	"github.com/webhook-conform/conform/internal/faulty/receivers"
	"github.com/webhook-conform/conform/internal/faulty/senders"
	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/internal/senderservice"
	"github.com/webhook-conform/conform/reference/sender"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios"
	"github.com/webhook-conform/conform/simulator/roguedns"
)

// StartSender starts the reference sender's sandbox on free ports, and returns the template of `conform init sender` pointed at
// it. An empty database means a temporary SQLite file.
func StartSender(ctx context.Context, database string) (c harness.SenderConfig, stop func(), err error) {
	// The longest wait of a run is for this cap, which the template has at 10 s.
	const retryAfterMax = 3 * time.Second
	var undo []func() error
	undoAll := func() {
		for _, step := range slices.Backward(undo) {
			_ = step() // all of it is temporary
		}
	}
	defer func() {
		if err != nil {
			undoAll()
		}
	}()
	dir, err := os.MkdirTemp("", "conform-demo-")
	if err != nil {
		return c, nil, err
	}
	undo = append(undo, func() error { return os.RemoveAll(dir) })
	dns, err := roguedns.New("")
	if err != nil {
		return c, nil, err
	}
	undo = append(undo, dns.Close)
	allowed, _ := harness.Loopback()
	service, err := senderservice.Start(ctx, senderservice.Options{
		Sandbox: true, Listen: "127.0.0.1:0", Database: database, Allow: []string{allowed.String()}, DNS: dns.Addr, CADir: dir,
		Sender: sender.Config{Policy: sender.Policy{RetryAfterMax: retryAfterMax}},
	})
	if err != nil {
		return c, nil, err
	}
	undo = append(undo, service.Close)

	var file config.Sender
	path := filepath.Join(dir, "conform.yaml")
	text := strings.ReplaceAll(config.SenderTemplate, "http://"+senderservice.DefaultListen, service.URL)
	if err := errors.Join(os.WriteFile(path, []byte(text), 0o600), config.Read(path, &file)); err != nil {
		return c, nil, err
	}
	file.Policy.RetryAfterMax = retryAfterMax
	file.Network.Listen, file.Network.TLS = netip.AddrPortFrom(allowed, 0).String(), dir
	c, err = file.Build(harness.Options{})
	c.Network.Resolver = dns
	return c, undoAll, err
}

func referenceSender(ctx context.Context, options harness.Options) (*harness.Report, error) {
	c, stop, err := StartSender(ctx, "")
	if err != nil {
		return nil, err
	}
	defer stop()
	c.Options = options
	return harness.CertifySender(ctx, c, scenarios.Senders())
}

func brokenSender(ctx context.Context, options harness.Options) (*harness.Report, error) {
	broken, err := senders.Start(senders.ResolvesTwice)
	if err != nil {
		return nil, err
	}
	defer broken.Close()
	c := broken.Config()
	c.Options, c.Name = options, "in this process"
	c.Only = []string{"sender.destination.dns-forbidden", "sender.destination.rebind"}
	return harness.CertifySender(ctx, c, scenarios.Senders())
}

func referenceReceiver(ctx context.Context, options harness.Options) (*harness.Report, error) {
	downstream, err := harness.ListenDownstream("127.0.0.1:0", "")
	if err != nil {
		return nil, err
	}
	defer downstream.Close()
	service, err := receiverservice.Start(ctx, receiverservice.Options{Sandbox: true, Listen: "127.0.0.1:0", Forward: downstream.URL})
	if err != nil {
		return nil, err
	}
	defer service.Close()
	secrets := service.Secrets()
	return harness.CertifyReceiver(ctx, harness.ReceiverConfig{
		Options: options, Target: service.URL(), Scheme: signature.Standard, Downstream: downstream,
		Secret: secrets.Current, PreviousSecret: secrets.Previous, RetiredSecret: secrets.Retired,
		State: harness.Get(service.StateURL(), nil), Replicas: []string{service.ReplicaURL()}, Logs: harness.LogFile(service.LogFile()),
		Restart: func(ctx context.Context, _ harness.Values) ([]byte, error) { return nil, service.Restart(ctx) },
	}, scenarios.Receivers())
}

func brokenReceiver(ctx context.Context, options harness.Options) (*harness.Report, error) {
	const race = "receiver.duplicate.concurrent"
	defects := receivers.Defects()
	broken, err := defects[slices.IndexFunc(defects, func(d receivers.Defect) bool { return d.Scenario == race })].Start()
	if err != nil {
		return nil, err
	}
	defer broken.Close()
	c := broken.Config
	c.Options = options
	c.Only = []string{"receiver.duplicate.identical", race}
	return harness.CertifyReceiver(ctx, c, scenarios.Receivers())
}
