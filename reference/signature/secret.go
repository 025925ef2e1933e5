package signature

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
)

// Secret is a shared secret or a key, as the provider's dashboard shows it. It prints as "[redacted]" under fmt, slog
// and Gomega. Converting it to a string gives its text, and so does encoding it as JSON or YAML.
type Secret string

const redacted = "[redacted]"

// String hides the secret.
func (Secret) String() string { return redacted }

// Format hides the secret under every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue hides the secret from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// GomegaString hides the secret from Gomega's failure messages.
func (Secret) GomegaString() string { return redacted }

// ErrSecret is wrapped by the error for a secret that is empty, or not of the scheme's form.
var ErrSecret = errors.New("unusable secret")

func (s *Scheme) badSecret(problem error) error {
	return fmt.Errorf("%w for %s: %w", ErrSecret, s.Name(), problem)
}

// GenerateSecret returns a new secret for the sender and what to give the receiver: the same, or the public key.
func (s *Scheme) GenerateSecret() (signing, verifying Secret) {
	if !s.Asymmetric() {
		signing = s.spell(s.def.SecretPrefix, randomBytes(32))
		return signing, signing
	}
	signing = s.spell(s.def.SecretPrefix, s.algorithm.pair.generate())
	verifying, _ = s.PublicKey(signing) // the key is our own
	return signing, verifying
}

func (s *Scheme) spell(prefix string, key []byte) Secret {
	if s.def.Key == "base64" {
		return Secret(prefix + base64.StdEncoding.EncodeToString(key))
	}
	return Secret(prefix + hex.EncodeToString(key))
}

// PublicKey returns what a receiver needs in order to verify: the public half of a private or public key, or a
// shared secret unchanged.
func (s *Scheme) PublicKey(secret Secret) (Secret, error) {
	key, err := s.verifyingKey(secret)
	if err != nil {
		return "", err
	}
	if !s.Asymmetric() {
		return secret, nil
	}
	return s.spell(s.def.PublicPrefix, key), nil
}

func (s *Scheme) verifyingKey(secret Secret) ([]byte, error) {
	key, err := s.Key(secret)
	if err != nil || !s.Asymmetric() {
		return key, err
	}
	if key, err = s.algorithm.pair.public(key); err != nil {
		return nil, s.badSecret(err)
	}
	return key, nil
}

// prefixesAreDistinct reports whether neither half of a key pair can be taken for the other, or lose its own start.
func prefixesAreDistinct(private, public string) bool {
	ends := func(prefix string) bool { return prefix == "" || strings.ContainsAny(prefix[len(prefix)-1:], "_-:.") }
	return ends(private) && ends(public) && (private == "" || !strings.HasPrefix(public, private))
}

// Key returns the bytes of the key that a secret stands for. An empty key is refused.
func (s *Scheme) Key(secret Secret) ([]byte, error) {
	text, private := string(secret), false
	if s.def.Key != "text" {
		if text, private = strings.CutPrefix(text, s.def.SecretPrefix); s.Asymmetric() && (!private || s.def.SecretPrefix == "") {
			text, private = strings.TrimPrefix(text, s.def.PublicPrefix), false
		}
	}
	key := []byte(text)
	var err error
	switch s.def.Key {
	case "base64":
		key, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	case "hex":
		key, err = hex.DecodeString(text)
	}
	switch {
	case err != nil: // the decoder's own error would quote part of the secret
		return nil, s.badSecret(fmt.Errorf("it must have the form %s<%s>", s.def.SecretPrefix, s.def.Key))
	case len(key) == 0 || strings.TrimSpace(text) == "":
		return nil, s.badSecret(errors.New("it is empty"))
	case private && s.def.Algorithm == "ed25519" && len(key) == ed25519.SeedSize:
		return ed25519.NewKeyFromSeed(key), nil
	}
	return key, nil
}
