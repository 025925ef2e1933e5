package eventsend

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/webhook-conform/conform/harness/events"
)

// maxPath limits a path, each part of which can pad an array.
const maxPath = 200

var (
	// hugeIndex would have sjson pad an array with that many nulls.
	hugeIndex = regexp.MustCompile(`(^|\.)\d{5,}(\.|$)`)
	intoArray = regexp.MustCompile(`^\d+(\.|$)`)
)

// setJSON takes a value as JSON if it is JSON and does not replace a string. A path that ends in ":" forces JSON.
func setJSON(body []byte, path, value string) ([]byte, error) {
	path, forced := strings.CutSuffix(path, ":")
	if body[0] == '[' && !intoArray.MatchString(path) {
		path = "0." + path
	}
	switch isJSON := json.Valid([]byte(value)); {
	case len(path) > maxPath:
		return nil, fmt.Errorf("a path may have at most %d bytes", maxPath)
	case hugeIndex.MatchString(path):
		return nil, errors.New("that index is too large; write :123456 for a key made of digits")
	case forced && !isJSON:
		return nil, errors.New("the value after := is not JSON")
	case !forced && (!isJSON || gjson.GetBytes(body, path).Type == gjson.String):
		value = `"` + events.EscapeJSON(value) + `"`
	}
	changed, err := sjson.SetRawBytes(body, path, []byte(value))
	// sjson takes a path with a # for a query, and one that matches in an odd way makes it write over the start of the body.
	if err == nil && (!json.Valid(changed) || bytes.Equal(changed, body) && !gjson.GetBytes(body, path).Exists()) {
		err = errors.New("nothing can be set at that path")
	}
	return changed, err
}

func setForm(body []byte, name, value string) ([]byte, error) {
	form, err := url.ParseQuery(string(body))
	form.Set(name, value)
	return []byte(form.Encode()), err
}
