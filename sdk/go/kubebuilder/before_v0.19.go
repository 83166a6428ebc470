//go:build controller_runtime_before_v0.19

package kubebuilder

import "k8s.io/client-go/util/workqueue"

type (
	queueItem      = any
	queueInterface = workqueue.RateLimitingInterface
)
