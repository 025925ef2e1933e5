// Package schemefile resolves a --scheme value: the name of a built-in scheme, or the path of a team's own.
package schemefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/webhook-conform/conform/internal/userfile"
	"github.com/webhook-conform/conform/reference/signature"
)

// maxSize is well above any scheme. The time to decode YAML grows with the square of the number of its keys.
const maxSize = 64 << 10

// Load returns the built-in scheme of that name, or else the scheme in that YAML file.
func Load(nameOrPath string) (*signature.Scheme, error) {
	scheme, err := signature.Lookup(nameOrPath)
	if err == nil {
		return scheme, nil
	}
	info, absent := os.Stat(nameOrPath)
	if absent == nil && info.Size() > maxSize {
		return nil, fmt.Errorf("%s is over the limit of %d KiB", nameOrPath, maxSize>>10)
	}
	if absent != nil {
		return nil, fmt.Errorf("%w. Nor is it the path of a scheme file: %w", err, errors.Unwrap(absent))
	}
	var definition signature.Definition
	if err := userfile.YAML(nameOrPath, &definition); err != nil {
		// To YAML, a bare {body} is a map.
		if said := err.Error(); strings.Contains(said, "did not find expected") {
			err = fmt.Errorf(`%w; put a value with braces in quotes, as in signed: "{timestamp}.{body}"`, err)
		}
		return nil, err
	}
	if scheme, err = signature.New(definition); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Clean(nameOrPath), err)
	}
	return scheme, nil
}
