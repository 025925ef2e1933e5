package simulator

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	tlsHandshakeByte = 0x16
	maxCertificates  = 1000 // cached
)

// peekedConn is a socket whose first bytes are already in a buffer.
type peekedConn struct {
	net.Conn
	reader io.Reader
	owner  *conn
	closed chan struct{} // by the HTTP/2 server, when it has finished
}

func (p *peekedConn) Read(b []byte) (int, error) { return p.reader.Read(b) }

func (c *conn) handshake(reader *bufio.Reader) (*tls.Conn, error) {
	if c.sim.config.CA == nil {
		return nil, fmt.Errorf("the peer spoke TLS, but %s is plain HTTP", c.port.URL)
	}
	config := &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: c.certificate, SessionTicketsDisabled: true}
	if c.sim.config.DisableHTTP2 {
		config.NextProtos = config.NextProtos[1:]
	}
	buffered, _ := reader.Peek(reader.Buffered())
	whole := io.MultiReader(bytes.NewReader(buffered), c.socket)
	secure := tls.Server(&peekedConn{Conn: c.socket, reader: whole, owner: c, closed: make(chan struct{})}, config)
	_ = c.socket.SetDeadline(time.Now().Add(c.sim.config.StallTimeout))
	err := secure.Handshake()
	_ = c.socket.SetDeadline(time.Time{})
	if err != nil && c.info.Certificate != "" { // OpenSSL's refusal of a certificate reads as "bad record MAC"
		err = fmt.Errorf("the handshake failed after the %s certificate was presented: %w", c.info.Certificate, err)
	}
	return secure, err
}

type issued struct {
	kind       Certificate
	name, addr string
}

func (s *Simulator) canPresent(kind Certificate) error {
	if !kind.known() || s.config.CA == nil {
		return fmt.Errorf("the certificate %q needs a CA, and to be valid, expired, self-signed or wrong-name", kind)
	}
	return nil
}

// SetCertificate chooses what is presented to clients that ask for a server name, on every port.
// Without it, a name whose first label is a kind, such as expired.hook.test, gets that kind.
func (s *Simulator) SetCertificate(serverName string, kind Certificate) error {
	if err := s.canPresent(kind); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kinds[strings.TrimSuffix(strings.ToLower(serverName), ".")] = kind
	return nil
}

func (c *conn) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	s, key := c.sim, issued{kind: c.port.certificate, name: strings.ToLower(hello.ServerName)}
	if label, _, _ := strings.Cut(key.name, "."); Certificate(label).known() {
		key.kind = Certificate(label)
	}
	if key.name == "" { // the client dialled an address
		key.name = c.port.host
	}
	key.addr, _, _ = net.SplitHostPort(c.info.Local)
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind, chosen := s.kinds[key.name]; chosen {
		key.kind = kind
	}
	c.info.TLS, c.info.ServerName, c.info.Certificate = true, hello.ServerName, key.kind
	if s.issued[key] == nil {
		certificate, err := s.config.CA.issue(key.kind, key.name, key.addr)
		if err != nil {
			return nil, err
		}
		if len(s.issued) >= maxCertificates {
			clear(s.issued)
		}
		s.issued[key] = certificate
	}
	return s.issued[key], nil
}
