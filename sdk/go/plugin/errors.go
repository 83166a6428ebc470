package plugin

import (
	"encoding/json"
	"errors"
	"fmt"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// FieldErrors are what is wrong with an object's fields: a 422. A field is named by its path, such as
// "spec.ports[0].name". The zero value has none.
type FieldErrors struct {
	found []contract.FieldError
}

func (e *FieldErrors) add(field, reason string, value []byte, detail string) {
	e.found = append(e.found, contract.FieldError{Field: field, Reason: reason, Value: string(value), Detail: detail})
}

// Invalid says that a value is wrong.
func (e *FieldErrors) Invalid(field string, value any, why string) {
	text, _ := json.Marshal(value)
	e.add(field, "FieldValueInvalid", text, why)
}

// Required says that a field must be set.
func (e *FieldErrors) Required(field, why string) { e.add(field, "FieldValueRequired", nil, why) }

// Forbidden says that a field may not be set, or not be changed.
func (e *FieldErrors) Forbidden(field, why string) { e.add(field, "FieldValueForbidden", nil, why) }

// Duplicate says that a value is there twice.
func (e *FieldErrors) Duplicate(field string, value any) {
	text, _ := json.Marshal(value)
	e.add(field, "FieldValueDuplicate", text, "")
}

// Err is what a hook returns: nil if nothing is wrong.
func (e *FieldErrors) Err() error {
	if len(e.found) == 0 {
		return nil
	}
	return &contract.Refusal{Fields: e.found}
}

// Invalid is a 422 about one field. From a conversion, it says that the other version has no form for the value.
func Invalid(field string, value any, why string) error {
	var found FieldErrors
	found.Invalid(field, value, why)
	return found.Err()
}

// Forbidden is a 403. Any error that does not come from this package says that the hook is broken, and is a 500.
func Forbidden(format string, arguments ...any) error { return Deny(403, format, arguments...) }

// Deny is a refusal with another HTTP status from 400 to 499.
func Deny(code int, format string, arguments ...any) error {
	return &contract.Refusal{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// FieldsOf is the paths that a hook's error names, in order.
func FieldsOf(err error) (fields []string) {
	if refusal, is := errors.AsType[*contract.Refusal](err); is {
		for _, found := range refusal.Fields {
			fields = append(fields, found.Field)
		}
	}
	return fields
}

// CodeOf is the HTTP status that a hook's error or an [APIError] stands for. It is 200 for nil.
func CodeOf(err error) int {
	refusal, isRefusal := errors.AsType[*contract.Refusal](err)
	failure, isFailure := errors.AsType[*APIError](err)
	switch {
	case err == nil:
		return 200
	case isFailure:
		return failure.Code
	case !isRefusal:
		return 500
	case len(refusal.Fields) > 0:
		return 422
	}
	return refusal.Code
}

// Why objects could not be read, for errors.Is.
var (
	// ErrNotServed says that there is no such resource. That is not the same as there being no objects.
	ErrNotServed error = host.NotServed
	// ErrNoGrant says that no grant covers the read, or that the hook may not read.
	ErrNoGrant error = host.Forbidden
	// ErrUnavailable says that the answer is not known just now.
	ErrUnavailable error = host.Unavailable
)
