// Package strictjson reads the JSON that people send to an API, where a mistyped key must not pass unnoticed.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Decode reads one object that has no unknown key. An empty body sets nothing.
func Decode[T any](body []byte, into *T) error {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff"))); len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	switch wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case mistyped && wrong.Field == "":
		return errors.New("the body must be a JSON object")
	case mistyped:
		kind, _, _ := strings.Cut(wrong.Value, " ")
		return fmt.Errorf("%s cannot be this %s", wrong.Field, kind)
	case err != nil:
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	case decoder.InputOffset() != int64(len(body)):
		return errors.New("text follows the object")
	}
	return nil
}
