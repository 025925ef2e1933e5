package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// YAML reads the one document of a file into target. An unknown key is an error that gives its line.
func YAML[T any](path string, target *T) error {
	data, err := Text(path, MaxSize)
	if err != nil {
		return err
	}
	// The decoder compares each key with every other, and a file of 90,000 would keep it busy for many seconds.
	var document yaml.Node
	if yaml.Unmarshal(data, &document) == nil {
		if crowded := tooManyKeys(&document); crowded != nil {
			return fmt.Errorf("%s: line %d: over %d keys stand together", path, crowded.Line, maxKeys)
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err = decoder.Decode(target)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return fmt.Errorf("%s: %s", path, reword(wrong.Errors))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %s", path, strings.Replace(err.Error(), "found character that cannot start any token", strayCharacter, 1))
	}
	var next yaml.Node
	if decoder.Decode(&next) == nil && next.Content[0].Tag != "!!null" {
		return fmt.Errorf("%s: line %d: a second document; the file may hold only one", path, next.Line)
	}
	return nil
}

const maxKeys = 1000

func tooManyKeys(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys {
		return node
	}
	for _, child := range node.Content {
		if crowded := tooManyKeys(child); crowded != nil {
			return crowded
		}
	}
	return nil
}

const strayCharacter = "found a tab, or a text that starts with `, @ or %; indent with spaces, and put such a text in quotes"

var (
	unknownKey = regexp.MustCompile(`field (\S+) not found in type \S+`)
	wrongType  = regexp.MustCompile(`(?s)^(line \d+): cannot unmarshal .* into (\S+)$`)
)

// reword puts the decoder's errors in words that are not Go's, and leaves out the values, which may be secrets.
func reword(problems []string) string {
	const shown = 10
	problems = problems[:min(len(problems), shown)]
	for i, problem := range problems {
		problems[i] = unknownKey.ReplaceAllString(problem, `unknown key "$1"`)
		if match := wrongType.FindStringSubmatch(problem); match != nil {
			problems[i] = match[1] + ": the value must be " + kindOf(match[2])
		}
	}
	return strings.Join(problems, "; ")
}

func kindOf(goType string) string {
	switch {
	case goType == "time.Duration":
		return "a time with its unit, such as 200ms, 5s or 10m"
	case goType == "bool":
		return "true or false, with no quotes"
	case goType == "float64":
		return "a number, with no quotes"
	case strings.HasPrefix(goType, "int"):
		return "a whole number, with no quotes"
	case strings.HasPrefix(goType, "[]"):
		return "a list, such as [a, b]"
	case slices.Contains([]string{"string", "config.Command", "signature.Secret"}, goType):
		return "a text; if it starts with { or [, put it in quotes"
	}
	return "keys and values, indented below it"
}

var variable = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)

// Expand replaces each ${NAME} with that environment variable. One that is unset or empty is an error.
// Give it decoded values, so that a variable's text can never become YAML.
func Expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(reference string) string {
		value := os.Getenv(reference[2 : len(reference)-1])
		if value == "" {
			err = errors.Join(err, fmt.Errorf("%s is not set in the environment", reference))
		}
		return value
	})
	return expanded, err
}
