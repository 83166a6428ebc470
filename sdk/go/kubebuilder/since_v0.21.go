//go:build !controller_runtime_before_v0.21

package kubebuilder

import toolscache "k8s.io/client-go/tools/cache"

func (i informer) AddEventHandlerWithOptions(handler toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandler(handler)
}
