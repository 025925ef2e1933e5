package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/webhook-conform/conform/reference/sender"
)

// number reads a parameter that is a count or an id. One that is absent is 0.
func number(r *http.Request, name string) (int64, error) {
	text := r.FormValue(name)
	if text == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, fmt.Errorf("%w %s: it must be a whole number", sender.ErrInvalid, name)
	}
	return n, nil
}

// redriven is how many deliveries the redrive that led to this page moved, or nil if none led to it.
func redriven(r *http.Request) *int64 {
	if n, err := number(r, "redriven"); err == nil && r.Form.Has("redriven") {
		return &n
	}
	return nil
}

type deliveriesPage struct {
	frame
	Filter     sender.DeliveryFilter
	Endpoint   *sender.Endpoint // the one that the filter names
	Deliveries []sender.Delivery
	// Older is the id before which the next page starts, or 0.
	Older    int64
	Redriven *int64
}

// States are the choices of the filter.
func (deliveriesPage) States() []sender.State {
	return []sender.State{"", sender.Pending, sender.Dead, sender.Delivered, sender.Cancelled}
}

// Link is the address of this list in a state, from an id downwards.
func (p deliveriesPage) Link(state sender.State, before int64) string {
	query := url.Values{}
	for name, value := range map[string]string{"endpoint": p.Filter.EndpointID, "event_id": p.Filter.EventID, "state": string(state)} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if before > 0 {
		query.Set("before", strconv.FormatInt(before, 10))
	}
	return "deliveries?" + query.Encode()
}

// CanRedriveAll is true on the list of one active endpoint's dead deliveries, so that "all" is what the visitor is looking at.
func (p deliveriesPage) CanRedriveAll() bool {
	return p.Endpoint != nil && p.Endpoint.Status == sender.Active && p.Filter.State == sender.Dead && p.Filter.EventID == "" && len(p.Deliveries) > 0
}

func (d *dashboard) deliveries(v visit) error {
	before, err := number(v.r, "before")
	if err != nil {
		return err
	}
	page := deliveriesPage{frame: d.frame(v, "Deliveries"), Redriven: redriven(v.r), Filter: sender.DeliveryFilter{
		EndpointID: v.r.FormValue("endpoint"), EventID: strings.TrimSpace(v.r.FormValue("event_id")),
		State: sender.State(v.r.FormValue("state")), Before: before, Limit: pageSize + 1,
	}}
	if page.Filter.EndpointID != "" {
		endpoint, err := d.sender.Endpoint(v.r.Context(), v.scope, page.Filter.EndpointID)
		if err != nil {
			return err
		}
		page.Endpoint = &endpoint
	}
	if page.Deliveries, err = d.sender.Deliveries(v.r.Context(), v.scope, page.Filter); err != nil {
		return err
	}
	if len(page.Deliveries) > pageSize {
		page.Deliveries, page.Older = page.Deliveries[:pageSize], page.Deliveries[pageSize-1].ID
	}
	d.render(v.w, http.StatusOK, "deliveries", page)
	return nil
}

type deliveryPage struct {
	frame
	sender.DeliveryDetail
	Redriven *int64
}

func (d *dashboard) find(v visit) (sender.DeliveryDetail, error) {
	id, err := number(v.r, "id")
	if err != nil {
		return sender.DeliveryDetail{}, err
	}
	return d.sender.Delivery(v.r.Context(), v.scope, id)
}

func (d *dashboard) delivery(v visit) error {
	detail, err := d.find(v)
	if err == nil {
		d.render(v.w, http.StatusOK, "delivery", deliveryPage{d.frame(v, detail.EventType), detail, redriven(v.r)})
	}
	return err
}

// payload gives the exact bytes that were signed.
func (d *dashboard) payload(v visit) error {
	detail, err := d.find(v)
	if err == nil {
		v.w.Header().Set("Content-Type", "application/json")
		v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="delivery-%d.json"`, detail.ID))
		_, _ = io.WriteString(v.w, detail.Payload) // the browser has gone
	}
	return err
}

func (d *dashboard) redrive(v visit) error {
	id, err := number(v.r, "id")
	if err != nil {
		return err
	}
	filter := sender.RedriveFilter{DeliveryID: id, EndpointID: v.r.FormValue("endpoint")}
	next := "deliveries?endpoint=" + url.QueryEscape(filter.EndpointID)
	switch {
	case id != 0:
		next = fmt.Sprintf("delivery?id=%d", id)
	case filter.EndpointID == "":
		// The empty filter would redrive everything.
		return fmt.Errorf("%w redrive: it needs a delivery or an endpoint", sender.ErrInvalid)
	}
	moved, err := d.sender.Redrive(v.r.Context(), v.scope, filter)
	if err == nil {
		seeOther(v.w, fmt.Sprintf("%s&redriven=%d", next, moved))
	}
	return err
}
