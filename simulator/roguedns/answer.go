package roguedns

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
)

// A Failure is an answer without records.
type Failure string

// The failures.
const (
	ServFail Failure = "servfail"
	NXDomain Failure = "nxdomain"
	Refused  Failure = "refused"
	Silence  Failure = "silence" // no reply at all
)

// An Answer is what a name resolves to for a while: addresses, an alias or a failure.
// The zero Answer says that the name exists, and has no records.
type Answer struct {
	Addrs   []netip.Addr // a query gets those of its own family, in this order
	CNAME   string       // a name in .test; its own answer follows in the same reply
	Failure Failure
	TTL     uint32 // seconds

	// The answer lasts for one query, unless one of these says otherwise.
	Times int           // this many queries
	For   time.Duration // this long, from the first query that gets it
	Hold  bool          // until Flip
}

// A Programme is the answers that a name gives, in order. The last one stays.
// Each record type keeps its own position, so a look-up that asks for A and AAAA moves on by one.
type Programme struct {
	Answers []Answer
	A, AAAA []Answer // in place of Answers, for that record type
	Cycle   bool     // start again after the last answer
}

const (
	maxAnswers = 1000
	maxAddrs   = 100 // in one answer; the query log keeps them too
)

// Addrs is the answer with these addresses.
func Addrs(addrs ...netip.Addr) Answer { return Answer{Addrs: addrs} }

// Rebind gives one address to the first n look-ups, and another to the rest.
func Rebind(first netip.Addr, n int, then netip.Addr) Programme {
	return Programme{Answers: []Answer{{Addrs: []netip.Addr{first}, Times: n}, Addrs(then)}}
}

// ParseAnswers reads answers separated by commas, such as "127.0.0.2 x2, 127.0.0.1+::1 ttl=30".
// An answer is addresses joined by +, cname=NAME, empty, or a failure. After it may come xN, for=DURATION, hold and ttl=SECONDS.
func ParseAnswers(text string) ([]Answer, error) {
	if strings.Count(text, ",") >= maxAnswers {
		return nil, fmt.Errorf("a name may have at most %d answers", maxAnswers)
	}
	var answers []Answer
	for part := range strings.SplitSeq(text, ",") {
		answer, err := parseAnswer(strings.Fields(strings.ReplaceAll(strings.ToLower(part), "+", " ")))
		if err != nil {
			return nil, fmt.Errorf("answer %d (%.80q): %w", len(answers)+1, strings.TrimSpace(part), err)
		}
		answers = append(answers, answer)
	}
	return answers, nil
}

func parseAnswer(words []string) (Answer, error) {
	var a Answer
	empty := false
	for i := 0; i < len(words); i++ {
		word := words[i]
		// A count may touch what it repeats, as it does in an endpoint's script.
		if at := strings.LastIndexByte(word, 'x'); at > 0 && !strings.Contains(word, "=") && word != string(NXDomain) {
			word, words = word[:at], append(words, word[at:])
		}
		name, value, _ := strings.Cut(word, "=")
		addr, addrErr := netip.ParseAddr(word)
		switch {
		case addrErr == nil:
			a.Addrs = append(a.Addrs, addr)
		case Failure(word).known() && a.Failure == "":
			a.Failure = Failure(word)
		case word == "empty":
			empty = true
		case word == "hold":
			a.Hold = true
		case name == "cname" && a.CNAME == "":
			a.CNAME = value
		case name == "ttl":
			ttl, err := strconv.ParseUint(value, 10, 31)
			if err != nil {
				return a, errors.New("ttl takes whole seconds, as in ttl=30")
			}
			a.TTL = uint32(ttl)
		case name == "for":
			if a.For, _ = time.ParseDuration(value); a.For <= 0 {
				return a, errors.New("for takes a time with its unit, as in for=5s")
			}
		case word[0] == 'x':
			times, err := strconv.ParseUint(word[1:], 10, 31)
			if err != nil || times == 0 {
				return a, errors.New("x takes a count, as in x2")
			}
			a.Times = int(times)
		default:
			return a, fmt.Errorf("%.40q is not an address, cname=NAME, empty, servfail, nxdomain, refused, silence, xN, for=TIME, hold or ttl=SECONDS", word)
		}
	}
	if count(empty, len(a.Addrs) > 0 || a.CNAME != "" || a.Failure != "") != 1 {
		return a, errors.New("expected addresses, cname=NAME, empty or a failure")
	}
	return a, a.check()
}

func (f Failure) known() bool { return f == ServFail || f == NXDomain || f == Refused || f == Silence }

func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

func (a Answer) check() error {
	switch {
	case a.Failure != "" && !a.Failure.known():
		return fmt.Errorf("unknown failure %q", a.Failure)
	case count(len(a.Addrs) > 0, a.CNAME != "", a.Failure != "") > 1:
		return errors.New("an answer is one of addresses, an alias or a failure")
	case count(a.Times > 0, a.For > 0, a.Hold) > 1:
		return errors.New("an answer lasts for one of xN, for=TIME or hold")
	case len(a.Addrs) > maxAddrs:
		return fmt.Errorf("an answer may have at most %d addresses", maxAddrs)
	case a.CNAME != "":
		_, err := canonical(a.CNAME)
		return err
	}
	for _, addr := range a.Addrs {
		if !addr.IsValid() || addr.Zone() != "" {
			return fmt.Errorf("DNS cannot carry the address %q", addr)
		}
	}
	return nil
}

// String spells the answer as ParseAnswers reads it.
func (a Answer) String() string {
	text := "empty"
	switch {
	case a.Failure != "":
		text = string(a.Failure)
	case a.CNAME != "":
		text = "cname=" + a.CNAME
	case len(a.Addrs) > 0:
		addrs := make([]string, len(a.Addrs))
		for i, addr := range a.Addrs {
			addrs[i] = addr.String()
		}
		text = strings.Join(addrs, "+")
	}
	switch {
	case a.Times > 0:
		text += " x" + strconv.Itoa(a.Times)
	case a.For > 0:
		text += " for=" + a.For.String()
	case a.Hold:
		text += " hold"
	}
	if a.TTL > 0 {
		text += fmt.Sprint(" ttl=", a.TTL)
	}
	return text
}

// canonical returns a name of the zone in lower case, without the final dot.
func canonical(name string) (string, error) {
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	_, valid := dns.IsDomainName(name)
	if !valid || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" || !strings.HasSuffix(name, ".test") {
		return "", fmt.Errorf("%.80q is not a host name that ends in .test, the only zone served", name)
	}
	return name, nil
}
