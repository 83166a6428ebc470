package main

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

// scratchStorage stands in for etcd under Kubernetes' registry. It holds only the request's object, and notes what the
// registry would have stored. The host does the storing.
type scratchStorage struct {
	storage.Interface
	current runtime.Object
	// Each state that the object has been given.
	written []runtime.Object
}

var scratch = &scratchStorage{}

func (s *scratchStorage) hold(object runtime.Object) { s.current, s.written = object, nil }

func (s *scratchStorage) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	open := func(*storagebackend.ConfigForResource, string, func(runtime.Object) (string, error), func() runtime.Object,
		func() runtime.Object, storage.AttrFunc, storage.IndexerFuncs, *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		return s, func() {}, nil
	}
	return generic.RESTOptions{
		StorageConfig: &storagebackend.ConfigForResource{GroupResource: resource}, Decorator: open,
		ResourcePrefix: resource.Resource, EnableGarbageCollection: true,
	}, nil
}

func (s *scratchStorage) Versioner() storage.Versioner { return storage.APIObjectVersioner{} }
func (s *scratchStorage) ReadinessCheck() error        { return nil }

func (s *scratchStorage) Get(_ context.Context, _ string, _ storage.GetOptions, into runtime.Object) error {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(s.current.DeepCopyObject()).Elem())
	return nil
}

func (s *scratchStorage) GuaranteedUpdate(
	ctx context.Context, key string, into runtime.Object, _ bool, preconditions *storage.Preconditions,
	update storage.UpdateFunc, _ runtime.Object,
) error {
	if err := preconditions.Check(key, s.current); err != nil {
		return err
	}
	updated, _, err := update(s.current.DeepCopyObject(), storage.ResponseMeta{})
	if err != nil {
		return err
	}
	s.current, s.written = updated, append(s.written, updated)
	return s.Get(ctx, key, storage.GetOptions{}, into)
}

func (s *scratchStorage) Delete(
	ctx context.Context, key string, into runtime.Object, _ *storage.Preconditions, _ storage.ValidateObjectFunc,
	_ runtime.Object, _ storage.DeleteOptions,
) error {
	return s.Get(ctx, key, storage.GetOptions{}, into)
}
