package containers_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/webhook-conform/conform/harness/containers"
)

func TestWhichURLsMeanThePod(t *testing.T) {
	t.Parallel()
	config := containers.Config{Companions: []containers.Companion{{Name: "api"}}}
	for address, want := range map[string]int{
		"http://127.0.0.1:9000/events/{event_id}": 9000,
		"HTTP://LocalHost?marker={marker}":        80,
		"https://user:p@ss@[::1]/":                443,
		"http://api:81":                           81,
		"http://127.0.0.1:1@elsewhere.test:9000/": 0,
		"http://elsewhere.test/@127.0.0.1:9000":   0,
		"http://127.0.0.1:99999":                  0,
		"/webhook":                                0,
	} {
		if _, port := config.Address(address); port != want {
			t.Errorf("%s has the port %d, not %d", address, port, want)
		}
	}
}

// FuzzAddress holds the split of a URL to net/url's, as it decides whether a request goes into the pod.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"http://127.0.0.1:9000/a?b#c", "https://u:p@ss@[::1]/", "HTTP://api", "http://127.0.0.1:1@elsewhere.test/"} {
		f.Add(seed)
	}
	config := containers.Config{Companions: []containers.Companion{{Name: "api"}}}
	f.Fuzz(func(t *testing.T, text string) {
		host, port := config.Address(text)
		if port < 0 || port > 65535 {
			t.Fatalf("%q has the port %d", text, port)
		}
		if u, err := url.Parse(text); err == nil && port != 0 && u.Host != host && !strings.Contains(host, "%") {
			t.Fatalf("the host of %q is %q, not %q", text, u.Host, host)
		}
	})
}
