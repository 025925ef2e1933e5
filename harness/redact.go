package harness

import "github.com/webhook-conform/conform/internal/redact"

// maxExcerpt bounds each text of a report.
const maxExcerpt = 2000

func redactEach(secrets *redact.Redactor, texts ...*string) {
	for _, text := range texts {
		*text = secrets.Excerpt(*text, maxExcerpt)
	}
}

func (r *Result) redact(secrets *redact.Redactor) {
	redactEach(secrets, &r.Sent, &r.Expected, &r.Observed, &r.Fix)
	r.Reproduce = secrets.Text(r.Reproduce)
	for i := range r.Evidence {
		e := &r.Evidence[i]
		redactEach(secrets, &e.Label, &e.Request, &e.Response, &e.Text)
	}
}

// redact covers what is outside the results.
func (r *Report) redact(secrets *redact.Redactor) {
	redactEach(secrets, &r.Target, &r.Probe)
	for i := range r.Notes {
		redactEach(secrets, &r.Notes[i])
	}
	for i := range r.Policy {
		redactEach(secrets, &r.Policy[i].Declared, &r.Policy[i].Observed)
	}
}
