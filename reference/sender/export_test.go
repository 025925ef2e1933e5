package sender

import (
	"github.com/webhook-conform/conform/internal/outbox"
)

// Outbox lets a test play a worker that dies.
func (s *Sender) Outbox() *outbox.Outbox { return s.outbox }
