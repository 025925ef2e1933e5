package specs

import (
	"context"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testrun"
	"github.com/webhook-conform/conform/scenarios"
)

// Receiver declares a container with a spec for each receiver scenario, and each of your own. It calls configure once, before
// the first spec, where it may start the receiver and use DeferCleanup.
func Receiver(text string, configure func() harness.ReceiverConfig, own ...harness.ReceiverScenario) bool {
	catalogue := append(scenarios.Receivers(), own...)
	return describe(text, "receiver", scenarios.Rules(catalogue), func() (harness.Options, testrun.Certify) {
		config := configure()
		return config.Options, func(ctx context.Context, options harness.Options) (*harness.Report, error) {
			config.Options = options
			return harness.CertifyReceiver(ctx, config, catalogue)
		}
	})
}
