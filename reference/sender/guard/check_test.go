package guard_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/testenv"
	"github.com/webhook-conform/conform/reference/sender/guard"
)

// lookup is a resolver that sends no packet.
type lookup func(host string) []string

func (l lookup) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	for _, s := range l(host) {
		addrs = append(addrs, netip.MustParseAddr(s))
	}
	if addrs == nil {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return addrs, nil
}

func always(addrs ...string) lookup { return func(string) []string { return addrs } }

// recorder is a dialer that never connects.
type recorder struct {
	mu      sync.Mutex
	dialled []string
}

func (r *recorder) dial(_ context.Context, _, address string) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialled = append(r.dialled, address)
	return nil, errors.New("recorded, not connected")
}

func prefixes(list ...string) (out []netip.Prefix) {
	for _, s := range list {
		out = append(out, netip.MustParsePrefix(s))
	}
	return out
}

// post sends a request and discards the answer.
func post(g *guard.Guard, url string) (int, error) {
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader("payload"))
	if err != nil {
		return 0, err
	}
	resp, err := g.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// dials returns what a request to url would dial, having checked that CheckURL agrees and dials nothing.
func dials(t *testing.T, opts guard.Options, url string) []string {
	t.Helper()
	var r recorder
	opts.Dial = r.dial
	if opts.Resolver == nil {
		// A spelling that reached the resolver by mistake would come back as allowed.
		opts.Resolver = always("8.8.8.8")
	}
	g := guard.New(opts)
	verdict := g.CheckURL(t.Context(), url)
	if len(r.dialled) > 0 {
		t.Fatalf("CheckURL(%q) dialled %q", url, r.dialled)
	}
	_, err := post(g, url)
	if verdict != nil && len(r.dialled) > 0 || verdict == nil && errors.Is(err, guard.ErrRefused) {
		t.Fatalf("%q: CheckURL says %v, but Do dialled %q and says %v", url, verdict, r.dialled, err)
	}
	return r.dialled
}

func TestWhatIsDialled(t *testing.T) {
	everywhere := prefixes("0.0.0.0/0", "::/0")
	for _, c := range []struct {
		name, url string
		opts      guard.Options
		want      []string
	}{
		{"a public name", "https://hooks.example/", guard.Options{}, []string{"8.8.8.8:443"}},
		{"an international name", "https://bücher.example:8443/", guard.Options{}, []string{"8.8.8.8:8443"}},
		{"a name that starts like a number", "https://0x7f.1.example/", guard.Options{}, []string{"8.8.8.8:443"}},
		{"a private name", "https://hooks.example/", guard.Options{Resolver: always("10.0.0.1")}, nil},
		{"a mapped answer", "https://hooks.example/", guard.Options{Resolver: always("::ffff:10.0.0.1")}, nil},
		{"a mixed answer", "https://hooks.example/", guard.Options{Resolver: always("::1", "8.8.8.8", "10.0.0.1", "8.8.4.4")}, []string{"8.8.8.8:443", "8.8.4.4:443"}},
		{"a failed look-up", "https://hooks.example/", guard.Options{Resolver: always()}, nil},
		{"DNS64", "https://hooks.example/", guard.Options{Resolver: always("64:ff9b::808:808")}, []string{"[64:ff9b::808:808]:443"}},
		{"plain HTTP", "http://hooks.example/", guard.Options{}, nil},
		{"plain HTTP where allowed", "http://hooks.example/", guard.Options{AllowHTTP: everywhere}, []string{"8.8.8.8:80"}},
		{"plain HTTP allowed elsewhere", "http://hooks.example/", guard.Options{AllowHTTP: prefixes("10.0.0.0/8")}, nil},
		{"AllowHTTP opens no address", "http://10.0.0.1/", guard.Options{AllowHTTP: everywhere}, nil},
		{"Allow opens no plain HTTP", "http://10.0.0.1/", guard.Options{Allow: everywhere}, nil},
		{"an allowed address", "https://[::ffff:127.0.0.2]/", guard.Options{Allow: prefixes("127.0.0.2/32")}, []string{"127.0.0.2:443"}},
		{"its neighbour", "https://127.0.0.1/", guard.Options{Allow: prefixes("127.0.0.2/32")}, nil},
		{"localhost where allowed", "https://localhost/", guard.Options{Allow: prefixes("::1/128")}, []string{"[::1]:443"}},
		{"metadata under a wide prefix", "https://169.254.169.254/", guard.Options{Allow: everywhere}, nil},
		{"metadata named exactly", "https://169.254.169.254/", guard.Options{Allow: prefixes("169.254.169.254/32")}, []string{"169.254.169.254:443"}},
		{"a zone", "https://[2606:4700::1%25eth0]/", guard.Options{Allow: everywhere}, nil},
		{"port 0", "https://hooks.example:0/", guard.Options{}, nil},
		{"port 65536", "https://hooks.example:65536/", guard.Options{}, nil},
		{"no host", "https://:443/", guard.Options{}, nil},
		{"a space in the name", "https://127.0.0.1%20x/", guard.Options{}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := dials(t, c.opts, c.url)
			slices.Sort(got)
			slices.Sort(c.want)
			if !slices.Equal(got, c.want) {
				t.Errorf("dialled %q, want %q", got, c.want)
			}
		})
	}
}

func TestEachConnectionUsesTheAnswerThatWasChecked(t *testing.T) {
	for flipAfter := 1; flipAfter <= 3; flipAfter++ {
		var r recorder
		queries := 0
		g := guard.New(guard.Options{Dial: r.dial, Resolver: lookup(func(string) []string {
			if queries++; queries > flipAfter {
				return []string{"127.0.0.1"}
			}
			return []string{"8.8.8.8"}
		})})
		var err error
		for range 4 {
			_, err = post(g, "https://rebind.example/")
		}
		if want := slices.Repeat([]string{"8.8.8.8:443"}, flipAfter); !slices.Equal(r.dialled, want) || !errors.Is(err, guard.ErrRefused) {
			t.Errorf("flipped after %d: dialled %q, then %v", flipAfter, r.dialled, err)
		}
	}
}

