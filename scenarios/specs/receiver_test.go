package specs_test

import (
	"context"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/receiverservice"
	"github.com/webhook-conform/conform/reference/signature"
	"github.com/webhook-conform/conform/scenarios/specs"
)

// Every hook is given and the run is strict, so no spec is skipped for want of one, and no warning passes.
var _ = specs.Receiver("the reference receiver", func() harness.ReceiverConfig {
	downstream, err := harness.ListenDownstream("127.0.0.1:0", "")
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	ginkgo.DeferCleanup(downstream.Close)

	service, err := receiverservice.Start(context.Background(), receiverservice.Options{Sandbox: true, Listen: "127.0.0.1:0", Forward: downstream.URL})
	gomega.Expect(err).NotTo(gomega.HaveOccurred())
	ginkgo.DeferCleanup(service.Close)

	secrets := service.Secrets()
	return harness.ReceiverConfig{
		Strict: true,
		Target: service.URL(), Scheme: signature.Standard, Downstream: downstream,
		Secret: secrets.Current, PreviousSecret: secrets.Previous, RetiredSecret: secrets.Retired,
		State: harness.Get(service.StateURL(), nil), Replicas: []string{service.ReplicaURL()}, Logs: harness.LogFile(service.LogFile()),
		Restart: func(ctx context.Context, _ harness.Values) ([]byte, error) { return nil, service.Restart(ctx) },
	}
})
