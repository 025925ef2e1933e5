// Package specs is the catalogue as labelled Ginkgo specs, to add to a suite of your own:
//
//	var _ = specs.Receiver("the billing webhook", func() harness.ReceiverConfig {
//		return harness.ReceiverConfig{Handler: app.Routes(), Scheme: signature.Stripe, Secret: secret, Effects: app.CountCredits}
//	})
//
// Each spec has as labels "conform", its side, group and level, and its id.
package specs

import (
	"cmp"
	"context"
	"slices"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/testrun"
)

// describe declares a spec for each rule. Specs never overlap in one process, so one run, made before the first spec, covers
// all that the suite's filters select; each spec then collects its result.
func describe(text, side string, rules []harness.Rule, prepare func() (harness.Options, testrun.Certify)) bool {
	return ginkgo.Describe(text, ginkgo.Ordered, ginkgo.ContinueOnFailure, ginkgo.Label("conform", side), func() {
		var outcome testrun.Outcome
		ginkgo.BeforeAll(func(ctx context.Context) {
			options, certify := prepare()
			if options.Reproduce == nil {
				options.Reproduce = func(id string) string { return "go test -ginkgo.label-filter=" + cmp.Or(id, side) }
			}
			outcome = testrun.Run(ctx, rules, selected(rules), options, certify)
			// With no calibration, each spec would merely be skipped.
			if outcome.Err != nil || outcome.Report.Verdict == harness.Errored {
				outcome.Conclude(ginkgo.GinkgoT())
			}
		})
		for _, rule := range rules {
			ginkgo.It(rule.ID+": "+rule.Requirement, ginkgo.Label(labels(rule)...), func() {
				outcome.Tell(ginkgo.GinkgoT(), rule.ID)
			})
		}
		ginkgo.AfterAll(func() {
			if outcome.Report != nil {
				ginkgo.AddReportEntry("verdict", string(outcome.Report.Verdict)+": "+outcome.Report.Summary, ginkgo.ReportEntryVisibilityFailureOrVerbose)
			}
		})
	})
}

func labels(rule harness.Rule) []string { return []string{rule.Group(), string(rule.Level), rule.ID} }

// selected returns the ids that the suite's label filter lets through. It is called inside the container.
func selected(rules []harness.Rule) []string {
	suite, _ := ginkgo.GinkgoConfiguration()
	filter := types.MustParseLabelFilter(suite.LabelFilter)
	report := ginkgo.CurrentSpecReport()
	// The current spec is one of ours, and has the labels of the containers around it. The suite's own cannot be read here.
	inherited := slices.Concat(report.ContainerHierarchyLabels...)
	bySuite := !filter(report.Labels())
	var ids []string
	for _, rule := range rules {
		if bySuite || filter(slices.Concat(inherited, labels(rule))) {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}
