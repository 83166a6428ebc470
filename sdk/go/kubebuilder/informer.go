package kubebuilder

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"wasm-apiserver.io/sdk/internal/contract"
)

const longestKey = 1024

// subscription is a source's handler, which runs its predicates and then fills its controller's queue.
type subscription struct {
	objectType
	handler toolscache.ResourceEventHandler
}

// informer only notes who wants to hear of its objects.
type informer struct {
	cache.Informer
	objectType
	cache *hostCache
}

type registration struct {
	toolscache.ResourceEventHandlerRegistration
}

func (registration) HasSynced() bool { return true }
func (informer) HasSynced() bool     { return true }

func (c *hostCache) GetInformer(_ context.Context, object client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	of, err := c.typeOf(object)
	return informer{objectType: of, cache: c}, err
}

func (c *hostCache) GetInformerForKind(ctx context.Context, kind schema.GroupVersionKind, _ ...cache.InformerGetOption) (cache.Informer, error) {
	object, err := c.scheme.New(kind)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, object.(client.Object))
}

func (i informer) AddEventHandler(handler toolscache.ResourceEventHandler) (toolscache.ResourceEventHandlerRegistration, error) {
	if i.cache.subscribe == nil {
		return nil, fmt.Errorf("an event handler on the informer for %s cannot work in a plugin, whose memory does not last: use a controller's Watches", i.kind.Kind)
	}
	i.cache.subscribe(subscription{i.objectType, handler})
	return registration{}, nil
}

func (i informer) AddEventHandlerWithResyncPeriod(handler toolscache.ResourceEventHandler, _ time.Duration) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}

// deliver tells the handler of one change. An object that enters or leaves the cache's scope is added or deleted.
func (s subscription) deliver(change contract.Change, scopes scopes) error {
	var objects [2]client.Object
	for index, text := range [][]byte{change.Old, change.New} {
		if text == nil {
			continue
		}
		object, err := s.decode(text)
		if err != nil {
			return err
		}
		if scopes.has(s.kind, object) {
			objects[index] = object
		}
	}
	switch old, latest := objects[0], objects[1]; {
	case old != nil && latest != nil:
		s.handler.OnUpdate(old, latest)
	case old != nil:
		s.handler.OnDelete(old)
	case latest != nil:
		s.handler.OnAdd(latest, change.IsInitial)
	}
	return nil
}

// queue collects what handlers ask for during one call. The server's queue does the rest.
type queue struct {
	queueInterface
	requests []contract.ReconcileRequest
}

func (q *queue) Add(item queueItem)            { q.AddAfter(item, 0) }
func (q *queue) AddRateLimited(item queueItem) { q.AddAfter(item, requeueDelay) }
func (q *queue) Forget(queueItem)              {}
func (q *queue) NumRequeues(queueItem) int     { return 0 }
func (q *queue) Len() int                      { return len(q.requests) }
func (q *queue) ShuttingDown() bool            { return false }

func (q *queue) AddAfter(item queueItem, delay time.Duration) {
	request := any(item).(reconcile.Request)
	// A reference that a user has written may be anything. The server would refuse all the others with it.
	if strings.Contains(request.Namespace, "/") || len(request.Namespace)+len(request.Name) > longestKey {
		log.Log.Info("no object can have this key, so it is not reconciled", "key", request)
		return
	}
	q.requests = append(q.requests, contract.ReconcileRequest{Namespace: request.Namespace, Name: request.Name, AfterSeconds: max(delay, 0).Seconds()})
}

// take gives each request once.
func (q *queue) take() (unique []contract.ReconcileRequest) {
	seen := map[contract.ReconcileRequest]bool{}
	for _, request := range q.requests {
		if !seen[request] {
			unique = append(unique, request)
		}
		seen[request] = true
	}
	q.requests = nil
	return unique
}
