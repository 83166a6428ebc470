//go:build !controller_runtime_before_v0.19

package kubebuilder

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type (
	queueItem      = reconcile.Request
	queueInterface = workqueue.TypedRateLimitingInterface[reconcile.Request]
)
