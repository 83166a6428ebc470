package main

import (
	"context"
	"encoding/json"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	networkinginformers "k8s.io/client-go/informers/networking"
	nodeinformers "k8s.io/client-go/informers/node"
	schedulinginformers "k8s.io/client-go/informers/scheduling"
	storageinformers "k8s.io/client-go/informers/storage"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	nodeclient "k8s.io/client-go/kubernetes/typed/node/v1"
	"k8s.io/client-go/tools/cache"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// Kubernetes' code reads other objects through informers and clients. These have just the methods that it calls, and
// ask the host.

var (
	namespaces      = contract.Resource{Version: "v1", Plural: "namespaces"}
	serviceAccounts = contract.Resource{Version: "v1", Plural: "serviceaccounts"}
)

// The warm-up has no host to read from.
var reads = struct {
	Get  func(source contract.Resource, namespace, name string) ([]byte, error)
	List func(source contract.Resource, query host.Query) ([][]byte, error)
}{host.Get, host.List}

func get[T any](source contract.Resource, namespace, name string) (*T, error) {
	text, err := reads.Get(source, namespace, name)
	if err != nil {
		return nil, err
	}
	if text == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: source.Group, Resource: source.Plural}, name)
	}
	object := new(T)
	return object, json.Unmarshal(text, object)
}

func list[T any](source contract.Resource, namespace, labels string) ([]T, error) {
	texts, err := reads.List(source, host.Query{Namespace: namespace, Labels: labels})
	objects := make([]T, len(texts))
	for index := 0; index < len(texts) && err == nil; index++ {
		err = json.Unmarshal(texts[index], &objects[index])
	}
	return objects, err
}

type informerFactory struct {
	informers.SharedInformerFactory
}

func (f informerFactory) Core() coreinformers.Interface { return coreinformers.New(f, "", nil) }
func (f informerFactory) Node() nodeinformers.Interface { return nodeinformers.New(f, "", nil) }
func (f informerFactory) Storage() storageinformers.Interface {
	return storageinformers.New(f, "", nil)
}
func (f informerFactory) Networking() networkinginformers.Interface {
	return networkinginformers.New(f, "", nil)
}
func (f informerFactory) Scheduling() schedulinginformers.Interface {
	return schedulinginformers.New(f, "", nil)
}

func (informerFactory) InformerFor(example runtime.Object, _ internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	objects := indexer{of: reflect.TypeOf(example).Elem()}
	switch example.(type) {
	case *corev1.Namespace:
		objects.source = namespaces
	case *corev1.ServiceAccount:
		objects.source = serviceAccounts
	default:
		named, _, err := scheme.ObjectKinds(example)
		check(err)
		objects.source = findKind(named[0].Group, named[0].Kind).source()
	}
	return informer{objects: objects}
}

type informer struct {
	cache.SharedIndexInformer
	objects indexer
}

func (informer) HasSynced() bool             { return true }
func (i informer) GetIndexer() cache.Indexer { return i.objects }

// An indexer cannot report an error in a list, so it panics, and the hook fails.
type indexer struct {
	cache.Indexer
	source contract.Resource
	of     reflect.Type
}

func (i indexer) decode(text []byte) any {
	object := reflect.New(i.of).Interface()
	check(json.Unmarshal(text, object))
	return object
}

func (i indexer) GetByKey(key string) (any, bool, error) {
	// Several steps read the same object.
	known := [2]string{i.source.Plural, key}
	if object := current.read[known]; object != nil {
		return object, true, nil
	}
	namespace, name, isNamespaced := strings.Cut(key, "/")
	if !isNamespaced {
		namespace, name = "", key
	}
	text, err := reads.Get(i.source, namespace, name)
	switch {
	case text != nil:
		current.read[known] = i.decode(text)
		return current.read[known], true, nil
	case err == nil && i.source == serviceAccounts && name == defaultAccount:
		// The controller is about to make it, and Kubernetes' code would sleep until then.
		return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, true, nil
	}
	return nil, false, err
}

func (i indexer) List() []any { return must(i.Index(cache.NamespaceIndex, &metav1.ObjectMeta{})) }

func (i indexer) Index(_ string, in any) (objects []any, _ error) {
	for _, text := range must(reads.List(i.source, host.Query{Namespace: in.(*metav1.ObjectMeta).Namespace})) {
		objects = append(objects, i.decode(text))
	}
	return objects, nil
}

// A client is asked only after an informer has found nothing, in case that was behind. The host's reads never are.
type (
	clientset       struct{ kubernetes.Interface }
	coreClient      struct{ coreclient.CoreV1Interface }
	nodeClient      struct{ nodeclient.NodeV1Interface }
	namespaceClient struct{ coreclient.NamespaceInterface }
	accountClient   struct {
		coreclient.ServiceAccountInterface
	}
	limitRangeClient   struct{ coreclient.LimitRangeInterface }
	runtimeClassClient struct {
		nodeclient.RuntimeClassInterface
	}
)

func (clientset) CoreV1() coreclient.CoreV1Interface                         { return coreClient{} }
func (clientset) NodeV1() nodeclient.NodeV1Interface                         { return nodeClient{} }
func (coreClient) Namespaces() coreclient.NamespaceInterface                 { return namespaceClient{} }
func (coreClient) ServiceAccounts(string) coreclient.ServiceAccountInterface { return accountClient{} }
func (coreClient) LimitRanges(string) coreclient.LimitRangeInterface         { return limitRangeClient{} }
func (nodeClient) RuntimeClasses() nodeclient.RuntimeClassInterface          { return runtimeClassClient{} }

func (namespaceClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Namespace, error) {
	return get[corev1.Namespace](namespaces, "", name)
}

func (accountClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ServiceAccount, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("serviceaccount"), name)
}

func (limitRangeClient) List(context.Context, metav1.ListOptions) (*corev1.LimitRangeList, error) {
	return &corev1.LimitRangeList{}, nil
}

func (runtimeClassClient) Get(_ context.Context, name string, _ metav1.GetOptions) (*nodev1.RuntimeClass, error) {
	return nil, apierrors.NewNotFound(nodev1.Resource("runtimeclasses"), name)
}
