package kubebuilder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
)

const (
	// For a Requeue with no time. The server slows an object that goes on asking.
	requeueDelay = 100 * time.Millisecond

	controllerRuntime = "sigs.k8s.io/controller-runtime/pkg/"
)

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// controller is one that controller-runtime's builder has made, and that is never started.
type controller struct {
	contract.Controller
	reconciler reconcile.Reconciler
	logger     func(*reconcile.Request) logr.Logger
	subject    schema.GroupKind
	// For each of its Watches.
	subscriptions [][]subscription
	queue         queue
	// What its sources have asked for by starting.
	initial []contract.ReconcileRequest
	sources *[]source.Source
}

// isNamed reports whether a value points to this type of controller-runtime's, with any type arguments.
func isNamed(value any, path, name string) bool {
	of := reflect.TypeOf(value)
	return of.Kind() == reflect.Pointer && of.Elem().PkgPath() == controllerRuntime+path && strings.HasPrefix(of.Elem().Name()+"[", name+"[")
}

func isController(runnable manager.Runnable) bool {
	return isNamed(runnable, "internal/controller", "Controller")
}

// fieldOf points to one of a controller's fields. Its sources can be had in no other way, short of starting it.
func fieldOf[T any](runnable manager.Runnable, name string) *T {
	found := reflect.ValueOf(runnable).Elem().FieldByName(name)
	if !found.IsValid() || found.Type() != reflect.TypeFor[T]() {
		panic("this release of controller-runtime is too new for this wasm-apiserver: its controllers have no field " + name)
	}
	return (*T)(unsafe.Pointer(found.UnsafeAddr()))
}

func newController(runnable manager.Runnable, cache *hostCache) (*controller, error) {
	name := *fieldOf[string](runnable, "Name")
	reconciler, isUsual := runnable.(reconcile.Reconciler)
	if !isUsual {
		return nil, fmt.Errorf("the controller %q has a request type of its own, which cannot work in a plugin: use reconcile.Request, whose name may be any text", name)
	}
	c := &controller{
		Controller: contract.Controller{
			Name:          strings.Trim(notInLabel.ReplaceAllString(strings.ToLower(name), "-"), "-"),
			MaxConcurrent: *fieldOf[int](runnable, "MaxConcurrentReconciles"),
		},
		reconciler: reconciler,
		logger:     *fieldOf[func(*reconcile.Request) logr.Logger](runnable, "LogConstructor"),
		sources:    fieldOf[[]source.Source](runnable, "startWatches"),
	}
	cache.subscribe = func(own subscription) { c.subscribe(own, cache.mapper.resource(own.kind)) }
	defer func() { cache.subscribe, *c.sources = nil, nil }()
	var problems []error
	for _, own := range *c.sources {
		if err := c.start(own, cache); err != nil {
			problems = append(problems, fmt.Errorf("the controller %q %w", name, err))
		}
	}
	if c.initial = c.queue.take(); len(c.Watches) == 0 && problems == nil {
		return nil, fmt.Errorf("the controller %q watches no resource: give it For or Watches", name)
	}
	return c, errors.Join(problems...)
}

// The builder starts the source of For first.
func (c *controller) subscribe(own subscription, resource contract.Resource) {
	if len(c.Watches) == 0 {
		c.For, c.subject = resource, own.kind.GroupKind()
	}
	if !slices.Contains(c.Watches, resource) {
		c.Watches, c.subscriptions = append(c.Watches, resource), append(c.subscriptions, nil)
	}
	index := slices.Index(c.Watches, resource)
	c.subscriptions[index] = append(c.subscriptions[index], own)
}

// start has a source subscribe to the cache's informers.
func (c *controller) start(own source.Source, cache *hostCache) error {
	const instead = "Watch an object that the sender writes, or return a RequeueAfter and poll"
	if isNamed(own, "source", "channel") {
		return errors.New("has a channel source, which cannot work in a plugin: nothing runs between calls to send on it. " + instead)
	}
	// Such a source would try for minutes before it gave up.
	if isNamed(own, "internal/source", "Kind") {
		fields := reflect.ValueOf(own).Elem()
		if fields.FieldByName("Cache").Interface() != any(cache) {
			return errors.New("watches through a cache of its own, which cannot work in a plugin: use mgr.GetCache()")
		}
		if _, err := cache.typeOf(fields.FieldByName("Type").Interface().(client.Object)); err != nil {
			return fmt.Errorf("watches a type that is not in the scheme: %w", err)
		}
	}
	var goroutines guest.Goroutines
	goroutines.Left()
	ctx := log.IntoContext(context.Background(), c.logger(nil))
	err := own.Start(ctx, &c.queue)
	if syncing, is := own.(source.SyncingSource); is && err == nil {
		err = syncing.WaitForSync(ctx)
	}
	if err != nil {
		return fmt.Errorf("has a source that does not start: %w", err)
	}
	if places := goroutines.Left(); places != nil {
		return fmt.Errorf("has a source that goes on in a goroutine, started by %s. That cannot work in a plugin: nothing runs between calls. %s", places[0], instead)
	}
	return nil
}

func (c *controller) requests(call *contract.Call, changes []contract.Change, scopes scopes) ([]contract.ReconcileRequest, error) {
	if call.Starting {
		return c.initial, nil
	}
	for _, change := range changes {
		for _, own := range c.subscriptions[change.Watch] {
			if err := own.deliver(change, scopes); err != nil {
				return nil, err
			}
		}
	}
	return c.queue.take(), nil
}

func (c *controller) reconcile(call *contract.Call, outcome *contract.Outcome) {
	request := reconcile.Request{NamespacedName: types.NamespacedName{Namespace: call.Namespace, Name: call.Name}}
	logger := c.logger(&request)
	result, err := c.reconciler.Reconcile(log.IntoContext(context.Background(), logger), request)
	if c.sources != nil && len(*c.sources) > 0 {
		logger.Error(nil, "a watch that is added during a reconcile has no effect in a plugin: add it in SetupWithManager")
	}
	switch {
	case err != nil:
		outcome.Error, outcome.IsTerminal = cmp.Or(err.Error(), "an error with no message"), errors.Is(err, reconcile.TerminalError(nil))
	case result.RequeueAfter > 0:
		outcome.RequeueAfterSeconds = result.RequeueAfter.Seconds()
	case result.Requeue:
		outcome.RequeueAfterSeconds = requeueDelay.Seconds()
	}
}
