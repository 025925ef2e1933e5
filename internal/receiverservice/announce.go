package receiverservice

import (
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/webhook-conform/conform/internal/shell"
)

// Announce says where the service listens and, for a sandbox, how to certify it.
// scheme is the user's own way of naming the scheme. No secret of the user's is shown.
func (s *Service) Announce(w io.Writer, scheme string) {
	o := s.options
	fmt.Fprintf(w, "Receiving %s webhooks at %s\n", o.Config.Scheme, s.URL())
	if !o.works() {
		fmt.Fprintln(w, "Events are stored, and wait until the receiver is started with --forward or --exec.")
	}
	if !o.Sandbox {
		return
	}
	flags := []string{"conform run --target " + shell.Quote(s.URL()) + " --scheme " + shell.Quote(scheme)}
	add := func(name, value string) { flags = append(flags, name+" "+shell.Quote(value)) }
	var variables []string
	withhold := func(name, variable string) {
		flags, variables = append(flags, name+` "$`+variable+`"`), append(variables, variable)
	}
	if o.ownSecret {
		withhold("--secret", "CONFORM_SECRET")
	} else {
		add("--secret", string(o.secrets.Current))
	}
	if o.ownPrevious {
		withhold("--previous-secret", "CONFORM_PREVIOUS_SECRET")
	} else {
		add("--previous-secret", string(o.secrets.Previous))
	}
	add("--retired-secret", string(o.secrets.Retired))
	if strings.ContainsAny(o.Config.PublicURL, "@?") { // it may hold a password or a token
		withhold("--public-url", "PUBLIC_URL")
	} else if o.Config.PublicURL != "" {
		add("--public-url", o.Config.PublicURL)
	}
	if downstream, _ := url.Parse(o.Forward); o.Forward != "" {
		add("--effects-listen", downstream.Host)
	} else {
		add("--effects-url", s.EffectsURL())
	}
	add("--state-url", s.StateURL())
	add("--replica", s.ReplicaURL())
	add("--restart-cmd", "curl -fsS -X POST "+s.base+"/sandbox/restart")
	add("--logs", s.LogFile())
	fmt.Fprintf(w, "This is a sandbox, which handles events of type %s. To certify it, run in another terminal:\n\n  %s\n\n",
		strings.Join(o.Types, ", "), strings.Join(flags, " \\\n    "))
	if len(variables) > 0 {
		fmt.Fprintf(w, "First set %s there to what you gave here.\n\n", strings.Join(variables, " and "))
	}
}
