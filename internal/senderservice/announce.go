package senderservice

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"

	"github.com/webhook-conform/conform/reference/store"
)

// Announce tells the user where things are, and what to do next.
func (s *Service) Announce(w io.Writer) {
	o, policy := s.options, s.engine.Policy()
	line := func(name, value string) { fmt.Fprintf(w, "  %-10s %s\n", name, value) }
	fmt.Fprintf(w, "The reference sender is listening on %s\n", s.URL)
	line("dashboard", s.URL+"/dashboard/")
	if o.Token == SandboxToken {
		line("token", SandboxToken)
	} else if o.TokenFile != "" {
		line("token", "in "+o.TokenFile)
	}
	if s.engine.db.Dialect == store.SQLite {
		line("database", o.Database)
	} else {
		line("database", "PostgreSQL")
	}
	if o.LogFile != "" {
		line("log", o.LogFile)
	}
	line("policy", fmt.Sprintf("up to %d attempts, each of up to %v", policy.Attempts, policy.Timeout))
	if o.Sandbox {
		line("network", fmt.Sprintf("allows %v, resolves through %s, trusts %s", o.Allow, cmp.Or(o.DNS, "the system"),
			cmp.Or(o.CAFile, filepath.Join(o.CADir, testCAFile))))
		fmt.Fprint(w, "\nCertify it from another terminal, in this folder:\n  conform init sender && conform sender --config conform.yaml\n")
	}
}
