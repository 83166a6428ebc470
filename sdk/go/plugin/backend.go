package plugin

import (
	"encoding/json"
	"time"

	"wasm-apiserver.io/sdk/internal/contract"
)

// Backend is where a computed resource's objects come from. Set only the hooks that you need. They may use [Objects],
// [Send] and net/http. An object that they return may leave out its APIVersion and Kind, and the name and the namespace
// of the request.
type Backend[T any] struct {
	// Get is the object that the request names, or nil. Without it, the server looks for that in the list.
	Get func(request *Request) (*T, error)
	// List is the objects of the request's namespace, or of all if that is empty. The server drops those not selected.
	List func(request *Request, selection Selection) ([]*T, error)
	// Create returns the object as a get would now give it. With no other hook, the resource is a review.
	Create func(object *T, request *Request) (*T, error)
	// Update returns the object as a get would now give it. It serves patches too.
	Update func(object, old *T, request *Request) (*T, error)
	Delete func(object *T, request *Request) error

	// Plural replaces that of the markers. Computed resources may share a kind, as the metrics of one API do.
	Plural string
	// Verbs are by default all that the hooks can serve.
	Verbs []string
	Cache *Cache
	// WatchInterval is how often a watch lists again, besides when something that the list read in the API has changed.
	WatchInterval time.Duration
	// SelectsLabels says that List applies the label selector in a way of its own, so the server is not to.
	SelectsLabels bool
}

// Cache keeps a computed resource's answers.
type Cache struct {
	// With a Lifetime of 0, only requests that are in progress together share an answer.
	Lifetime time.Duration
	// Shared gives all users one answer. Get and List are then not told who asks.
	Shared bool
}

// Selection is the objects that a client wants, so that a list can ask its source for fewer.
type Selection struct {
	Labels []LabelRequirement
	// LabelSelector is the same as text.
	LabelSelector string
	// Fields are the values that fields, such as "metadata.name", must have.
	Fields map[string]string
}

// LabelRequirement is a requirement on one label.
type LabelRequirement struct {
	Key string
	// Operator is "In", "NotIn", "Exists" or "DoesNotExist".
	Operator string
	Values   []string
}

// anyBackend is a [Backend], on JSON.
type anyBackend interface {
	declare(definition *contract.Definition)
	call(hook string, request *Request, first, second []byte) ([][]byte, error)
}

func (b *Backend[T]) declare(definition *contract.Definition) {
	computed := &contract.Computed{Verbs: b.Verbs, WatchIntervalSeconds: b.WatchInterval.Seconds(), SelectsLabels: b.SelectsLabels}
	isSet := []bool{b.Get != nil, b.List != nil, b.Create != nil, b.Update != nil, b.Delete != nil}
	for index, hook := range []string{"get", "list", "create", "update", "delete"} {
		if isSet[index] {
			computed.Hooks = append(computed.Hooks, hook)
		}
	}
	if b.Cache != nil {
		computed.Cache = &contract.Cache{Seconds: b.Cache.Lifetime.Seconds(), Shared: b.Cache.Shared}
	}
	if b.Plural != "" {
		definition.Names.Plural = b.Plural
	}
	// The hooks take the hub, which comes first.
	for index := range definition.Versions {
		definition.Versions[index].Storage = index == 0
	}
	definition.Computed = computed
}

func (b *Backend[T]) call(hook string, request *Request, first, second []byte) (texts [][]byte, err error) {
	var objects []*T
	keep := func(object *T, err error) error {
		if object != nil || hook != "get" {
			objects = append(objects, object)
		}
		return err
	}
	switch hook {
	case "get":
		err = keep(b.Get(request))
	case "list":
		objects, err = b.list(request, first)
	case "create":
		err = judge(first, nil, func(object, _ *T) error { return keep(b.Create(object, request)) })
	case "update":
		err = judge(first, second, func(object, old *T) error { return keep(b.Update(object, old, request)) })
	case "delete":
		err = judge(first, nil, func(object, _ *T) error { return b.Delete(object, request) })
	}
	texts = make([][]byte, len(objects))
	for index := 0; err == nil && index < len(objects); index++ {
		texts[index], err = json.Marshal(objects[index])
	}
	return texts, err
}

func (b *Backend[T]) list(request *Request, selection []byte) ([]*T, error) {
	var told contract.Selection
	if err := json.Unmarshal(selection, &told); err != nil {
		return nil, err
	}
	wanted := Selection{LabelSelector: told.LabelSelector, Fields: told.Fields}
	for _, required := range told.Labels.MatchExpressions {
		wanted.Labels = append(wanted.Labels, LabelRequirement(required))
	}
	return b.List(request, wanted)
}
