package kubebuilder

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// hostCache reads from the server's cache, which is never behind the plugin's own writes.
type hostCache struct {
	cache.Cache
	scheme  *runtime.Scheme
	mapper  *mapper
	scopes  scopes
	indexes []index
	// Takes each event handler, while a controller's sources are being started.
	subscribe func(subscription)
}

// objectType is a kind, and the Go type that somebody wants its objects in.
type objectType struct {
	kind   schema.GroupVersionKind
	goType reflect.Type
}

type index struct {
	objectType
	name    string
	extract client.IndexerFunc
}

func newCache(scheme *runtime.Scheme, mapper *mapper, options cache.Options) (*hostCache, error) {
	scopes, err := newScopes(scheme, options)
	return &hostCache{scheme: scheme, mapper: mapper, scopes: scopes}, err
}

func (c *hostCache) typeOf(object runtime.Object) (objectType, error) {
	kind, err := apiutil.GVKForObject(object, c.scheme)
	return objectType{kind, reflect.TypeOf(object).Elem()}, err
}

func (t objectType) decode(text []byte) (client.Object, error) {
	object := reflect.New(t.goType).Interface().(client.Object)
	return object, json.Unmarshal(text, object)
}

func explain(err error, kind schema.GroupVersionKind) error {
	if errors.Is(err, host.NotServed) {
		return &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	}
	return err
}

func (c *hostCache) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	of, err := c.typeOf(into)
	if err != nil {
		return err
	}
	if !current.isAwake {
		return errSettingUp
	}
	source := c.mapper.resource(of.kind)
	text, err := getObject(source, key.Namespace, key.Name)
	if err != nil {
		return explain(err, of.kind)
	}
	object, err := of.decode(text)
	if err != nil {
		return err
	}
	if !c.scopes.has(of.kind, object) {
		return apierrors.NewNotFound(schema.GroupResource{Group: source.Group, Resource: source.Plural}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object).Elem())
	return nil
}

func (c *hostCache) List(_ context.Context, into client.ObjectList, all ...client.ListOption) error {
	of, err := c.typeOf(into)
	if err != nil {
		return err
	}
	if !current.isAwake {
		return errSettingUp
	}
	kind := of.kind.GroupVersion().WithKind(strings.TrimSuffix(of.kind.Kind, "List"))
	options := (&client.ListOptions{}).ApplyOptions(all)
	query := host.Query{Namespace: options.Namespace}
	if options.FieldSelector != nil {
		query.Fields = options.FieldSelector.String()
	}
	if !c.scopes.isLimited(kind) {
		query.Limit = int(options.Limit)
	}
	// A selector that matches nothing is written like one that matches everything.
	isSelectable := true
	if options.LabelSelector != nil {
		_, isSelectable = options.LabelSelector.Requirements()
		query.Labels = options.LabelSelector.String()
	}
	var items [][]byte
	if source := c.mapper.resource(kind); isSelectable {
		if items, err = host.List(source, query); err != nil {
			if errors.Is(err, host.Invalid) && query.Fields != "" {
				err = fmt.Errorf("%w: a cached list selects by an index, which IndexField adds", err)
			}
			return explain(asStatus(err, source, ""), kind)
		}
	}
	if items, err = c.scopes.filter(kind, items, int(options.Limit)); err != nil {
		return err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return json.Unmarshal(listOf(of.kind, items), into)
}

func (c *hostCache) WaitForCacheSync(context.Context) bool { return true }

func (c *hostCache) IndexField(_ context.Context, object client.Object, name string, extract client.IndexerFunc) error {
	of, err := c.typeOf(object)
	if err != nil {
		return err
	}
	if current.isAwake {
		return fmt.Errorf("the index %q comes too late: add it in SetupWithManager", name)
	}
	if slices.ContainsFunc(c.indexes, func(own index) bool { return own.objectType == of && own.name == name }) {
		return fmt.Errorf("indexer conflict: %s already has the index %q", of.kind.Kind, name)
	}
	c.indexes = append(c.indexes, index{of, name, extract})
	return nil
}

// fields gives an object's values in each index of its kind.
func (c *hostCache) fields(text []byte) (pairs [][2]string, err error) {
	group, version, kind, err := contract.TypeOf(text)
	if err != nil {
		return nil, err
	}
	decoded := map[reflect.Type]client.Object{}
	for _, own := range c.indexes {
		if own.kind != (schema.GroupVersionKind{Group: group, Version: version, Kind: kind}) {
			continue
		}
		if decoded[own.goType] == nil {
			if decoded[own.goType], err = own.decode(text); err != nil {
				return nil, err
			}
		}
		for _, value := range own.extract(decoded[own.goType]) {
			pairs = append(pairs, [2]string{own.name, value})
		}
	}
	return pairs, nil
}
