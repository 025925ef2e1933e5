package capture

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/webhook-conform/conform/internal/userfile"
)

// Source names the files of a capture: Request alone, or Body with Headers or HeaderLines. One may be "-".
type Source struct {
	Request, Headers, Body string
	HeaderLines            []string
	// URL replaces the one in the capture.
	URL   string
	Stdin io.Reader
}

// Read reads the capture.
func (s Source) Read() (c Capture, err error) {
	switch hasHeaders := s.Headers != "" || len(s.HeaderLines) > 0; {
	case s.Headers == "-" && s.Body == "-":
		err = errors.New("only one of --headers and --body can be standard input; --request takes both")
	case s.Request != "" && !hasHeaders && s.Body == "":
		c, err = s.readRequest()
	case s.Request == "" && hasHeaders && s.Body != "":
		c, err = s.readParts()
	default:
		err = errors.New("give --request FILE, or else --body FILE with --headers FILE or --header")
	}
	if s.URL != "" {
		c.URL, c.schemeAssumed = s.URL, false
	}
	return c, err
}

func (s Source) readRequest() (Capture, error) {
	data, err := s.file(s.Request, userfile.Text)
	if err != nil {
		return Capture{}, err
	}
	c, err := Parse(data)
	if err != nil {
		return c, fmt.Errorf("%s: %w", s.Request, err)
	}
	return c, nil
}

func (s Source) readParts() (Capture, error) {
	head, name := []byte(nil), "--header"
	if s.Headers != "" {
		var err error
		if head, err = s.file(s.Headers, userfile.Text); err != nil {
			return Capture{}, err
		}
		head, name = append(head, '\n'), s.Headers
	}
	body, err := s.file(s.Body, userfile.Bytes)
	if err != nil {
		return Capture{}, err
	}
	c, err := Join(append(head, strings.Join(s.HeaderLines, "\n")...), body)
	if err != nil {
		return c, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

func (s Source) file(path string, read func(string, int64) ([]byte, error)) ([]byte, error) {
	if path != "-" {
		return read(path, maxSize)
	}
	data, err := io.ReadAll(io.LimitReader(s.Stdin, maxSize+1))
	if len(data) > maxSize {
		return nil, fmt.Errorf("standard input is over the limit of %d MiB", maxSize>>20)
	}
	return data, err
}
