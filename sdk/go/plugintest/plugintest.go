//go:build !wasip1

// Package plugintest stands in for the server, so that hooks which read or write objects run under plain `go test`.
// Other hooks need nothing: call them. To test requests to other servers, use net/http/httptest.
package plugintest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
	"wasm-apiserver.io/sdk/plugin"
)

// Host is a fake server.
type Host struct {
	// Guards are those that hooks have named.
	Guards []string
	// Calls are the writes that controllers and backends have made with the client. They change no served object.
	Calls []Call
	// Answer gives each call its code and its body. By default, it gets 200 and its own body.
	Answer func(call Call) (code int, body any)
	// Allows says what the request's user may do. By default, they may do nothing.
	Allows func(action plugin.Action) bool

	t         testing.TB
	resources []resource
}

// Call is one call with the client.
type Call struct {
	Method, Path string
	Body         json.RawMessage
}

// WithFields is an object for [Host.Serve] that has computed selectable fields.
type WithFields struct {
	Object any
	Fields map[string][]string
}

type resource struct {
	host.Served
	objects []stored
}

type stored struct {
	plugin.Object
	text   []byte
	fields map[string][]string
}

// NewHost is the server until the test ends. There is one at a time, so the test cannot be parallel.
func NewHost(t testing.TB) *Host {
	// This refuses a parallel test.
	t.Setenv("WASM_APISERVER_FAKE_HOST", t.Name())
	own, earlier := &Host{t: t}, host.Current
	host.Current = fake{own}
	t.Cleanup(func() { host.Current = earlier })
	return own
}

// Serve serves these objects, each anything that encodes as JSON. The resource is namespaced if any is in a namespace.
func (h *Host) Serve(name plugin.Resource, objects ...any) {
	h.t.Helper()
	served := resource{Served: host.Served{Resource: contract.Resource(name)}}
	for _, object := range objects {
		given, hasFields := object.(WithFields)
		if !hasFields {
			given.Object = object
		}
		text, err := json.Marshal(given.Object)
		own := stored{text: text, fields: given.Fields}
		if err == nil {
			err = json.Unmarshal(text, &own.Object)
		}
		if err != nil {
			h.t.Fatal(err)
		}
		served.objects = append(served.objects, own)
		served.Namespaced = served.Namespaced || own.Metadata.Namespace != ""
	}
	h.resources = slices.Insert(h.resources, 0, served)
}

// fake keeps the host's methods out of this package's API.
type fake struct{ *Host }

func (f fake) Guard(name string) { f.Guards = append(f.Guards, name) }

func (f fake) CheckAccess(actions []host.Action) (answers []bool) {
	for _, action := range actions {
		answers = append(answers, f.Allows != nil && f.Allows(plugin.Action(action)))
	}
	return answers
}

func (f fake) Readable() (all []host.Served) {
	for _, own := range f.resources {
		all = append(all, own.Served)
	}
	return all
}

func (f fake) find(source contract.Resource, namespace string, isWanted func(stored) bool) (texts [][]byte, err error) {
	index := slices.IndexFunc(f.resources, func(own resource) bool { return own.Group == source.Group && own.Plural == source.Plural })
	if index < 0 {
		return nil, &host.ReadError{Cause: host.NotServed, Message: fmt.Sprintf("%s is not served", strings.TrimSuffix(source.Plural+"."+source.Group, "."))}
	}
	for _, object := range f.resources[index].objects {
		if (namespace == "" || !f.resources[index].Namespaced || object.Metadata.Namespace == namespace) && isWanted(object) {
			texts = append(texts, object.text)
		}
	}
	return texts, nil
}

func (f fake) Get(source contract.Resource, namespace, name string) ([]byte, error) {
	texts, err := f.find(source, namespace, func(object stored) bool { return object.Metadata.Name == name })
	if len(texts) == 0 {
		return nil, err
	}
	return texts[0], nil
}

func (f fake) List(source contract.Resource, query host.Query) ([][]byte, error) {
	matchesLabels, err := parseLabels(query.Labels)
	if err != nil {
		return nil, &host.ReadError{Cause: host.Invalid, Message: err.Error()}
	}
	return f.find(source, query.Namespace, func(object stored) bool {
		return matchesLabels(object.Metadata.Labels) && matchesFields(query.Fields, object)
	})
}

func (f fake) CallAPI(request host.Message) host.Message {
	call := Call{request.Method, request.Target, request.Body}
	f.Calls = append(f.Calls, call)
	if f.Answer == nil {
		return host.Message{Code: 200, Body: call.Body}
	}
	code, body := f.Answer(call)
	text, err := json.Marshal(body)
	if err != nil {
		f.t.Fatal(err)
	}
	return host.Message{Code: code, Body: text}
}
