package eventsend

import (
	"encoding/base64"
	"fmt"
	"io"
	"strings"

	"github.com/webhook-conform/conform/internal/plain"
	"github.com/webhook-conform/conform/internal/shell"
)

// Curl prints a curl command for each delivery, for a POSIX shell, and sends nothing.
func (p *Plan) Curl(w io.Writer) error {
	for e := range p.events {
		for range p.Duplicate {
			request, address, err := p.sign(e)
			if err != nil {
				return err
			}
			lines := []string{"curl -sS -i --globoff " + shell.Quote(address)}
			if p.CAFile != "" {
				lines = append(lines, "--cacert "+shell.Quote(p.CAFile))
			}
			for _, h := range request.Headers {
				lines = append(lines, "-H "+shell.Quote(h.Name+": "+h.Value))
			}
			if body := string(request.Body); plain.Line(body) == body && len(body) <= 32<<10 {
				lines = append(lines, "--data-raw "+shell.Quote(body))
			} else {
				// Control characters would not survive a terminal, nor a long body the limit on an argument.
				lines[0] = "printf %s " + base64.StdEncoding.EncodeToString(request.Body) + " | base64 -d | " + lines[0]
				lines = append(lines, "--data-binary @-")
			}
			if _, err := fmt.Fprintln(w, strings.Join(lines, " \\\n  ")); err != nil {
				return err
			}
		}
	}
	return nil
}
