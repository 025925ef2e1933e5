package harness

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// choose splits a catalogue into the scenarios that run and those that the user left out.
func choose[S any](catalogue []Scenario[S], options Options) (selected []Scenario[S], deselected []Rule, err error) {
	if options.Concurrency < 0 || options.Wait < 0 {
		return nil, nil, errors.New("concurrency and wait cannot be negative")
	}
	for _, list := range []struct {
		name     string
		patterns []string
	}{{"only", options.Only}, {"skip", options.Skip}, {"known failures", options.KnownFailures}} {
		for _, pattern := range list.patterns {
			if !selectsAny(catalogue, pattern) {
				return nil, nil, fmt.Errorf("%s: %q matches no scenario; %s", list.name, pattern, suggest(catalogue, pattern))
			}
		}
	}
	empty := true
	for _, scenario := range catalogue {
		wanted := (len(options.Only) == 0 || matchAny(options.Only, scenario.ID)) && !matchAny(options.Skip, scenario.ID)
		empty = empty && !wanted
		if wanted || scenario.Stage == Calibration {
			selected = append(selected, scenario)
		} else {
			deselected = append(deselected, scenario.Rule())
		}
	}
	if empty {
		return nil, nil, errors.New("no scenario is selected")
	}
	return selected, deselected, checkCatalogue(catalogue)
}

func selectsAny[S any](catalogue []Scenario[S], pattern string) bool {
	return slices.ContainsFunc(catalogue, func(s Scenario[S]) bool { return Match(pattern, s.ID) })
}

// suggest completes a pattern that lacks its side or the end of its id.
func suggest[S any](catalogue []Scenario[S], pattern string) string {
	for _, whole := range []string{pattern + ".*", "*." + pattern, "*." + pattern + ".*"} {
		if selectsAny(catalogue, whole) {
			return fmt.Sprintf("did you mean %q?", whole)
		}
	}
	return "`conform list` shows their ids"
}

// checkCatalogue refuses what would give a verdict with nothing behind it: a level that no verdict weighs, or no control.
func checkCatalogue[S any](catalogue []Scenario[S]) error {
	seen := map[string]bool{}
	for _, s := range catalogue {
		if s.ID == "" || seen[s.ID] || s.Run == nil || s.Level != Must && s.Level != Should {
			return fmt.Errorf("the scenario %q needs an ID of its own, a Level and a Run", s.ID)
		}
		seen[s.ID] = true
	}
	if !slices.ContainsFunc(catalogue, func(s Scenario[S]) bool { return s.Stage == Calibration }) {
		return errors.New("the catalogue has no calibration; add your scenarios to scenarios.Receivers() or scenarios.Senders()")
	}
	return nil
}

// Match reports whether a pattern selects an id, in any letter case. * stands for any text, dots included.
func Match(pattern, id string) bool {
	// Ids hold no slash, so path's * crosses their dots. A malformed pattern matches nothing.
	matched, _ := path.Match(strings.ToLower(pattern), id)
	return matched
}

func matchAny(patterns []string, id string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, id) })
}
