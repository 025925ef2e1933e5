// Package userfile reads the files that people write by hand.
package userfile

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the limit on a configuration, scheme, secret or list.
const MaxSize = 1 << 20

// Bytes returns a file exactly as it is, refusing one of more than limit bytes.
func Bytes(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", path, limit>>10)
	}
	return data, nil
}

// Text returns a file as UTF-8, obeying and dropping a byte order mark.
func Text(path string, limit int64) ([]byte, error) {
	data, err := Bytes(path, limit)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// Secret returns the one line of a secret file, without the space around it.
func Secret(path string) (string, error) {
	data, err := Text(path, MaxSize)
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(data))
	if secret == "" || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s must hold the secret alone, on one line", path)
	}
	return secret, nil
}

// Create writes a file for the user, and never over one that exists.
func Create(path, text string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return errors.New(path + " exists already, and is left as it is")
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// Roots returns the certificates in a PEM file, or nil, which stands for the system's, if there is no path.
func Roots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	pem, err := Text(path, MaxSize)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}