func TestAFailedLookUpIsNotARefusal(t *testing.T) {
	err := guard.New(guard.Options{Resolver: always()}).CheckURL(t.Context(), "https://gone.example/")
	if _, dns := errors.AsType[*net.DNSError](err); !dns || errors.Is(err, guard.ErrRefused) {
		t.Errorf("got %v", err)
	}
}

func TestDialContextFollowsTheRules(t *testing.T) {
	var r recorder
	g := guard.New(guard.Options{Dial: r.dial, Resolver: always()})
	for _, to := range [][2]string{{"tcp", "10.0.0.1:25"}, {"tcp", ":25"}, {"unix", "/run/socket"}, {"tcp", "8.8.8.8:25"}} {
		if _, err := g.DialContext(t.Context(), to[0], to[1]); errors.Is(err, guard.ErrRefused) == (to[1] == "8.8.8.8:25") {
			t.Errorf("%s: %v", to, err)
		}
	}
	if !slices.Equal(r.dialled, []string{"8.8.8.8:25"}) {
		t.Errorf("dialled %q", r.dialled)
	}
}

func TestNoSpellingOfAnInternalAddressIsAllowed(t *testing.T) {
	g := guard.New(guard.Options{Resolver: always("8.8.8.8")})
	testenv.Property(t, func(t *rapid.T) {
		b := [4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "bytes"))
		copy(b[:], rapid.SampledFrom([][]byte{{0}, {10}, {127}, {169, 254}, {172, 31}, {192, 168}, {100, 64}}).Draw(t, "range"))
		n := uint32(b[0])<<24 | uint32(b[1])<<16 | uint32(b[2])<<8 | uint32(b[3])
		hi, lo := n>>16, n&0xffff
		for _, host := range []string{
			netip.AddrFrom4(b).String(), netip.AddrFrom4(b).String() + ".",
			fmt.Sprint(n), fmt.Sprintf("%#x", n), fmt.Sprintf("%#X", n), fmt.Sprintf("0%o", n),
			fmt.Sprintf("%d.%d", b[0], n&0xffffff), fmt.Sprintf("%#x.0%o.%d", b[0], b[1], lo),
			fmt.Sprintf("0%o.0%o.0%o.0%o", b[0], b[1], b[2], b[3]),
			fmt.Sprintf("[::ffff:%x:%x]", hi, lo), fmt.Sprintf("[::%x:%x]", hi, lo), fmt.Sprintf("[::ffff:0:%x:%x]", hi, lo),
			fmt.Sprintf("[64:ff9b::%x:%x]", hi, lo), fmt.Sprintf("[2002:%x:%x::1]", hi, lo),
			fmt.Sprintf("[2001:0:808:808::%x:%x]", hi^0xffff, lo^0xffff),
		} {
			if err := g.CheckURL(context.Background(), "https://"+host+"/"); !errors.Is(err, guard.ErrRefused) {
				t.Fatalf("%s: %v", host, err)
			}
		}
	})
}

func TestParsePrefix(t *testing.T) {
	for in, want := range map[string]string{
		" 10.1.2.3/16": "10.1.0.0/16", "127.0.0.2": "127.0.0.2/32", "::1": "::1/128", "::ffff:10.0.0.1": "10.0.0.1/32",
		"": "", "localhost": "", "10.0.0.0/33": "", "fe80::1%eth0": "", "::ffff:10.0.0.0/104": "",
	} {
		if got, err := guard.ParsePrefix(in); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %v, %v", in, got, err)
		}
	}
}

// Whatever the URL, only public addresses are dialled, and never against CheckURL's verdict.
func FuzzURL(f *testing.F) {
	for _, seed := range []string{"https://a.example/", "https://0x7f.1:1/", "https://u:p@[::ffff:7f00:1]/?q", "https://①②⑦。0。0。1", "https://[fe80::1%25a]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, url string) {
		if len(url) > 4096 {
			t.Skip("CheckURL alone limits the length")
		}
		for _, address := range dials(t, guard.Options{}, url) {
			addr := netip.MustParseAddrPort(address).Addr()
			if !addr.IsGlobalUnicast() || addr.IsPrivate() || guard.Classify(addr) != guard.Public {
				t.Errorf("%q dialled %s", url, address)
			}
		}
	})
}

// An entry of an allow-list is refused, or means the same when it is written out again.
func FuzzParsePrefix(f *testing.F) {
	for _, seed := range []string{"10.1.2.3/16", " ::1 ", "::ffff:10.0.0.1", "::ffff:0:0/96", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if prefix, err := guard.ParsePrefix(text); err == nil {
			if again, err := guard.ParsePrefix(prefix.String()); err != nil || again != prefix || prefix != prefix.Masked() {
				t.Errorf("%q gives %v, and then %v, %v", text, prefix, again, err)
			}
		}
	})
}

func Example() {
	g := guard.New(guard.Options{})
	for _, url := range []string{"https://[::ffff:a9fe:a9fe]/", "https://0x7f.1/", "http://hooks.example/?token=abc"} {
		fmt.Println(g.CheckURL(context.Background(), url))
	}
	// Output:
	// destination refused: ::ffff:169.254.169.254 leads to an address that is not public (metadata)
	// destination refused: 0x7f.1 is an ambiguous address: write four decimal numbers
	// destination refused: the URL must start with https://
}
