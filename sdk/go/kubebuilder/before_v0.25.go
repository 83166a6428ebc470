//go:build controller_runtime_before_v0.25

package kubebuilder

import "k8s.io/client-go/tools/events"

type eventRecorder = events.EventRecorder
