package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// Systems hand out ports from 32768 up. One of those, once let go, may be any other test's a moment later.
const firstPort, ports = 20000, 12000

var (
	// Each process starts at a place of its own, and gives no port twice.
	portOffset = rand.Int32N(ports)
	portsGiven atomic.Int32
)

// Port returns a TCP port that is free on loopback, for a program that must be told its port before it starts.
func Port(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := fmt.Sprint(firstPort + (portOffset+portsGiven.Add(1))%ports)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}
