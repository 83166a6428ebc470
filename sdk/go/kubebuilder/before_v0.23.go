//go:build controller_runtime_before_v0.23

package kubebuilder

import "k8s.io/apimachinery/pkg/runtime/schema"

type converters struct{}

func (*recordingManager) hasConverter(schema.GroupKind) bool { return false }
