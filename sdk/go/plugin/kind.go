package plugin

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"wasm-apiserver.io/sdk/internal/contract"
)

// Kind serves T, with the hooks that are set. T needs the marker +kubebuilder:object:root=true, and its package needs
// +groupName. Its schema, names, scope, /status, /scale and plain columns come from its other kubebuilder markers.
//
// A hook that changes its object never drops a field that T lacks. On a create, old is nil.
type Kind[T any] struct {
	// Group replaces that of the +groupName marker, for a group that comes from the config.
	Group string
	// Default fills in defaults, in requests and in stored objects as they are read. It cannot read other objects.
	Default func(object *T)
	// Prepare sets what the server, not the client, decides.
	Prepare func(object, old *T, request *Request) error
	// Validate checks a create or an update. See [FieldErrors].
	Validate func(object, old *T, request *Request) error
	// ValidateDelete may refuse a delete.
	ValidateDelete func(object *T, request *Request) error
	// Subresources are the kind's own, such as /approve.
	Subresources []Subresource[T]
	// Columns come after those of the markers, and before Age.
	Columns []Column[T]
	// Fields compute selectable fields, by name. A field may have several values.
	Fields map[string]func(object *T) []string
	// Spokes are the other versions, each a [Spoke]. T is then the hub.
	Spokes []SpokeOf[T]
	// Backend makes the resource computed: nothing is stored, and the objects come from these hooks.
	Backend *Backend[T]
}

// Subresource is a custom subresource. RBAC knows it as "plural/name".
type Subresource[T any] struct {
	Name string
	// Verbs are some of "get", "create" and "update".
	Verbs       []string
	Description string
	// Handle may change the object, which is then validated and stored. With a nil reply, the client gets the object.
	Handle func(object *T, body json.RawMessage, request *Request) (reply any, err error)
}

// Column is a column of `kubectl get` that is computed.
type Column[T any] struct {
	Name string
	// Type is "string", which is the default, "integer", "number", "boolean" or "date".
	Type        string
	Description string
	// Wide shows it only with `-o wide`.
	Wide bool
	Cell func(object *T) any
}

// AnyKind is a [Kind] of any type.
type AnyKind interface {
	group() string
	// The hub comes first.
	versions() []version
	// It is nil for a stored kind.
	backend() anyBackend
}

// version is one version of a kind, on JSON.
type version struct {
	typedHooks
	skipsHubRules bool
	toHub         func(object []byte) (any, error)
	fromHub       func(hub any) (any, error)
}

type typedHooks interface {
	goType() reflect.Type
	declare(version *contract.Version)
	applyDefaults(object []byte) ([]byte, error)
	prepare(request *Request, object, old []byte) ([]byte, error)
	validate(request *Request, object, old []byte) error
	validateDelete(request *Request, object []byte) error
	subresource(request *Request, object, body []byte) (reply, changed []byte, err error)
	cells(object []byte) ([]byte, error)
	fields(object []byte) ([][2]string, error)
}

func (k Kind[T]) group() string        { return k.Group }
func (k Kind[T]) goType() reflect.Type { return reflect.TypeFor[T]() }

func (k Kind[T]) backend() anyBackend {
	if k.Backend == nil {
		return nil
	}
	return k.Backend
}

func (k Kind[T]) versions() []version {
	all := []version{{
		typedHooks: k,
		toHub:      func(object []byte) (any, error) { return decode[T](object) },
		fromHub:    func(hub any) (any, error) { return hub, nil },
	}}
	for _, spoke := range k.Spokes {
		all = append(all, spoke.spokeOf(nil))
	}
	return all
}

func (k Kind[T]) declare(version *contract.Version) {
	isSet := map[string]bool{
		"defaults": k.Default != nil, "prepare": k.Prepare != nil, "validate": k.Validate != nil, "validate-delete": k.ValidateDelete != nil,
	}
	version.Hooks = slices.DeleteFunc(slices.Sorted(maps.Keys(isSet)), func(hook string) bool { return !isSet[hook] })
	version.ChecksType = true
	for _, own := range k.Subresources {
		declared := contract.Subresource{Name: own.Name, Verbs: own.Verbs, Description: own.Description}
		version.Subresources.Custom = append(version.Subresources.Custom, declared)
	}
	// A kind with no columns gets this one from the server.
	if len(k.Columns) > 0 && len(version.Columns) == 0 && !slices.ContainsFunc(k.Columns, func(own Column[T]) bool { return own.Name == "Age" }) {
		version.Columns = []contract.Column{{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}}
	}
	for _, own := range k.Columns {
		column := contract.Column{Name: own.Name, Type: cmp.Or(own.Type, "string"), Description: own.Description}
		if own.Wide {
			column.Priority = 1
		}
		place := len(version.Columns)
		if place > 0 && version.Columns[place-1].JSONPath == ".metadata.creationTimestamp" {
			place--
		}
		version.Columns = slices.Insert(slices.Clone(version.Columns), place, column)
	}
	for _, name := range slices.Sorted(maps.Keys(k.Fields)) {
		version.SelectableFields = append(slices.Clip(version.SelectableFields), contract.Field{Name: name})
	}
}

func (k Kind[T]) applyDefaults(text []byte) ([]byte, error) {
	return edit(text, nil, func(object, _ *T) error { k.Default(object); return nil })
}

func (k Kind[T]) prepare(request *Request, text, oldText []byte) ([]byte, error) {
	return edit(text, oldText, func(object, old *T) error { return k.Prepare(object, old, request) })
}

func (k Kind[T]) validate(request *Request, text, oldText []byte) error {
	if k.Validate == nil {
		_, err := decode[T](text)
		return err
	}
	return judge(text, oldText, func(object, old *T) error { return k.Validate(object, old, request) })
}

func (k Kind[T]) validateDelete(request *Request, text []byte) error {
	return judge(text, nil, func(object, _ *T) error { return k.ValidateDelete(object, request) })
}

func (k Kind[T]) subresource(request *Request, text, body []byte) (reply, changed []byte, err error) {
	index := slices.IndexFunc(k.Subresources, func(own Subresource[T]) bool { return own.Name == request.Subresource })
	changed, err = edit(text, nil, func(object, _ *T) error {
		answer, err := k.Subresources[index].Handle(object, body, request)
		if err == nil && answer != nil {
			reply, err = json.Marshal(answer)
		}
		return err
	})
	return reply, changed, err
}

func (k Kind[T]) cells(text []byte) ([]byte, error) {
	object, err := decode[T](text)
	if err != nil {
		return nil, err
	}
	row := map[string]any{}
	for _, column := range k.Columns {
		row[column.Name] = column.Cell(object)
	}
	return json.Marshal(row)
}

func (k Kind[T]) fields(text []byte) (pairs [][2]string, err error) {
	object, err := decode[T](text)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(k.Fields)) {
		for _, value := range k.Fields[name](object) {
			pairs = append(pairs, [2]string{name, value})
		}
	}
	return pairs, nil
}
