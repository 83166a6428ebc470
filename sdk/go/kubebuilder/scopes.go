package kubebuilder

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

var errFieldSelector = errors.New("a field selector in the manager's Cache options cannot work in a plugin: use a label selector, or a predicate")

// scopes are the objects that the manager's Cache options let its controllers see.
type scopes struct {
	options cache.Options
	byKind  map[schema.GroupVersionKind]cache.ByObject
}

func newScopes(scheme *runtime.Scheme, options cache.Options) (scopes, error) {
	all := scopes{options, map[schema.GroupVersionKind]cache.ByObject{}}
	settings := []cache.ByObject{{Field: options.DefaultFieldSelector, Namespaces: options.DefaultNamespaces}}
	for object, own := range options.ByObject {
		kind, err := apiutil.GVKForObject(object, scheme)
		if err != nil {
			return all, err
		}
		all.byKind[kind], settings = own, append(settings, own)
	}
	for _, own := range settings {
		hasFields := own.Field != nil && !own.Field.Empty()
		for _, within := range own.Namespaces {
			hasFields = hasFields || (within.FieldSelector != nil && !within.FieldSelector.Empty())
		}
		if hasFields {
			return all, errFieldSelector
		}
	}
	return all, nil
}

func (s scopes) isLimited(kind schema.GroupVersionKind) bool {
	_, hasOwn := s.byKind[kind]
	return hasOwn || len(s.options.DefaultNamespaces) > 0 || s.options.DefaultLabelSelector != nil
}

// has follows the order of precedence that cache.Options documents.
func (s scopes) has(kind schema.GroupVersionKind, object metav1.Object) bool {
	own, namespace := s.byKind[kind], object.GetNamespace()
	within := func(all map[string]cache.Config) (cache.Config, bool) {
		if found, isListed := all[namespace]; isListed {
			return found, true
		}
		found, isListed := all[cache.AllNamespaces]
		return found, isListed || len(all) == 0 || namespace == ""
	}
	specific, isInOwn := within(own.Namespaces)
	general, isInDefault := within(s.options.DefaultNamespaces)
	if !isInOwn || (own.Namespaces == nil && !isInDefault) {
		return false
	}
	selectors := []labels.Selector{specific.LabelSelector, own.Label, general.LabelSelector, s.options.DefaultLabelSelector, labels.Everything()}
	return selectors[slices.IndexFunc(selectors, func(own labels.Selector) bool { return own != nil })].Matches(labels.Set(object.GetLabels()))
}

// filter keeps the items that are in scope, up to a limit if that is above 0.
func (s scopes) filter(kind schema.GroupVersionKind, items [][]byte, limit int) (kept [][]byte, err error) {
	if !s.isLimited(kind) {
		return items, nil
	}
	for _, text := range items {
		var outline metav1.PartialObjectMetadata
		if err := json.Unmarshal(text, &outline); err != nil {
			return nil, err
		}
		if s.has(kind, &outline) && (limit <= 0 || len(kept) < limit) {
			kept = append(kept, text)
		}
	}
	return kept, nil
}
