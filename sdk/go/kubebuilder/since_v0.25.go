//go:build !controller_runtime_before_v0.25

package kubebuilder

import recorders "sigs.k8s.io/controller-runtime/pkg/recorder"

type eventRecorder = recorders.EventRecorder
