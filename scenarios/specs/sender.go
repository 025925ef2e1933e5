package specs

import (
	"context"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testrun"
	"github.com/webhook-conform/conform/scenarios"
)

// Sender declares a spec for each sender scenario, as [Receiver] does.
func Sender(text string, configure func() harness.SenderConfig, own ...harness.SenderScenario) bool {
	catalogue := append(scenarios.Senders(), own...)
	return describe(text, "sender", scenarios.Rules(catalogue), func() (harness.Options, testrun.Certify) {
		config := configure()
		return config.Options, func(ctx context.Context, options harness.Options) (*harness.Report, error) {
			config.Options = options
			return harness.CertifySender(ctx, config, catalogue)
		}
	})
}
