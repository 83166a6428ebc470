package plugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"wasm-apiserver.io/sdk/internal/contract"
)

// decodeInto keeps a large integer exact, even in an `any`.
func decodeInto(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// decode gives nil for no object. Its error says that the type cannot hold the object.
func decode[T any](text []byte) (*T, error) {
	if text == nil {
		return nil, nil
	}
	object := new(T)
	err := decodeInto(text, object)
	if err == nil {
		return object, nil
	}
	found := contract.FieldError{Reason: "Unreadable", Detail: err.Error()}
	if misfit, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		found.Detail = "does not fit the type " + misfit.Type.String()
	}
	path, value := locate(text, func(text []byte) bool { return decodeInto(text, new(T)) != nil })
	found.Field, found.Value = cmp.Or(strings.TrimPrefix(path, "."), "<root>"), string(value)
	return nil, &contract.Refusal{Fields: []contract.FieldError{found}}
}

// locate finds the smallest part of a value that fails on its own. encoding/json does not say where a type's own
// UnmarshalJSON has failed, or in which item of a list.
func locate(value json.RawMessage, fails func([]byte) bool) (path string, culprit json.RawMessage) {
	within := func(step string, part json.RawMessage, open, close string) bool {
		wrapped := func(text []byte) bool { return fails(slices.Concat([]byte(open), text, []byte(close))) }
		if !wrapped(part) {
			return false
		}
		path, culprit = locate(part, wrapped)
		path = step + path
		return true
	}
	var fields rawFields
	var items []json.RawMessage
	if json.Unmarshal(value, &fields) == nil && !fails([]byte("{}")) {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if name, _ := json.Marshal(key); within("."+key, fields[key], "{"+string(name)+":", "}") {
				return path, culprit
			}
		}
	} else if json.Unmarshal(value, &items) == nil && !fails([]byte("[]")) {
		for index, item := range items {
			if within("["+strconv.Itoa(index)+"]", item, "[", "]") {
				return path, culprit
			}
		}
	}
	return "", value
}
