// Package eventsend sends signed test events to a receiver, and shows its answers.
package eventsend

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/webhook-conform/conform/harness/events"
	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/signature"
)

// The limits on one run.
const (
	maxDeliveries  = 100_000
	maxConcurrency = 256
	maxRetries     = 20
	maxInFlight    = 32 << 20 // bytes of bodies
)

// Options says what to send. Its errors name the flags of `conform send`.
type Options struct {
	Target, PublicURL, CAFile string
	Scheme                    *signature.Scheme
	Secret                    signature.Secret
	Headers                   []string

	EventFile, EventType, ID string
	Set                      []string

	// Count events are each delivered Duplicate times, Concurrency of them at once.
	Count, Duplicate, Concurrency int
	// Concurrent sends an event's copies at the same moment. Reorder sends versions of one object, newest first.
	Concurrent, Reorder, Stale bool
	Forge                      string
	Retry                      []time.Duration
	// Rate is in requests a second. Zero means no limit on loopback, and 10 elsewhere.
	Rate    float64
	Timeout time.Duration
}

// Plan is a checked set of options.
type Plan struct {
	Options
	target   *url.URL
	template *events.Template
	edits    []func([]byte) ([]byte, error)
	twists   []events.Twist
}

// NewPlan checks the options, and sends nothing.
func NewPlan(o Options) (*Plan, error) {
	if o.Reorder {
		o.Count = max(o.Count, 2)
	}
	if o.Concurrent {
		o.Duplicate = max(o.Duplicate, 2)
	}
	p := &Plan{Options: o}
	if err := p.checkLimits(); err != nil {
		return nil, err
	}
	p.PublicURL = cmp.Or(o.PublicURL, o.Target)
	for _, address := range []*string{&p.PublicURL, &p.Target} {
		var err error
		if p.target, err = url.Parse(*address); err != nil || p.target.Host == "" || p.target.Scheme != "http" && p.target.Scheme != "https" {
			return nil, errors.New("--target and --public-url must be URLs that begin with http:// or https://")
		}
		// A receiver sees neither of these in the URL, so they are not signed.
		bare := *p.target
		bare.User, bare.Fragment = nil, ""
		*address = bare.String()
	}
	if _, err := o.Scheme.NewSigner(o.Secret); err != nil {
		return nil, err
	}
	if o.ID != "" {
		if err := o.Scheme.CheckID(o.ID); err != nil {
			return nil, fmt.Errorf("--id: %w", err)
		}
	}
	if err := p.loadEvent(); err != nil {
		return nil, err
	}
	return p, p.chooseTwists()
}

// atOnce is how many requests can be in flight.
func (o Options) atOnce() int {
	if o.Concurrent {
		return min(o.Concurrency, o.Count) * o.Duplicate
	}
	return min(o.Concurrency, o.Count)
}

func (o Options) checkLimits() error {
	switch {
	case o.Count < 1 || o.Duplicate < 1 || o.Concurrency < 1:
		return errors.New("--count, --burst, --duplicate and --concurrency must be at least 1")
	case o.Count > maxDeliveries/o.Duplicate:
		return fmt.Errorf("events times copies is over the limit of %d deliveries", maxDeliveries)
	case o.Concurrency > maxConcurrency || o.atOnce() > maxConcurrency:
		return fmt.Errorf("at most %d requests may be sent at once", maxConcurrency)
	case len(o.Retry) > maxRetries || slices.ContainsFunc(o.Retry, func(gap time.Duration) bool { return gap < 0 }):
		return fmt.Errorf("--retry takes up to %d gaps, none negative", maxRetries)
	case o.Timeout <= 0 || !(o.Rate >= 0):
		return errors.New("--timeout and --rate must be positive")
	case o.Reorder && o.Concurrency > 1:
		return errors.New("--reorder sends one event at a time, so it cannot be a burst or have --concurrency")
	case o.ID != "" && o.Count > 1:
		return errors.New("--id names one event; to send it several times, use --duplicate")
	}
	return nil
}

