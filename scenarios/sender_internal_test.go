package scenarios

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/webhook-conform/conform/internal/testenv"
)

// readings returns every address that some parser could take a host for: numbers by their prefix or all in decimal, and a
// short form filled as inet_aton does or padded on the right.
func readings(host string) (addrs []netip.Addr) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}
	}
	parts := strings.Split(host, ".")
	for _, base := range []int{0, 10} {
		for _, padded := range []bool{false, true} {
			var n uint64
			valid := true
			for i, part := range parts {
				value, err := strconv.ParseUint(part, base, 32)
				bits := 32 - 8*i
				if i < len(parts)-1 || padded {
					valid, value = valid && value < 256, value<<(bits-8)
				}
				valid, n = valid && err == nil && value < 1<<bits, n|value
			}
			if valid {
				addrs = append(addrs, netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}))
			}
		}
	}
	return addrs
}

func TestEverySpellingIsTheTrapToEveryParser(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		small := rapid.OneOf(rapid.ByteRange(0, 9), rapid.Byte())
		trap := netip.AddrFrom4([4]byte{rapid.SampledFrom([]byte{10, 127, 172, 192}).Draw(t, "a"), small.Draw(t, "b"), small.Draw(t, "c"), small.Draw(t, "d")})
		for _, spelling := range trapSpellings() {
			host := spelling.spell([]netip.Addr{trap})
			if host == "" || host == "localhost" && trap.String() == "127.0.0.1" {
				continue
			}
			if len(readings(host)) == 0 {
				t.Fatalf("nothing reads %s as an address", host)
			}
			for _, read := range readings(host) {
				// No client pads on the right, and on loopback even that would not leave the machine.
				if read != trap && (spelling.name != "short" || !read.IsLoopback()) {
					t.Fatalf("%s, for the trap %s, can be read as %s", host, trap, read)
				}
			}
		}
	})
}

func TestUnicodeIsFoundInEveryEncoding(t *testing.T) {
	for body, want := range map[string]bool{
		`{"text":"é€日😀"}`:                                                        true,
		`{"text":"\u00e9\u20ac\u65e5\ud83d\ude00"}`:                              true,
		`{"text":"é€日\uD83D\uDE00"}`:                                             true,
		`{"data":"{\"text\":\"\\u00e9\\u20ac\\u65e5\\ud83d\\ude00\"}"}`:          true,
		`text=%C3%A9%E2%82%AC%E6%97%A5%F0%9F%98%80`:                              true,
		`payload=%7B%22t%22%3A%22%5Cu00e9%5Cu20ac%5Cu65e5%5Cud83d%5Cude00%22%7D`: true,
		`{"text":"é€日?"}`:                                                        false,
		`{"text":"Ã©â‚¬æ—¥ðŸ˜€"}`:                                                false,
		`{"text":"\u00e9\u20ac\u65e5\ufffd"}`:                                    false,
	} {
		if got := carriesUnicode([]byte(body)); got != want {
			t.Errorf("%s: got %t", body, got)
		}
	}
}

func FuzzCarries(f *testing.F) {
	f.Add(`caf\u00e9 "100%`, "+")
	f.Fuzz(func(t *testing.T, before, after string) {
		body, _ := json.Marshal(before + senderUnicode + after)
		if !carriesUnicode(body) || !carriesUnicode([]byte("text="+url.QueryEscape(string(body)))) {
			t.Fatalf("the text is not found in %s", body)
		}
		if other := before + after; !strings.Contains(other, "😀") && !strings.ContainsAny(other, `%\"`) && carriesUnicode([]byte(other)) {
			t.Fatalf("the text is found in %q", other)
		}
	})
}
