// Package config reads conform.yaml, and turns it into what the harness takes.
//
// A command reads the file into a [Receiver] or [Sender], lets its flags overwrite the fields, and then builds the harness's
// configuration. Relative paths are relative to the working directory, as they are in flags and commands.
package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/webhook-conform/conform/harness"
	"github.com/webhook-conform/conform/internal/schemefile"
	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/signature"
)

// Common holds the keys that both sides share.
type Common struct {
	Scheme        Scheme        `yaml:"scheme"`
	Secret        string        `yaml:"secret"`
	SecretFile    string        `yaml:"secret_file"`
	Only          List          `yaml:"only"`
	Skip          List          `yaml:"skip"`
	Strict        bool          `yaml:"strict"`
	Disruptive    bool          `yaml:"disruptive"`
	KnownFailures string        `yaml:"known_failures"`
	Concurrency   int           `yaml:"concurrency"`
	Wait          time.Duration `yaml:"wait"`
	Image         `yaml:",inline"`
}

// List is a list of texts, or one text alone.
type List []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *List) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = List{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}

// Scheme is a built-in scheme's name, the path of a scheme file, or a definition written in place.
type Scheme struct {
	Name   string
	Inline *signature.Definition
}

// UnmarshalYAML takes the older form, because only that keeps refusing unknown keys inside the definition.
func (s *Scheme) UnmarshalYAML(decode func(any) error) error {
	if decode(&s.Name) == nil {
		return nil
	}
	return decode(&s.Inline)
}

// is reports whether the scheme is a given word, such as "auto".
func (s Scheme) is(word string) bool { return strings.EqualFold(s.Name, word) }

// load returns the scheme, or nil if none is given. A name, as a flag gives, beats a definition.
func (s Scheme) load() (*signature.Scheme, error) {
	switch {
	case s.Name != "":
		return schemefile.Load(s.Name)
	case s.Inline != nil:
		return signature.New(*s.Inline)
	}
	return nil, nil
}

// loadSecret returns the secret, given in place or in a file, or "".
func (c Common) loadSecret() (signature.Secret, error) {
	if c.SecretFile == "" {
		return signature.Secret(c.Secret), nil
	}
	if c.Secret != "" {
		return "", errors.New("give the secret or a secret file, not both")
	}
	secret, err := userfile.Secret(c.SecretFile)
	return signature.Secret(secret), err
}

// Options returns the runner's settings.
func (c Common) Options() (harness.Options, error) {
	options := harness.Options{Only: c.Only, Skip: c.Skip, Strict: c.Strict, Disruptive: c.Disruptive, Concurrency: c.Concurrency, Wait: c.Wait}
	if c.KnownFailures == "" {
		return options, nil
	}
	text, err := userfile.Text(c.KnownFailures, userfile.MaxSize)
	options.KnownFailures = parseKnownFailures(string(text))
	return options, err
}

// parseKnownFailures reads one pattern a line. # begins a comment.
func parseKnownFailures(text string) []string {
	var patterns []string
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		pattern, _, _ := strings.Cut(line, "#")
		if pattern = strings.TrimSpace(pattern); pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// Command is a shell command. ${NAME} in it is left to the shell.
type Command string

// Read reads a file into a [Receiver] or [Sender], and replaces ${NAME} in its values from the environment.
func Read[T any](path string, into *T) error {
	if err := userfile.YAML(path, into); err != nil {
		return err
	}
	if err := expand(reflect.ValueOf(into).Elem()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// expand fills in the variables of every string but a command, whose shell does that.
func expand(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() != reflect.TypeFor[Command]() && v.CanSet() {
			var text string
			text, err = userfile.Expand(v.String())
			v.SetString(text)
		}
	case reflect.Pointer:
		if !v.IsNil() {
			return expand(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// A yaml.Node keeps its comments, and an alias may lead back to its parent.
			if field := v.Type().Field(i); field.IsExported() && !strings.HasSuffix(field.Name, "Comment") && field.Name != "Alias" {
				err = errors.Join(err, expand(v.Field(i)))
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			err = errors.Join(err, expand(v.Index(i)))
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			changed := reflect.New(value.Type()).Elem()
			changed.Set(value)
			err = errors.Join(err, expand(changed))
			v.SetMapIndex(key, changed)
		}
	}
	return err
}