func (p *Plan) loadEvent() (err error) {
	custom := events.Custom{Type: p.EventType}
	if p.EventFile != "" {
		if custom.Body, err = userfile.Text(p.EventFile, events.MaxTemplate); err != nil {
			return err
		}
		custom.Body = append([]byte{}, custom.Body...) // nil would mean the default event
	}
	if p.template, err = events.NewTemplate(p.Scheme, custom); err != nil {
		return err
	}
	sample := p.template.New().Body()
	for _, assignment := range p.Set {
		path, value, ok := strings.Cut(assignment, "=")
		if !ok || path == "" {
			return fmt.Errorf("--set %q is not path=value", assignment)
		}
		edit := func(body []byte) ([]byte, error) { return setJSON(body, path, value) }
		if p.template.IsForm() {
			edit = func(body []byte) ([]byte, error) { return setForm(body, path, value) }
		}
		if sample, err = edit(sample); err != nil {
			return fmt.Errorf("--set %.80s: %w", path, err)
		}
		p.edits = append(p.edits, edit)
	}
	if most := max(maxInFlight/len(sample), 1); p.atOnce() > most {
		return fmt.Errorf("at most %d MiB may be sent at once, which is %d of this event: lower --concurrency or --duplicate", maxInFlight>>20, most)
	}
	return nil
}

func (p *Plan) chooseTwists() error {
	for _, line := range p.Headers {
		name, value, ok := strings.Cut(line, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return errors.New("each --header must be 'Name: value', on one line")
		}
		p.twists = append(p.twists, events.With(name, value))
	}
	if p.Stale {
		facts := p.Scheme.Facts()
		if !facts.SignsTimestamp {
			return fmt.Errorf("--stale: %s signs no timestamp", p.Scheme)
		}
		p.twists = append(p.twists, events.Shift(-max(time.Hour, 2*facts.Past.Value)))
	}
	switch strings.ToLower(p.Forge) {
	case "":
	case "wrong-secret":
		p.twists = append(p.twists, events.WrongSecret())
	case "unsigned":
		p.twists = append(p.twists, events.Without(events.SignatureHeaders(p.Scheme)...))
	case "tampered-body":
		p.twists = append(p.twists, events.SignedAs(func(in *signature.Input) {
			// What was signed has one more field than what is sent.
			if p.template.IsForm() {
				in.Body = slices.Concat(in.Body, []byte("&removed=1"))
			} else {
				in.Body = bytes.Replace(in.Body, []byte("{"), []byte(`{"removed":1,`), 1)
			}
		}))
	default:
		return fmt.Errorf("--forge %q is not wrong-secret, tampered-body or unsigned", p.Forge)
	}
	return nil
}

// hostile reports whether a right receiver refuses these requests.
func (p *Plan) hostile() bool { return p.Stale && p.Scheme.Facts().Past.Value > 0 || p.Forge != "" }

// eitherWay reports whether a right receiver may take or refuse them: they are stale, but the provider sets no window.
func (p *Plan) eitherWay() bool { return p.Stale && !p.hostile() }

// events yields the events in the order of sending.
func (p *Plan) events(yield func(*events.Event) bool) {
	first := p.template.New()
	for i := range p.Count {
		e := p.template.New()
		if p.Reorder {
			e = first.Next()
			e.Version, e.Time = p.Count-i, first.Time.Add(-time.Duration(i)*time.Second)
		}
		if p.ID != "" {
			e.EventID, e.EventUUID = p.ID, p.ID
		}
		for _, edit := range p.edits {
			e.Edit(func(body []byte) []byte {
				changed, _ := edit(body) // it worked on the sample
				return changed
			})
		}
		if !yield(e) {
			return
		}
	}
}

// sign signs an event afresh, and returns the address to dial, with anything that the scheme adds to the query.
func (p *Plan) sign(e *events.Event) (events.Request, string, error) {
	request, err := e.Request(p.PublicURL, p.Secret, p.twists...)
	dial := *p.target
	if err == nil && request.URL != p.PublicURL {
		_, dial.RawQuery, _ = strings.Cut(request.URL, "?")
	}
	return request, dial.String(), err
}
