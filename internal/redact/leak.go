package redact

import (
	"bytes"
	"slices"
	"strings"

	"github.com/webhook-conform/conform/reference/signature"
)

// Shows reports whether a text holds a value in any of its [Spellings].
func Shows(text, value []byte) bool {
	return slices.ContainsFunc(Spellings(value), func(spelling string) bool { return bytes.Contains(text, []byte(spelling)) })
}

// Leak reports whether a text shows one of the secrets: whole, without its prefix or as the key's bytes, in any of [Spellings].
// It is not sure if all that it found is a secret such as "secret" or "development", which the text may hold as a word.
func Leak(text []byte, secrets ...signature.Secret) (found, sure bool) {
	for _, secret := range secrets {
		for _, form := range Forms(secret) {
			for _, spelling := range Spellings([]byte(form)) {
				if bytes.Contains(text, []byte(spelling)) {
					found, sure = true, sure || !wordLike(spelling)
				}
			}
		}
	}
	return found, sure
}

func wordLike(text string) bool {
	return len(text) < 8 || len(text) < 16 && !strings.ContainsAny(text, "0123456789")
}

// Forms returns a secret, the part after its prefix, and the key that any built-in scheme derives from it.
func Forms(secret signature.Secret) []string {
	if secret == "" {
		return nil
	}
	forms := []string{string(secret)}
	for _, scheme := range signature.Builtin() {
		derived := []string{strings.TrimPrefix(string(secret), scheme.Definition().SecretPrefix)}
		if key, err := scheme.Key(secret); err == nil {
			derived = append(derived, string(key))
		}
		// What is left of a short secret would be found by chance.
		forms = append(forms, slices.DeleteFunc(derived, func(form string) bool { return len(form) < 8 })...)
	}
	return slices.Compact(slices.Sorted(slices.Values(forms)))
}
