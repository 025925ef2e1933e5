package simulator

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// A Certificate is the kind of certificate that a port or a server name presents.
type Certificate string

// The kinds. Each bad one differs from Valid in that one respect.
const (
	Valid      Certificate = "valid"
	Expired    Certificate = "expired"
	SelfSigned Certificate = "self-signed"
	WrongName  Certificate = "wrong-name"
)

func (c Certificate) known() bool {
	return c == Valid || c == Expired || c == SelfSigned || c == WrongName
}

// A CA is a certificate authority for tests. It signs any name, so trust it only in the sender under test.
type CA struct {
	// File is the path of the certificate to trust, if the CA is kept in a folder.
	File string

	root tls.Certificate
}

// NewCA makes a CA that lives in memory.
func NewCA() (*CA, error) {
	now := time.Now()
	root, err := sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "conform test CA " + rand.Text()[:8]},
		NotBefore: now.AddDate(0, 0, -7), NotAfter: now.AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	return &CA{root: *root}, nil
}

// LoadCA opens the CA kept in a folder as ca.pem and ca-key.pem, and makes it if neither is there.
func LoadCA(dir string) (*CA, error) {
	certFile, keyFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "ca-key.pem")
	_, certErr := os.Stat(certFile)
	_, keyErr := os.Stat(keyFile)
	if errors.Is(certErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		if err := writeCA(certFile, keyFile); err != nil {
			return nil, fmt.Errorf("making a test CA in %s: %w", dir, err)
		}
	}
	root, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("opening the test CA in %s: %w", dir, err)
	}
	if !root.Leaf.IsCA || time.Now().After(root.Leaf.NotAfter) {
		return nil, fmt.Errorf("%s is not a current CA certificate; name an empty folder to make one", certFile)
	}
	return &CA{File: certFile, root: root}, nil
}

func writeCA(certFile, keyFile string) error {
	ca, err := NewCA()
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(ca.root.PrivateKey)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(certFile), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600); err != nil {
		return err
	}
	return os.WriteFile(certFile, ca.PEM(), 0o644)
}

// PEM returns the certificate to trust.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Leaf.Raw})
}

// Pool returns a pool that trusts this CA alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.root.Leaf)
	return pool
}

// issue makes a server certificate of the given kind for host names and addresses.
func (ca *CA) issue(kind Certificate, hosts ...string) (*tls.Certificate, error) {
	now, issuer := time.Now(), &ca.root
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"conform simulator"}, OrganizationalUnit: []string{string(kind)}},
		NotBefore: now.AddDate(0, 0, -3), NotAfter: now.AddDate(0, 1, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	switch kind {
	case Expired:
		leaf.NotAfter = now.AddDate(0, 0, -2)
	case SelfSigned:
		issuer = nil
	case WrongName:
		hosts = []string{"another-name.invalid"}
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	return sign(leaf, issuer)
}

// sign gives the template a new key. With no issuer, it signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("signing a certificate: %w", err)
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
