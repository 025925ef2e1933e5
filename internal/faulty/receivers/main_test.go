package receivers_test

import (
	"testing"

	"github.com/webhook-conform/conform/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Overlap()
	m.Run()
}
