package sandbox

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/webhook-conform/conform/internal/strictjson"
)

const maxControlBody = 1 << 20

// A refusal is an error with its own status. Any other error is the caller's bad input.
type refusal struct {
	status int
	error
}

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadRequest
	if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = reply(w, struct {
		Error string `json:"error"`
	}{err.Error()})
}

// reply returns nil, for a handler to return: a caller that has left cannot be told anything.
func reply[T any](w http.ResponseWriter, value T) error {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
	return nil
}

// replyPage writes an item at a time, as a full log is tens of megabytes of JSON.
func replyPage[T any](w http.ResponseWriter, name string, items []T, total int, cursor uint64) error {
	w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, `{%q:[`, name)
	for i := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		item, _ := json.Marshal(&items[i]) // they hold only text, numbers and times
		_, _ = out.Write(item)
	}
	fmt.Fprintf(out, `],"total":%d,"cursor":%d}`+"\n", total, cursor)
	_ = out.Flush()
	return nil
}

func done(w http.ResponseWriter) error {
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// decode reads a JSON body, whatever type it claims: curl -d says that it is a form. An empty body sets nothing.
func decode[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxControlBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d KiB", maxControlBody>>10)
	}
	if err == nil {
		err = strictjson.Decode(data, into)
	}
	if err != nil {
		return fmt.Errorf("reading the body as JSON: %w", err)
	}
	return nil
}
