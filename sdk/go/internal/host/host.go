// Package host is what a plugin can call. Outside Wasm, tests stand in for it.
package host

import "wasm-apiserver.io/sdk/internal/contract"

// Level is a log line's.
type Level uint32

const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Query selects objects. Every part may be empty.
type Query struct {
	Namespace, Labels, Fields string
	// The most objects in all. With 0, there is no limit.
	Limit int
}

// Served is a resource that the plugin may read.
type Served struct {
	contract.Resource
	Namespaced bool
}

// ReadError says why objects could not be read.
type ReadError struct {
	Cause   Cause
	Message string
}

func (e *ReadError) Error() string { return e.Message }

// Is makes errors.Is find the cause.
func (e *ReadError) Is(target error) bool { return target == e.Cause }

// Cause is one case of the WIT's read-error.
type Cause int

const (
	NotServed Cause = iota
	Forbidden
	Invalid
	Unavailable
)

func (c Cause) Error() string {
	return [...]string{"not served", "forbidden", "invalid", "unavailable"}[c]
}

// Action is something that a user may or may not do.
type Action struct {
	Verb, Group, Resource, Namespace, Name string
}

// Message is a request or a reply. A request's target is a path or a URL.
type Message struct {
	Method, Target string
	Code           int
	Headers        [][2]string
	Body           []byte
}
