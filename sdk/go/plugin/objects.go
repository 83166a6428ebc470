package plugin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// Resource names a resource. The core group is empty. For a read, an empty version means the preferred one.
type Resource struct {
	Group, Version, Plural string
}

// Objects is a resource whose objects are read into T, which is any type that has the fields you need. A plugin needs a
// [Grant] for a resource that is not its own.
type Objects[T any] Resource

// Resource is the same resource, with no type.
func (o Objects[T]) Resource() Resource { return Resource(o) }

// Query says which objects to list. The zero value is all of them.
type Query struct {
	Namespace string
	// Labels is a label selector, such as "tier=web".
	Labels string
	// Fields are the values that selectable fields must have. The server answers this from an index.
	Fields map[string]string
}

var escapeField = strings.NewReplacer(`\`, `\\`, ",", `\,`, "=", `\=`)

func (q Query) forHost(limit int) host.Query {
	var terms []string
	for _, name := range slices.Sorted(maps.Keys(q.Fields)) {
		terms = append(terms, name+"="+escapeField.Replace(q.Fields[name]))
	}
	return host.Query{Namespace: q.Namespace, Labels: q.Labels, Fields: strings.Join(terms, ","), Limit: limit}
}

// Get is one object, or nil if there is none. The namespace is ignored for a cluster-scoped resource.
func (o Objects[T]) Get(namespace, name string) (*T, error) {
	text, err := host.Get(contract.Resource(o), namespace, name)
	if err != nil {
		return nil, err
	}
	return decodeOther[T](text)
}

// First is the first object that matches, or nil.
func (o Objects[T]) First(query Query) (*T, error) {
	texts, err := host.List(contract.Resource(o), query.forHost(1))
	if err != nil || len(texts) == 0 {
		return nil, err
	}
	return decodeOther[T](texts[0])
}

// List is every object that matches.
func (o Objects[T]) List(query Query) ([]*T, error) {
	texts, err := host.List(contract.Resource(o), query.forHost(0))
	if err != nil {
		return nil, err
	}
	return decodeAll[T](texts)
}

// NamespacedResources are the namespaced resources that the plugin may read.
func NamespacedResources() (found []Resource, err error) {
	all, err := host.Readable()
	for _, served := range all {
		if served.Namespaced {
			found = append(found, Resource(served.Resource))
		}
	}
	return found, err
}

type identity struct {
	Name            string `json:"name"`
	Namespace       string `json:"namespace"`
	ResourceVersion string `json:"resourceVersion"`
}

func identityOf(object []byte) identity {
	var outline struct {
		Metadata identity `json:"metadata"`
	}
	_ = json.Unmarshal(object, &outline)
	return outline.Metadata
}

// decodeOther reads an object that is not the request's, so its faults are not the client's.
func decodeOther[T any](text []byte) (*T, error) {
	object, err := decode[T](text)
	if err != nil {
		return nil, fmt.Errorf("the object %q does not fit its type: %v", identityOf(text).Name, err)
	}
	return object, nil
}

func decodeAll[T any](texts [][]byte) (objects []*T, err error) {
	objects = make([]*T, len(texts))
	for index, text := range texts {
		if objects[index], err = decodeOther[T](text); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
