package roguedns

import (
	"strings"
	"time"

	"github.com/miekg/dns"
)

func (n *name) sequence(qtype uint16) ([]Answer, *position) {
	answers, at := n.A, &n.a
	if qtype == dns.TypeAAAA {
		answers, at = n.AAAA, &n.aaaa
	}
	if len(answers) == 0 {
		answers = n.Answers
	}
	return answers, at
}

func (s *Server) serve(w dns.ResponseWriter, request *dns.Msg) {
	if len(request.Question) != 1 { // a header may promise a question that is not there
		_ = w.WriteMsg(new(dns.Msg).SetRcodeFormatError(request))
		return
	}
	question := request.Question[0]
	query := &Query{
		Time: time.Now(), Name: strings.TrimSuffix(strings.ToLower(question.Name), "."), Type: dns.Type(question.Qtype).String(),
		Network: w.RemoteAddr().Network(), Remote: w.RemoteAddr().String(),
	}
	reply := new(dns.Msg).SetReply(request)
	// Stub resolvers distrust a reply that does not offer recursion.
	reply.Authoritative, reply.RecursionAvailable = true, true
	size := dns.MinMsgSize
	if edns := request.IsEdns0(); edns != nil {
		size = int(edns.UDPSize())
		reply.SetEdns0(dns.DefaultMsgSize, false)
	}
	if query.Network == "tcp" {
		size = dns.MaxMsgSize
	}
	s.resolve(question, query, reply, size)
	reply.Rcode = map[Failure]int{ServFail: dns.RcodeServerFailure, NXDomain: dns.RcodeNameError, Refused: dns.RcodeRefused}[query.Failure]
	silent := query.Failure == Silence
	s.queries.add(query, &query.Seq)
	if !silent {
		_ = w.WriteMsg(reply) // a client that has left needs no answer
	}
}

func (s *Server) resolve(question dns.Question, query *Query, reply *dns.Msg, size int) {
	if !dns.IsSubDomain("test.", question.Name) {
		query.Failure, reply.Authoritative = Refused, false
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Only an address that reaches the client moves a name on: not another type of query, nor a reply that must be asked for again.
	before := map[*position]position{}
	defer func() {
		reply.Truncate(size)
		if query.Overflow = reply.Truncated; query.Overflow || question.Qtype != dns.TypeA && question.Qtype != dns.TypeAAAA {
			for at, was := range before {
				*at = was
			}
		}
	}()
	for owner, host := question.Name, query.Name; ; {
		n := s.names[host]
		if n == nil {
			// NXDOMAIN also denies all that is below a name, and a resolver may remember that (RFC 8020).
			if host != "test" && s.below[host] == 0 {
				query.Failure = NXDomain
			}
			return
		}
		answers, at := n.sequence(question.Qtype)
		if _, looped := before[at]; looped || len(before) > maxAliases {
			query.Failure, reply.Answer = ServFail, nil
			return
		}
		before[at] = *at
		answer := at.next(answers, n.Cycle, query.Time)
		header := dns.RR_Header{Name: owner, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: answer.TTL}
		query.Failure = answer.Failure
		for _, addr := range answer.Addrs {
			switch {
			case addr.Is4() && question.Qtype == dns.TypeA:
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
			case addr.Is6() && question.Qtype == dns.TypeAAAA:
				reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
			default:
				continue
			}
			query.Addrs = append(query.Addrs, addr)
		}
		if answer.CNAME == "" {
			return
		}
		host, _ = canonical(answer.CNAME) // checked by Set
		owner, header.Rrtype = host+".", dns.TypeCNAME
		reply.Answer = append(reply.Answer, &dns.CNAME{Hdr: header, Target: owner})
		if query.Aliases = append(query.Aliases, host); question.Qtype == dns.TypeCNAME {
			return
		}
	}
}

// A position is where one record type stands in its answers.
type position struct {
	index, given int
	since        time.Time
}

func (p *position) next(answers []Answer, cycle bool, now time.Time) Answer {
	if len(answers) == 0 {
		return Answer{}
	}
	if a := answers[p.index]; a.For > 0 && p.given > 0 && now.Sub(p.since) >= a.For {
		p.advance(len(answers), cycle)
	}
	a := answers[p.index]
	if p.given++; p.given == 1 {
		p.since = now
	}
	if !a.Hold && a.For == 0 && p.given >= a.Times {
		p.advance(len(answers), cycle)
	}
	return a
}

func (p *position) advance(answers int, cycle bool) {
	if p.index+1 < answers {
		*p = position{index: p.index + 1}
	} else if cycle {
		*p = position{}
	}
}
