//go:build !controller_runtime_before_v0.23

package kubebuilder

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"
)

type converters struct {
	registry conversion.Registry
}

func (m *recordingManager) GetConverterRegistry() conversion.Registry {
	if m.registry == nil {
		m.registry = conversion.NewRegistry()
	}
	return m.registry
}

func (m *recordingManager) hasConverter(kind schema.GroupKind) bool {
	_, isRegistered := m.GetConverterRegistry().GetConverter(kind)
	return isRegistered
}

func (m *recordingManager) GetEventRecorder(name string) eventRecorder {
	return eventsRecorder{recorder{m.options.Scheme, name}}
}
