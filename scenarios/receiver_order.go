package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"

	"github.com/webhook-conform/conform/harness"
)

func receiverOrder() []harness.ReceiverScenario {
	return []harness.ReceiverScenario{{
		ID: "receiver.order.stale-overwrite", Level: harness.Must,
		Requirement: "An older event that arrives late does not overwrite a newer one.",
		Why:         "Providers do not promise order, and a retry always comes late.",
		Fix:         "Store the object's version or the event's time, and update only if the new one is greater. Or fetch the object from the provider (--order refetch).",
		Needs:       harness.State,
		Cost:        harness.Cost{Requests: 4, Events: 4},
		Unless: func(r *harness.Receiver) string {
			if r.Config().Order == harness.OrderRefetch {
				return "the receiver fetches each object from the provider"
			}
			return unless(!r.Template().Uses("version", "time", "unix", "unix_ms"), "the event has neither a version nor a time")
		},
		Run: orderStaleOverwrite,
	}}
}

// The texts of an object's two versions, which no state holds by chance.
const olderText, newerText = "oldertext", "newertext"

// orderStaleOverwrite does not know the state's format. A control object, whose events come in order, shows how an older
// state differs from a newer one.
func orderStaleOverwrite(ctx context.Context, g gomega.Gomega, r *harness.Receiver) {
	if order := r.Config().Order; order == harness.OrderVersion && !r.Template().Uses("version") || order == harness.OrderTimestamp && !r.Template().Uses("time", "unix", "unix_ms") {
		r.NotChecked("the event has no "+string(order), "Give --event a template with {version} and {time} or {unix}, or give another --order.")
	}
	then := time.Now().Add(-2 * time.Second)
	pair := func(object string) (older, newer *harness.Event) {
		older = r.NewEvent(ctx)
		older.Time, older.Text, older.Label = then, olderText, "version 1 of "+object
		newer = r.Track(older.Next())
		newer.Text, newer.Label = newerText, "version 2 of "+object
		return older, newer
	}
	controlOlder, controlNewer := pair("the control object")
	older, newer := pair("the object")
	// step delivers an event about each object, and returns their states.
	step := func(aboutControl, aboutObject *harness.Event) (control, object string) {
		if answer := r.Offer(ctx, aboutControl); !answer.Accepted() {
			r.Abort(fmt.Errorf("%s got %s", aboutControl.Label, answer))
		}
		if answer := r.Offer(ctx, aboutObject); !answer.Accepted() {
			r.Attribute(ctx, answer)
			r.Warn("a 2xx answer, so that the provider stops retrying", fmt.Sprintf("%s got %s", aboutObject.Label, answer))
		}
		if !r.HasProbe() {
			r.Sleep(ctx, time.Second)
		}
		r.SettledEffects(ctx)
		return r.State(ctx, controlOlder), r.State(ctx, older)
	}
	r.Sent("version 2 of an object, and then version 1")
	asOlder, before := step(controlOlder, newer)
	asNewer, after := step(controlNewer, older)
	for _, state := range [][2]string{
		{"the control after version 1", asOlder}, {"the control after version 2", asNewer}, {"the object after version 2", before}, {"the object after version 1", after},
	} {
		r.Record(harness.Evidence{Label: "the state of " + state[0], Text: state[1]})
	}
	// Where the state holds the text it needs no control, which a receiver that compares the wrong way round would spoil.
	if strings.Contains(before, newerText) && !strings.Contains(after, newerText) {
		g.Expect(after).NotTo(gomega.ContainSubstring(olderText), harness.Say("the state of version 2: "+newerText, "the state of version 1: "+olderText))
	}

	inOlder, inNewer, inBefore, inAfter := has(asOlder), has(asNewer), has(before), has(after)
	signsOfNewer := slices.DeleteFunc(phrases(before), func(p string) bool { return !inNewer(p) || inOlder(p) })
	signsOfOlder := slices.DeleteFunc(phrases(asOlder), func(p string) bool { return inNewer(p) || inBefore(p) })
	if len(signsOfNewer) == 0 {
		r.Advise("If the receiver ignores a second event about an object, mend that. If not, make the state hook return a field that the event changes, such as the object's version or text.")
		r.Abort(errors.New("after versions 1 and 2, in order, the state does not show version 2: it is " + cmp.Or(r.Excerpt([]byte(asNewer)), "empty")))
	}
	// Signs that all stay after version 2 could not show a return to version 1.
	if after != before && (len(signsOfOlder) == 0 || strings.Contains(asNewer, olderText) && strings.Contains(asNewer, newerText)) {
		r.Advise("Make the state hook return only the object's present fields, with no history.")
		r.Abort(errors.New("the state holds both versions, so it does not show which is in force: " + r.Excerpt([]byte(after))))
	}
	lost := slices.ContainsFunc(signsOfNewer, func(p string) bool { return !inAfter(p) })
	g.Expect(lost && slices.ContainsFunc(signsOfOlder, inAfter)).To(gomega.BeFalse(),
		harness.Say("the state of version 2: "+r.Excerpt(quoted(signsOfNewer)), "the state of version 1: "+r.Excerpt(quoted(signsOfOlder))))
	if lost {
		r.Advise("Make the state hook return only the object's own fields, with no time of update.")
		r.Abort(errors.New("the state changed, but not to that of version 1: " + r.Excerpt([]byte(after))))
	}
	r.Saw("the state of version 2 stayed")
}

var word = regexp.MustCompile(`[\w.+-]+(:\d[\w.+:-]*)?`)

// phrases returns the words of a state, each with the word before it or else its position, so that the 1 of a version is not
// taken for the 1 of another field.
func phrases(state string) []string {
	var found []string
	previous := ""
	for _, text := range word.FindAllString(state, 10_000) {
		found = append(found, previous+" "+text)
		// An id differs between the two objects, so it cannot name the value after it.
		if previous = text; strings.ContainsAny(text, "0123456789") {
			previous = fmt.Sprint("#", len(found))
		}
	}
	return found
}

func has(state string) func(phrase string) bool {
	all := phrases(state)
	return func(phrase string) bool { return slices.Contains(all, phrase) }
}

// quoted lists phrases for a reader, who has no use for their positions.
func quoted(signs []string) []byte {
	return position.ReplaceAll([]byte(strings.Join(signs, ", ")), nil)
}

var position = regexp.MustCompile(`#\d+ `)
