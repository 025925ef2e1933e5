package scenarios

import (
	"context"
	"slices"
	"testing"

	"github.com/webhook-conform/conform/harness"
)

// Receivers returns the scenarios for receivers.
func Receivers() []harness.ReceiverScenario {
	return slices.Concat(receiverAccept(), receiverSignature(), receiverReplay(), receiverRotation(),
		receiverDuplicate(), receiverDurability(), receiverOrder(), receiverLimits(), receiverLogs())
}

// TestReceiver certifies a receiver, with a subtest for each scenario of the catalogue and each of your own.
// The test fails unless `conform run` would exit 0.
// It returns the report, or nil if the test's flags selected no scenario.
func TestReceiver(t *testing.T, config harness.ReceiverConfig, own ...harness.ReceiverScenario) *harness.Report {
	t.Helper()
	catalogue := append(Receivers(), own...)
	return runSubtests(t, Rules(catalogue), config.Options, func(ctx context.Context, options harness.Options) (*harness.Report, error) {
		config.Options = options
		return harness.CertifyReceiver(ctx, config, catalogue)
	})
}
