package kubebuilder

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/guest"
)

const (
	// With no server to wait for, a runnable that ends does so at once.
	trialTime = 2 * time.Second
	runTime   = time.Minute
)

// runnables are those that are no controllers. They run when the plugin's controllers start, and again after an error.
type runnables []manager.Runnable

func nameOf(runnable manager.Runnable) string {
	if function, is := runnable.(manager.RunnableFunc); is {
		found := runtime.FuncForPC(reflect.ValueOf(function).Pointer())
		file, line := found.FileLine(found.Entry())
		return fmt.Sprintf("%s at %s:%d", found.Name(), file, line)
	}
	return fmt.Sprintf("%T", runnable)
}

// asController has the server reconcile each once. It needs some resource to be for, and reads none of it.
func (all runnables) asController(subject contract.Resource) *controller {
	c := &controller{
		Controller: contract.Controller{Name: "runnables", For: subject, Watches: []contract.Resource{}},
		reconciler: all,
		logger:     func(*reconcile.Request) logr.Logger { return log.Log },
	}
	for index := range all {
		// No object has such a name.
		c.initial = append(c.initial, contract.ReconcileRequest{Name: "%" + strconv.Itoa(index)})
	}
	return c
}

func (all runnables) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	index, _ := strconv.Atoi(request.Name[1:])
	ctx, cancel := context.WithTimeout(ctx, runTime)
	defer cancel()
	if err := errors.Join(all[index].Start(ctx), ctx.Err()); err != nil {
		return reconcile.Result{}, fmt.Errorf("the runnable %s has not ended well: %w", nameOf(all[index]), err)
	}
	return reconcile.Result{}, nil
}

// try finds those that never end.
func (all runnables) try() (problems error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, runnable := range all {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			guest.Quietly(func() { _ = runnable.Start(ctx) })
		}()
		select {
		case <-ended:
		case <-time.After(trialTime):
			problems = errors.Join(problems, fmt.Errorf("the runnable %s does not end, which cannot work in a plugin: nothing runs between calls. "+
				"Do its work in a Reconcile that returns a RequeueAfter, or take it out of plugin.go", nameOf(runnable)))
		}
	}
	return problems
}
